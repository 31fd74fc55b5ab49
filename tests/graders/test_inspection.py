import numpy as np

from drjax.graders import inspection, storage


def test_the_features_are_those_that_the_head_reads(finished_run):
    grader = storage.load(finished_run)
    crops = np.random.default_rng(0).integers(0, 256, (19, 37, 37, 3), np.uint8)
    head = grader.variables["params"]["head"]
    odds = np.exp(inspection.features(grader, crops) @ head["kernel"] + head["bias"])
    np.testing.assert_allclose(
        odds / odds.sum(1, keepdims=True), grader.grade_all(crops), atol=1e-5
    )
