"""A transformer that leaves out the patches beyond the round field."""

import jax
import numpy as np
import pytest
from ml_collections import ConfigDict

from drjax import errors
from drjax.models import classifier, vit
from drjax.tasks import networks

WHOLE = vit.ARCHITECTURES["tiny_vit"]
ROUND = WHOLE._replace(corners=False)


def in_field(side):
    middle = (side - 1) / 2
    return np.array(
        [
            [(x - middle) ** 2 + (y - middle) ** 2 <= side**2 / 4 for x in range(side)]
            for y in range(side)
        ]
    )


@pytest.mark.parametrize("side", [1, 4, 7, 32])
def test_the_patches_in_the_circle_keep_their_tokens_and_return_to_their_places(side):
    images = np.random.default_rng(0).random((2, 8 * side, 8 * side, 3), np.float32)
    variables = vit.Embedding(WHOLE).init(jax.random.key(0), images[:, :8, :8])

    @jax.jit
    def both(images):
        whole, kept = (
            vit.patches(vit.Embedding(architecture).apply(variables, images), architecture)
            for architecture in (WHOLE, ROUND)
        )
        return whole, vit.in_place(kept, ROUND, -7.0)

    whole, placed = both(images)
    np.testing.assert_allclose(placed, np.where(in_field(side)[..., None], whole, -7), atol=1e-6)


def test_the_corners_change_no_output_and_get_no_lesion():
    findings = classifier.Findings(oedema=True, lesions=("MA",))
    network = classifier.Classifier(ROUND, pooling="attention", findings=findings)
    images = np.random.default_rng(0).random((1, 64, 64, 3), np.float32)
    pixels_in_field = np.kron(in_field(8), np.ones((8, 8)))[..., None]
    images = np.concatenate([images, images * pixels_in_field, 1 - images])

    @jax.jit
    def outputs(images):
        bound = network.bind(network.init(jax.random.key(0), images))
        maps = bound.maps(images, range(5))
        return bound.read_out(maps)[0], *bound.find(maps)

    logits, oedema, lesions = outputs(images)
    for first, without_corners, other in (logits, oedema, lesions):
        np.testing.assert_allclose(first, without_corners, atol=1e-6)
        assert np.abs(first - other).max() > 1e-4
    assert np.array_equal(jax.nn.sigmoid(lesions[0, ..., 0]) > 1e-9, in_field(8))


def test_only_a_transformer_can_leave_them_out():
    settings = ConfigDict({"depth": 0, "image_size": 64, "corners": False})
    assert networks.load_backbone("random:tiny_vit", settings)[0].architecture == ROUND
    with pytest.raises(errors.DrjaxError, match="is for a transformer"):
        networks.load_backbone("random:tiny", settings)
