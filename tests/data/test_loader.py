import numpy as np

from drjax.data import loader

ROWS = np.arange(10) * 2
PIXELS = np.arange(20, dtype=np.uint8)[:, None, None, None] * np.ones((2, 2, 3), np.uint8)
EXAMPLES = loader.Examples(PIXELS, ROWS, grades=ROWS % 5, domains=ROWS % 3)


def drawn(seed, start, stop):
    rows = []
    for batch in loader.batches([EXAMPLES], 4, seed, start, stop):
        row = np.asarray(batch.image)[:, 0, 0, 0]
        assert (batch.grade == row % 5).all() and (batch.domain == row % 3).all()
        rows += row.tolist()
    return rows


def test_each_epoch_is_a_new_permutation():
    first, second = np.reshape(drawn(0, 0, 5), (2, 10))
    assert sorted(first) == sorted(second) == list(ROWS)
    assert list(first) != list(second)


def test_a_batch_depends_on_the_seed_and_its_step_alone():
    assert drawn(0, 3, 7) == drawn(0, 0, 12)[12:28] != drawn(1, 3, 7)
    assert drawn(0, 7, 7) == []


def test_photographs_that_stay_on_the_device_give_the_same_batches(monkeypatch):
    class Counting(np.ndarray):
        def __getitem__(self, rows):
            reads.append(len(rows))
            return np.asarray(self)[rows]

    found, counts = [], []
    for gigabytes in "0", "0.0000002":
        reads = []
        monkeypatch.setenv("DRJAX_DEVICE_DATA_GB", gigabytes)
        batches = loader.batches([EXAMPLES._replace(pixels=PIXELS.view(Counting))], 4, 0, 2, 9)
        found.append([np.asarray(batch.image) for batch in batches])
        counts.append(sum(reads))
    np.testing.assert_array_equal(*found)
    assert counts == [28, 10]


def test_each_part_fills_its_share_and_padding_is_marked(monkeypatch):
    monkeypatch.setattr(loader.mesh, "round_up", lambda size: 8)
    few = loader.Examples(PIXELS, np.array([1, 3]), np.array([5, 5]), np.zeros(2, int))
    (batch,) = loader.batches([EXAMPLES, few], 3, 0, 4, 5)
    assert list(batch.valid) == [True] * 6 + [False] * 2
    assert list(batch.grade[:6] == 5) == [False] * 3 + [True] * 3
    assert set(batch.image[3:6].ravel().tolist()) == {1, 3}


def test_a_sampler_gives_each_group_its_share_and_draws_its_photographs_equally_often():
    skewed = EXAMPLES._replace(grades=np.array([0] * 7 + [2, 2, 4]), domains=ROWS // 16)
    for sampler, labels, share in ("grade", skewed.grades, 2), ("domain", skewed.domains, 3):
        batches = list(loader.batches([skewed], 6, 0, 0, 56, sampler=sampler))
        places = np.array([batch.image[:, 0, 0, 0] // 2 for batch in batches])
        for label in set(labels):
            assert ((labels[places] == label).sum(1) == share).all()
            assert len(set(np.bincount(places.ravel())[labels == label])) == 1
        assert len({tuple(row) for row in labels[places]}) > 10, "the groups have no fixed places"
        counts = np.zeros((2, 5))
        np.add.at(counts, (skewed.domains[places], skewed.grades[places]), 10 / places.size)
        np.testing.assert_allclose(loader.counts_as_drawn(skewed, sampler), counts)
        (resumed,) = loader.batches([skewed], 6, 0, 9, 10, sampler=sampler)
        np.testing.assert_array_equal(resumed.image, batches[9].image)
