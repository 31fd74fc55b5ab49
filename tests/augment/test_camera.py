import io

import jax
import numpy as np
import pytest
from PIL import Image

from drjax.augment import camera, views
from drjax.data import phantom
from drjax.runtime import platforms

POLICY = views.Policy(horizontal_flip=True, camera=True)


@pytest.fixture(scope="module")
def eye():
    drawn = phantom.draw(np.random.default_rng(0), 3, phantom.CAMERAS["amber"], False)
    return Image.fromarray(drawn).resize((60, 60))


@pytest.mark.parametrize("quality", [25, 80])
def test_compression_loses_what_libjpeg_loses(eye, quality):
    file = io.BytesIO()
    eye.save(file, "JPEG", quality=quality, subsampling=0)
    theirs, original = np.float32(Image.open(file)), np.float32(eye)
    ours = 255 * jax.jit(camera.compress)(original / 255, quality)
    assert np.abs(ours - theirs).mean() < 0.4 * np.abs(original - theirs).mean()


def test_shrinking_is_pillows(eye):
    ours = 255 * jax.jit(camera.rescale)(np.float32(eye) / 255, 2 / 3)[:40, :40]
    np.testing.assert_allclose(ours, eye.resize((40, 40), Image.Resampling.BILINEAR), atol=1.1)


@pytest.mark.parametrize(
    "platform", [platforms.CPU, pytest.param(platforms.TPU, marks=pytest.mark.slow)]
)
def test_a_mask_follows_its_photograph_and_the_background_stays_black(platform):
    images = np.zeros((6, 48, 48, 3), np.uint8)
    images[:, 12:20, 26:36] = 160
    masks = np.repeat(255 * (images[..., :1] > 0), 4, -1).astype(np.uint8)

    def both(key):
        return views.random(key, images, 48, POLICY), views.masks(key, masks, 48, POLICY)

    with platforms.assume(platform):
        seen, moved = map(np.asarray, jax.jit(both)(jax.random.key(0)))
    assert len({view.tobytes() for view in moved}) == 6
    np.testing.assert_array_equal(moved[..., 0], moved[..., 3])
    for view, mask in zip(seen.mean(-1), moved[..., 0], strict=True):
        assert view[mask > 0.9].mean() > 0.25 and np.median(view[mask == 0]) < 0.01
        assert np.corrcoef(view.ravel(), mask.ravel())[0, 1] > 0.9
