import numpy as np

from drjax.graders import inspection, storage
from drjax.screening import lesion_overlays


def test_the_features_are_those_that_the_head_reads(finished_run):
    grader = storage.load(finished_run)
    crops = np.random.default_rng(0).integers(0, 256, (19, 37, 37, 3), np.uint8)
    head = grader.variables["params"]["head"]
    odds = np.exp(inspection.features(grader, crops) @ head["kernel"] + head["bias"])
    np.testing.assert_allclose(
        odds / odds.sum(1, keepdims=True), grader.grade_all(crops), atol=1e-5
    )


def test_faint_patches_are_outlined_only_where_there_are_no_plain_ones():
    def outlined(*patches):
        return list(lesion_overlays.choose(np.array(patches)[:, None], 0.1))

    assert outlined(0.05, 0.15, 0.2) == outlined(0.15, 0.5, 0.9) == [0, 1, 1]
    assert outlined(0.05, 0.09) == [0, 0]
