import numpy as np
import pytest
from scipy.spatial import distance

from drjax import records
from drjax.graders import unusual
from drjax.screening import results, tables
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined

WIDTH, NUM_CELLS = 24, 40


def eyes(random, count, tissues):
    """One camera's: each patch is one of a few tissues, with noise and the camera's own tint."""
    kinds = random.integers(len(tissues), size=(count, NUM_CELLS))
    noise = 0.2 * random.normal(size=(count, NUM_CELLS, WIDTH))
    return np.float32(tissues[kinds] + noise + 5 * random.normal(size=WIDTH))


def test_the_distance_is_that_of_the_strangest_tenth_of_the_patches():
    random = np.random.default_rng(0)
    cells, bank = random.normal(size=(3, NUM_CELLS, WIDTH)), random.normal(size=(WIDTH, 7))
    nearest = [distance.cdist(one - one.mean(0), bank.T, "cosine").min(1) for one in cells]
    expected = [np.mean(sorted(row)[-4:]) for row in nearest]
    found = unusual.distance(np.float32(bank / np.linalg.norm(bank, axis=0)), np.float32(cells))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_new_camera_s_healthy_eyes_pass_and_a_new_tissue_does_not():
    random = np.random.default_rng(1)
    tissues = random.normal(size=(5, WIDTH))
    check = unusual.fit([eyes(random, 40, tissues) for _ in range(3)], share=0.1)
    healthy, sick = eyes(random, 300, tissues), eyes(random, 30, tissues)
    sick[:, :3] += 2 * random.normal(size=WIDTH)
    passes = [
        unusual.distance(check["bank"], group) + check["bias"] > 0 for group in (healthy, sick)
    ]
    assert 0.05 <= passes[0].mean() <= 0.2  # The share, within a factor of two
    assert passes[1].all()


@pytest.mark.parametrize(
    ("score", "defect", "outcome", "column"),
    [(-0.1, "", records.CLEAR, 0), (0.1, "", records.REFER, 1), (0.1, "dim", records.RETAKE, 0)],
)
def test_an_unusual_retina_is_referred_unless_a_defect_explains_it(score, defect, outcome, column):
    metadata = ModelMetadata("", 32, scores=["unusual"])
    answer = Answer(np.float32([0.9, 0.1, 0, 0, 0]), {"unusual": score})
    result = results.decide(metadata, Examined(records.OK, defect, field="macula"), answer)
    assert (result.outcome, result.grade) == (outcome, 0)
    assert tables.row(metadata, result)["unusual"] == column
    assert ("unlike healthy" in result.reason) == bool(column)
