"""docs/crop.md, implemented without OpenCV and Pillow, against drjax's crop."""

import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, optimize, spatial

from drjax.data.images import crop


def shrunk(pixels):
    k = max(1, max(pixels.shape[:2]) // 256)
    for axis in 0, 1:
        starts = np.arange(0, pixels.shape[axis], k)
        counts = np.diff([*starts, pixels.shape[axis]])
        pixels = np.add.reduceat(pixels, starts, axis, float) / np.expand_dims(
            counts, (1 - axis, 2)
        )
    return ndimage.median_filter(np.floor(pixels + 0.5), (5, 5, 1), mode="nearest")


def field(small):
    side = max(1, min(small.shape[:2]) // 40)
    ends = [*range(side), *range(-side, 0)]
    background = np.median(small[ends][:, ends], (0, 1))
    is_white = background.min() > 200
    if not is_white and (background.max() > 40 or np.ptp(background) > 12):
        return np.ones(small.shape[:2], bool)
    distance = abs(small - background).max(2)
    lit = distance > max(3, 0.08 * np.percentile(distance, 90))
    r = min(lit.shape) // 32
    y, x = np.mgrid[-r : r + 1, -r : r + 1]
    disc = abs(x) <= np.rint(np.sqrt(r**2 - y**2))
    lit = ndimage.binary_dilation(ndimage.binary_erosion(lit, disc, border_value=1), disc)
    regions, _ = ndimage.label(ndimage.binary_fill_holes(lit), np.ones((3, 3)))
    hull = spatial.ConvexHull(np.argwhere(regions == 1 + np.bincount(regions.flat)[1:].argmax()))
    places = np.stack(np.indices(lit.shape), 2)
    inside = (places @ hull.equations[:, :2].T + hull.equations[:, 2]).max(2) < 0.45
    if is_white:
        return ndimage.binary_erosion(inside, np.ones((3, 3)), border_value=1)
    corners = hull.points[hull.vertices]
    circle = optimize.minimize(
        lambda centre: np.linalg.norm(corners - centre, axis=1).max(),
        corners.mean(0),
        method="Nelder-Mead",
    )
    return inside | (np.linalg.norm(places - np.rint(circle.x), axis=2) <= round(circle.fun))


def cubic(x):
    return np.where(
        x < 1, (1.5 * x - 2.5) * x * x + 1, (x < 2) * -0.5 * (((x - 5) * x + 8) * x - 4)
    )


def resized(values, box, shape, kernel):
    for axis, (start, stop), count in zip((1, 0), box.reshape(2, 2).T, shape, strict=True):
        step = (stop - start) / count
        centres = start + step * (np.arange(count) + 0.5)
        weights = kernel(abs(np.arange(values.shape[axis]) + 0.5 - centres[:, None]) / max(step, 1))
        values = np.tensordot(weights / weights.sum(1, keepdims=True), values, (1, axis))
        values = np.moveaxis(values, 0, axis).clip(0, 255)
    return values


def specified(pixels, size):
    """The crop, and its box in the photograph."""
    mask = field(shrunk(pixels))
    ((rows, columns),) = ndimage.find_objects(mask.astype(int))
    box = np.array([columns.start, rows.start, columns.stop, rows.stop])
    full_box = box * np.tile(np.divide(pixels.shape[1::-1], mask.shape[::-1]), 2)
    width, height = shape = np.rint((box[2:] - box[:2]) * size / max(box[2:] - box[:2])).astype(int)
    cover = resized(mask, box, shape, lambda x: np.maximum(1 - x, 0))
    canvas, (left, top) = np.zeros((size, size, 3), np.uint8), (size - shape) // 2
    picture = resized(pixels, full_box, shape, cubic) * cover[..., None]
    canvas[top : top + height, left : left + width] = np.rint(picture)
    return canvas, full_box


def drawn(size, background, disc):
    y, x = np.indices(size[::-1])
    colours = np.stack([120 + x % 100, 60 + y % 50, np.where(x % 8, 30, 200)], 2)
    inside = (x - disc[0]) ** 2 + (y - disc[1]) ** 2 <= disc[2] ** 2
    return np.uint8(np.where(inside[..., None], colours, background))


def test_both_give_the_vectors(repository):
    rows = re.findall(r"(?m)^\| (\d.*) \|$", (repository / "docs/crop.md").read_text())
    assert len(rows) == 4
    for row in rows:
        size, background, disc, box, *colours = (
            [*map(int, cell.split(","))] for cell in row.split("|")
        )
        pixels = drawn(size, background, disc)
        second, second_box = specified(pixels, 64)
        np.testing.assert_allclose(second_box, box, atol=1)
        for found in second, crop.square(Image.fromarray(pixels), 64):
            np.testing.assert_allclose(
                [found[30, 20], found[15, 45], found.mean((0, 1))], colours, atol=2
            )


@pytest.mark.parametrize("domain", ["amber", "dusk", "pale", "rose"])
def test_both_crop_phantoms_alike(data_root, domain):
    photograph = Image.open(min(data_root.glob(f"{domain}/images/*")))
    second, _ = specified(np.asarray(photograph), 96)
    assert abs(second.astype(int) - crop.square(photograph, 96)).mean() < 0.3
