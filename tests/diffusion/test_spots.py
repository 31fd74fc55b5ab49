import cv2
import numpy as np

from drjax.diffusion import spots


def retina(shift=0):
    """A vessel with a sharp bend and a knot, on a plain ground."""
    image = np.full((512, 512, 3), (170, 90, 40), np.uint8)
    course = np.array([(50, 100), (200, 140), (170, 260), (400, 300)]) + shift
    cv2.polylines(image, [course], False, (140, 60, 30), 2)
    cv2.circle(image, tuple(course[1]), 3, (120, 40, 20), -1)
    return image


def test_lost_lesions_come_back_and_a_moved_vessel_leaves_no_trace():
    parent, variant, expected = retina(), retina(shift=20), retina(shift=20)
    for image in parent, expected:
        image[400:403, 100:103] = 160, 75, 35  # A microaneurysm
        image[420:424, 300:304] = 200, 130, 50  # An exudate
    np.testing.assert_array_equal(spots.restore(variant, parent), expected)


def test_a_faded_spot_is_deepened_and_no_spot_is_doubled():
    parent, variant = retina(), retina()
    parent[400:403, 100:103] -= 12
    variant[400:403, 100:103] -= 5
    np.testing.assert_array_equal(spots.restore(variant, parent), parent)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    np.testing.assert_array_equal(spots.restore(noise, noise), noise)
