import numpy as np
import pytest
from sklearn import metrics as reference

from drjax.evaluation import metrics


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_their_definitions(seed):
    random = np.random.default_rng(seed)
    truth = random.choice(5, 200, p=[0.1, 0.15, 0.45, 0.2, 0.1])
    probabilities = 0.8 * random.dirichlet(np.ones(5), 200) + 0.2 * np.eye(5)[truth]
    grades = probabilities.argmax(1)
    scores = metrics.score(truth, grades, probabilities)

    confusion = reference.confusion_matrix(truth, grades)
    risk = probabilities[:, 2:].sum(1)
    expected = {
        "accuracy": np.trace(confusion) / 200,
        "auc": reference.roc_auc_score(truth, probabilities, multi_class="ovo"),
        "f1": np.mean(2 * confusion.diagonal() / (confusion.sum(0) + confusion.sum(1))),
        "qwk": 1 - np.mean((truth - grades) ** 2) / np.mean((truth[:, None] - grades) ** 2),
        "referable_auc": np.mean(risk[truth >= 2, None] > risk[truth < 2]),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["confusion"] == confusion.tolist()
    assert scores["notes"] == []
    share = np.mean(truth == 2)
    assert scores["majority"] == pytest.approx(
        {"grade": 2, "accuracy": share, "auc": 0.5, "f1": 2 * share / (1 + share) / 5}
        | {"qwk": 0, "referable_auc": 0.5, "mean": share / 2}
    )


def test_absent_grades_keep_their_distance_and_are_named():
    truth, grades = np.array([0, 0, 1, 4]), np.array([0, 1, 1, 4])
    scores = metrics.score(truth, grades, np.eye(5)[grades])
    assert scores["qwk"] == pytest.approx(1 - 0.25 / np.mean((truth[:, None] - grades) ** 2))
    assert scores["auc"] == pytest.approx((0.75 + 0.875 + 1) / 3)
    assert scores["f1"] == pytest.approx((2 / 3 + 2 / 3 + 1) / 3)
    assert "grade 2, 3" in scores["notes"][0]


def test_undefined_scores_are_none_with_a_reason():
    zeros = np.zeros(3, int)
    scores = metrics.score(zeros, zeros, np.eye(5)[zeros])
    assert [scores[name] for name in metrics.TITLES] == [1, None, 1, None, None]
    assert "Every label is the same" in scores["notes"][0]
    assert "grade 0 to every photograph" in scores["notes"][-1]
    empty = metrics.score(zeros[:0], zeros[:0], None)
    assert (empty["count"], empty["accuracy"]) == (0, None)
