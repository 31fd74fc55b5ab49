import jax
import numpy as np
from PIL import Image, ImageOps

from drjax.augment import geometry, trivial, views
from drjax.runtime import platforms

IMAGE = np.random.default_rng(0).integers(20, 200, (32, 32, 3), np.uint8)
random_views = jax.jit(views.random, static_argnums=(2, 3))


def draw(policy, count=400, seed=0):
    return np.asarray(random_views(jax.random.key(seed), np.stack([IMAGE] * count), 32, policy))


def test_flips_are_drawn_independently_for_each_image():
    drawn = draw(views.Policy(horizontal_flip=True, vertical_flip=True))
    forms = np.stack([IMAGE, IMAGE[::-1], IMAGE[:, ::-1], IMAGE[::-1, ::-1]]) / 255
    matches = np.abs(drawn[:, None] - forms).max((2, 3, 4)) < 1e-5
    assert matches.sum() == 400
    np.testing.assert_allclose(matches.mean(0), 0.25, atol=0.07)


def test_views_stay_in_range_and_follow_the_key():
    policy = views.Policy(0.08, True, True, True, jitter=0.8, hue=0.3, greyscale=0.5, erase=0.2)
    drawn = draw(policy)
    assert drawn.min() >= 0 and drawn.max() <= 1
    assert 0.4 < np.mean(np.median(np.ptp(drawn, axis=-1), axis=(1, 2)) == 0) < 0.7
    np.testing.assert_array_equal(drawn, draw(policy))
    assert np.abs(drawn - draw(policy, seed=1)).mean() > 0.05


def test_every_operation_and_magnitude_is_drawn():
    drawn = jax.vmap(trivial.draw)(jax.random.split(jax.random.key(0), 7000))
    np.testing.assert_allclose(np.bincount(drawn.operation), [500] * 14, atol=80)
    assert set(np.round(30 * np.asarray(drawn.strength))) == set(range(-30, 31))


def test_lookup_operations_match_pillow():
    image = Image.fromarray(IMAGE)
    expected = {
        "Equalize": ImageOps.equalize(image),
        "Posterize": ImageOps.posterize(image, 5),
        "Solarize": ImageOps.solarize(image, 128),
        "Identity": image,
    }
    for name, result in expected.items():
        drawn = trivial.Draw(trivial.OPERATIONS.index(name), 0.5)
        np.testing.assert_allclose(
            255 * jax.jit(trivial.recolor)(IMAGE / 255, drawn), result, atol=1e-3
        )


def test_the_tpus_multiplications_give_the_values_of_the_lookups():
    """It uses noise, where a wrong neighbour shows most, and every operation at any strength."""
    random, size, side = np.random.default_rng(0), 23, 26
    images = random.integers(0, 256, (56, side, side, 3), np.uint8)
    strengths = np.float32(np.r_[[1, -1] * 14, random.uniform(-1, 1, 28)])
    drawn = trivial.Draw(np.arange(56) // 2 % 14, strengths)
    boxes = np.float32([[0, 0, side, side]] * 28 + [[3, 5, side // 2, side - 9]] * 28)
    flips = random.random((56, 2)) < 0.5

    @jax.jit
    @jax.vmap
    def transform(image, drawn, box, flips):
        moved = geometry.warp(image, size, box, flips, [trivial.affine(drawn, size)])
        return moved, geometry.warp(image, size, box, flips), trivial.recolor(image / 255, drawn)

    results = []
    for platform in platforms.CPU, platforms.TPU:
        with platforms.assume(platform):
            results.append(transform(images, drawn, boxes, flips))
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
