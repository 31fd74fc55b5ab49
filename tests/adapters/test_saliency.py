import jax
import numpy as np

from drjax.adapters import gues


def by_loops(image):
    grey = image @ [0.2989, 0.587, 0.114]
    total = np.zeros_like(grey)
    for (row, column), centre in np.ndenumerate(grey):
        for r in 1, 3, 7:
            square = grey[max(row - r, 0) : row + r + 1, max(column - r, 0) : column + r + 1]
            total[row, column] += max(centre - (square.sum() - centre) / (square.size - 1), 0)
    return total / total.max()


def test_the_map_is_equation_13_up_to_the_borders():
    images = np.random.default_rng(0).random((3, 19, 12, 3))
    images[1] *= 0.2
    images[2, 0, 0] = 5
    found = jax.jit(gues.saliency_maps)(images)[..., 0]
    np.testing.assert_allclose(found, list(map(by_loops, images)), atol=1e-5)


def test_a_flat_picture_has_nothing_salient():
    flat = np.float32([0, 0.3, 1])[:, None, None, None] * np.ones((3, 19, 12, 3), np.float32)
    np.testing.assert_allclose(jax.jit(gues.saliency_maps)(flat), 0, atol=1e-3)
