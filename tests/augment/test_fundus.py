import jax
import numpy as np

from drjax.augment import fundus, views
from drjax.methods import gdrnet

KEYS = jax.random.split(jax.random.key(0), 200)
GREY = np.full((100, 100, 3), 0.5, np.float32)
RADIUS = np.hypot(*np.mgrid[-49.5:50, -49.5:50]) / 100


def changes(fault):
    return np.asarray(jax.jit(jax.vmap(fault, (0, None)))(KEYS, GREY) - GREY)


def test_a_hole_is_a_dark_disc_and_a_halo_a_bright_rim():
    holes, halos = changes(fundus.hole)[..., 0], changes(fundus.halo)
    np.testing.assert_allclose(holes.min((1, 2)), -0.28, atol=0.005)
    diameters = 2 * np.sqrt((holes < -0.14).mean((1, 2)) / np.pi)
    np.testing.assert_allclose([diameters.min(), diameters.max()], [0.4, 0.9], atol=0.02)
    assert halos[:, RADIUS < 0.1].max() < 0.01 < 0.1 < halos[:, RADIUS > 0.48].mean()
    assert (halos[..., 0] >= halos[..., 2]).all()


def test_spots_are_bright_and_small():
    spots = changes(fundus.spots)[..., 0]
    assert spots.min() >= 0 and spots.max((1, 2)).min() > 0.15
    assert (spots > 0.1).mean((1, 2)).max() < 10 * np.pi * 0.04**2


def test_the_views_share_their_colours_and_only_the_strong_one_is_degraded_in_the_field():
    images = np.tile(np.uint8(np.where(RADIUS < 0.45, 120, 0))[..., None], (64, 1, 1, 3))
    draw = jax.jit(gdrnet.pairs, static_argnums=(2, 3))
    weak, strong = np.moveaxis(draw(KEYS[0], images, 100, views.Policy(jitter=0.5)), 1, 0)
    assert np.ptp(weak[:, RADIUS < 0.4], axis=1).max() < 1e-5 < 0.05 < weak[:, 50, 50].std()
    np.testing.assert_allclose(weak[:, RADIUS > 0.48], strong[:, RADIUS > 0.48], atol=1e-6)
    assert 0.6 < np.mean(np.abs(weak - strong).max((1, 2, 3)) > 0.1) < 1
