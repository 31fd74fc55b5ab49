import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from drjax.evaluation import comparison


def paired(truth, adapted, unadapted, patients):
    rows = pd.DataFrame({"truth": truth, "patient": patients, "weight": 1.0})
    sides = (
        rows.assign(grade=grades, outcome=np.where(grades >= 2, "refer", "clear"))
        for grades in (adapted, unadapted)
    )
    return comparison.paired(*sides)


def graders(count, first_error, second_error, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(5, size=count)

    def answer(error):
        return np.where(random.random(count) < error, random.integers(5, size=count), truth)

    return truth, answer(first_error), answer(second_error)


def qwk(truth, grades):
    return metrics.cohen_kappa_score(truth, grades, weights="quadratic", labels=range(5))


def test_the_differences_and_their_interval_match_a_plain_bootstrap():
    truth, adapted, plain = graders(150, 0.3, 0.5)
    found = paired(truth, adapted, plain, np.full(150, ""))
    change = qwk(truth, adapted) - qwk(truth, plain)
    accuracy = np.mean(truth == adapted) - np.mean(truth == plain)
    values = [found[name]["value"] for name in ("qwk", "accuracy", "mean")]
    assert values == pytest.approx([change, accuracy, (change + accuracy) / 2])
    draws = np.random.default_rng(1).integers(150, size=(400, 150))
    resampled = [qwk(truth[draw], adapted[draw]) - qwk(truth[draw], plain[draw]) for draw in draws]
    bounds = found["qwk"]["low"], found["qwk"]["high"]
    np.testing.assert_allclose(bounds, np.percentile(resampled, [2.5, 97.5]), atol=0.04)


def test_repeating_a_patients_photograph_does_not_narrow_the_interval():
    columns = (*graders(40, 0.3, 0.5), np.arange(1, 41).astype(str))
    once, repeated = (paired(*(column.repeat(n) for column in columns)) for n in (1, 6))
    assert repeated["patients"] == 40
    assert repeated["qwk"] == pytest.approx(once["qwk"])


@pytest.mark.parametrize(
    ("count", "errors", "verdict"),
    [
        (300, (0.1, 0.6), "helps"),
        (300, (0.6, 0.1), "hurts"),
        (300, (0.4, 0.4), "too few labels to tell"),
        (19, (0.0, 1.0), "too few labels to tell"),
    ],
)
def test_the_verdict(count, errors, verdict):
    assert paired(*graders(count, *errors), np.full(count, ""))["verdict"] == verdict


def test_moves_are_counted():
    found = comparison.changes(np.array([0, 2, 4, 1, 3, 2]), np.array([0, 1, 3, 2, 3, 0]))
    keys = "up", "down", "newly_referable", "no_longer_referable"
    assert [found[key] for key in keys] == [3, 1, 2, 1]


def test_collapse_is_told_from_a_healthy_population():
    varied, healthy = np.arange(1000) % 5, (np.arange(1000) % 20 == 0).astype(int)
    collapsed = np.where(np.arange(1000) < 800, varied, 2)
    assert "100% of the last 200" in comparison.changes(collapsed, varied)["warnings"][0]
    assert not comparison.changes(healthy, healthy)["warnings"]
    assert not comparison.changes(varied, varied)["warnings"]
