import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from drjax.data.images import cache, duplicates


def copy(path, random, scales=(0.5, 0.75, 1, 1.5), brightness=1.0):
    image, file = ImageEnhance.Brightness(Image.open(path)).enhance(brightness), io.BytesIO()
    size = np.rint(np.multiply(image.size, random.choice(scales))).astype(int)
    image.resize(tuple(size)).save(file, "JPEG", quality=int(random.integers(50, 95)))
    return file.getvalue


def recall_and_false_share(paths, chosen, copies):
    prepared = cache.prepare([*paths, *copies], 128)
    groups = duplicates.groups(prepared.fingerprints, np.array(prepared.digests))
    originals, planted = groups[: len(paths)], groups[len(paths) :]
    recall = np.mean((planted >= 0) & (planted == originals[chosen]))
    return recall, np.mean(np.delete(originals, chosen) >= 0)


def test_copies_of_phantoms_are_found_and_other_eyes_are_not(data_root):
    paths, random = sorted(data_root.glob("*/images/*")), np.random.default_rng(0)
    chosen = random.choice(len(paths), 40, replace=False)
    copies = [copy(paths[n], random, (0.8, 1, 2)) for n in chosen]
    assert recall_and_false_share(paths, chosen, copies) == (1, 0)


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_the_search_finds_what_comparing_all_pairs_would(count):
    random = np.random.default_rng(0)
    prints = random.integers(0, 256, (count, duplicates.NUM_BYTES), np.uint8)
    num_pairs = count // 10
    copies = prints[:num_pairs].copy()
    copies[:, :128] ^= np.packbits(random.random((num_pairs, 1024)) < 0.15, axis=1)
    groups = duplicates.groups(np.vstack([prints, copies]), np.arange(count + num_pairs))
    assert list(groups) == [*range(num_pairs), *[-1] * (count - num_pairs), *range(num_pairs)]


def test_a_retake_with_the_same_vessels_but_other_tones_is_not_a_copy():
    prints = np.tile(
        np.random.default_rng(0).integers(1, 200, duplicates.NUM_BYTES, np.uint8), (2, 1)
    )
    prints[1, 100:128] ^= 255
    assert list(duplicates.groups(prints, np.arange(2))) == [0, 0]
    prints[1, 128:] += 5
    assert list(duplicates.groups(prints, np.arange(2))) == [-1, -1]


@pytest.mark.fundus
@pytest.mark.skipif("DRJAX_TEST_FUNDUS" not in os.environ, reason="DRJAX_TEST_FUNDUS is not set")
@pytest.mark.full
def test_copies_planted_among_real_photographs():
    paths = sorted(Path(os.environ["DRJAX_TEST_FUNDUS"]).glob("*/images/*"))
    random = np.random.default_rng(1)
    chosen = random.choice(len(paths), 500, replace=False)
    copies = [copy(paths[n], random, (0.35, 0.5, 0.75, 1, 1.5)) for n in chosen]
    recall, false_share = recall_and_false_share(paths, chosen, copies)
    print(f"Found {recall:.1%} of the copies, and flagged {false_share:.2%} of the rest.")
    assert recall >= 0.95 and false_share < 0.01
