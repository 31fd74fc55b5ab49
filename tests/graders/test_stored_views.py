"""Augmented views that are drawn once."""

import numpy as np

from drjax.augment import views
from drjax.graders.frozen_maps import StoredViews, View

CROPS = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
MIRRORS = views.Policy(horizontal_flip=True, vertical_flip=True)


def test_a_view_is_always_the_same_one_of_its_policy():
    crop = CROPS[0]
    allowed = [np.flip(crop, axes).tobytes() for axes in ((), 0, 1, (0, 1))]
    found, again = (
        [allowed.index(View(pixels, number, MIRRORS).pixels().tobytes()) for number in range(21)]
        for pixels in (crop, crop.copy())
    )
    assert found == again and found[0] == 0 and set(found) == {0, 1, 2, 3}


def test_views_share_a_name_only_if_they_are_the_crop_itself():
    policies = MIRRORS, views.Policy(camera=True)
    wanted = [view for policy in policies for view in StoredViews(policy, 2).all_of(CROPS)]
    assert len(wanted) == 12 and len({view.name() for view in wanted}) == 10


def test_each_is_drawn_equally_often_however_the_batch_is_shared_out():
    stored, places = StoredViews(MIRRORS, 2), np.arange(2)
    steps = [[view.number for view in stored.drawn(CROPS, step, places)] for step in range(450)]
    np.testing.assert_allclose(np.bincount(np.ravel(steps)), 300, 0.15)
    second_hosts = [stored.drawn(CROPS[1:], step, places[1:])[0].number for step in range(450)]
    assert second_hosts == [numbers[1] for numbers in steps]
