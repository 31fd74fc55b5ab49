import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import stats

from drjax.augment import color, geometry, trivial, views
from drjax.data import phantom
from drjax.runtime import platforms

pytestmark = pytest.mark.torch
SIZE = 224
NO_FLIPS = np.array([False, False])
OPTIMIZED = {"xla_backend_optimization_level": 3}  # Without, the TPU's forms take seconds an image.
warp = jax.jit(geometry.warp, static_argnums=1, compiler_options=OPTIMIZED)


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def transforms():
    from torchvision import transforms

    return transforms


def eye(size):
    """Lit to the edges, so that borders are tested, and short of the full range."""
    drawn = phantom.draw(np.random.default_rng(0), 4, phantom.CAMERAS["rose"], False)
    return np.array(Image.fromarray(drawn).resize((size, size), box=(60, 30, 180, 150)))


def as_tensor(torch, image):
    return torch.tensor(image).permute(2, 0, 1)


def as_array(tensor):
    return tensor.permute(1, 2, 0).numpy()


@functools.partial(jax.jit, compiler_options=OPTIMIZED)
def apply_trivial(image, drawn):
    whole = jnp.array([0.0, 0, SIZE, SIZE])
    moved = geometry.warp(image, SIZE, whole, NO_FLIPS, [trivial.affine(drawn, SIZE)])
    return 255 * trivial.recolor(moved, drawn)


@pytest.fixture(params=[platforms.CPU, platforms.TPU], ids=["lookups", "matmuls"])
def each_form(request):
    with platforms.assume(request.param):
        yield


@pytest.mark.usefixtures("each_form")
@pytest.mark.parametrize("name", trivial.OPERATIONS)
def test_every_trivial_operation_at_every_magnitude(torch, transforms, name):
    space = transforms.TrivialAugmentWide()._augmentation_space(31)
    assert tuple(space) == trivial.OPERATIONS
    magnitudes, signed = space[name]
    image, stride = eye(SIZE), 1 if platforms.current().has_fast_lookups else 10  # For time
    for index, sign in itertools.product(range(0, 31, stride), (1, -1)):
        magnitude = round(float(magnitudes[index]), 4) if magnitudes.ndim else 0.0
        expected = transforms.autoaugment._apply_op(
            as_tensor(torch, image),
            name,
            magnitude * (sign if signed else 1),
            transforms.InterpolationMode.BILINEAR,
            fill=None,
        )
        drawn = trivial.Draw(trivial.OPERATIONS.index(name), sign * index / 30)
        error = np.abs(np.round(apply_trivial(image, drawn)) - as_array(expected))
        # torchvision truncates to whole intensities, in some operations twice.
        exact = name in (
            "Identity",
            "TranslateX",
            "TranslateY",
            "Posterize",
            "Solarize",
            "Equalize",
        )
        assert error.max() <= (0 if exact else 2), (index, sign)


@pytest.mark.usefixtures("each_form")
@pytest.mark.parametrize("flips", list(itertools.product((False, True), repeat=2)))
@pytest.mark.parametrize("box", [(0, 0, 256, 256), (31, 7, 90, 77), (10, 20, 240, 200)])
def test_resized_crop_and_flips(torch, transforms, box, flips):
    image, (left, top, width, height) = eye(256), box
    expected = transforms.functional.resized_crop(
        as_tensor(torch, image) / 255, top, left, height, width, [SIZE, SIZE], antialias=False
    )
    expected = expected.flip([axis for axis, flip in zip((2, 1), flips, strict=True) if flip])
    for affine in (), [np.eye(2, 3)]:
        actual = warp(image, SIZE, np.float32(box), np.array(flips), affine)
        np.testing.assert_allclose(actual, as_array(expected), atol=1e-4)


def test_plain_view(torch, transforms):
    image = eye(256)
    expected = transforms.functional.resize(as_tensor(torch, image) / 255, [SIZE, SIZE])
    np.testing.assert_allclose(views.plain(image[None], SIZE)[0], as_array(expected), atol=1e-4)


def test_jitter_in_every_order(torch, transforms):
    functional, random = transforms.functional, np.random.default_rng(0)
    image = random.random((16, 16, 3), np.float32)
    image[0] = image[0, :, :1]  # Grey pixels have no hue.
    adjust = [
        lambda x, amount: functional.adjust_brightness(x, 1 + amount),
        lambda x, amount: functional.adjust_contrast(x, 1 + amount),
        lambda x, amount: functional.adjust_saturation(x, 1 + amount),
        functional.adjust_hue,
    ]
    for order in itertools.permutations(range(4)):
        amounts = random.uniform(-0.5, 0.5, 4)
        expected = as_tensor(torch, image)
        for kind in order:
            expected = adjust[kind](expected, amounts[kind])
        actual = jax.jit(color.jitter)(image, amounts, np.array(order))
        np.testing.assert_allclose(actual, as_array(expected), atol=1e-4)


def test_crop_boxes_are_distributed_alike(torch, transforms):
    torch.manual_seed(0)
    ranges = (0.08, 1.0), (3 / 4, 4 / 3)
    keys = jax.random.split(jax.random.key(0), 3000)
    ours, _ = jax.vmap(lambda key: geometry.random_box(key, 256, *ranges))(keys)
    image = torch.empty(3, 256, 256)
    theirs = np.array([transforms.RandomResizedCrop.get_params(image, *ranges) for _ in keys])
    assert stats.ks_2samp(np.asarray(ours), theirs[:, [1, 0, 3, 2]]).pvalue.min() > 0.001


def test_erasing_is_distributed_alike(torch, transforms):
    torch.manual_seed(0)
    white = np.full((2000, 32, 32, 3), 255, np.uint8)
    ours = np.asarray(views.random(jax.random.key(0), white, 32, views.Policy(erase=0.5)))
    erase = transforms.RandomErasing(0.5)
    theirs = np.array([erase(torch.ones(1, 32, 32))[0] == 0 for _ in white])
    erased = ours[..., 0] < 0.9
    np.testing.assert_allclose(np.unique(ours[erased], axis=0), [[0.485, 0.456, 0.406]])
    assert stats.ks_2samp(erased.sum((1, 2)), theirs.sum((1, 2))).pvalue > 0.001
    np.testing.assert_allclose(erased.mean(0), theirs.mean(0), atol=0.05)


@pytest.mark.parametrize("sigma", [0.1, 0.8, 2.0, 9.0])
def test_blur(torch, transforms, sigma):
    image = np.float32(eye(SIZE) / 255)
    expected = transforms.functional.gaussian_blur(as_tensor(torch, image), 23, sigma)
    blurred = color.blur(jnp.asarray(image), sigma, radius=11)
    np.testing.assert_allclose(blurred, expected.permute(1, 2, 0), atol=1e-5)
