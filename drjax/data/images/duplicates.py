"""Finds the same photograph again after resizing, mirroring or re-encoding, in about linear time.

Photographs from one camera share their outline, shading and optic disc, which is all that a
short perceptual hash sees. This fingerprint removes those, and keeps the pattern of the vessels.
A second photograph of one eye may repeat that pattern, but not its exposure, so the fingerprint
also has the retina's tones.
"""

import functools

import cv2
import numpy as np
import pandas as pd

MIN_SIDE = 128  # A fingerprint is taken from a crop at least this large.
_PATTERN_BYTES, _TONE_BYTES = 128, 4 * 4 * 3
NUM_BYTES = _PATTERN_BYTES + _TONE_BYTES
# Shares of the pattern's bits that differ. Strangers differ in half, and retakes in 0.16 or more.
_SAME_PATTERN, _CLOSE_PATTERN = 0.12, 0.3
_CLOSE_TONES = 2.5  # A mean difference in intensity
_SIDE = 64
_FLIPS = (), (0,), (1,), (0, 1)
_NUM_ORDERS, _NUM_NEIGHBORS = 128, 4


def fingerprint(crop: np.ndarray) -> np.ndarray:
    """Returns the pattern and the tones of a crop, as uint8 [NUM_BYTES]."""
    small = cv2.resize(crop.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    tones = cv2.resize(small[12:-12, 12:-12], (4, 4), interpolation=cv2.INTER_AREA)
    return np.concatenate(
        [_pattern(small[..., :2].sum(-1)), tones.round().astype(np.uint8).ravel()]
    )


def is_grey(fingerprint: bytes) -> bool:
    tones = np.frombuffer(fingerprint[_PATTERN_BYTES:], np.uint8).reshape(-1, 3)
    return bool((np.ptp(tones, axis=1) <= 1).all())


def compare(fingerprints: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns two bool [N, M]: whether each pair shows one retina, and whether it is a copy."""
    views = np.stack([_mirrored(fingerprints, axes) for axes in _FLIPS])
    ours, theirs = (
        np.ascontiguousarray(rows[..., :_PATTERN_BYTES]).view(np.uint64) for rows in (views, others)
    )
    num_bits: np.ndarray = np.zeros((*ours.shape[:2], len(theirs)), np.uint16)
    for word, of_theirs in enumerate(theirs.T.copy()):
        num_bits += np.bitwise_count(ours[:, :, word, None] ^ of_theirs)
    shares = num_bits / (8 * _PATTERN_BYTES)
    is_close = (shares <= _CLOSE_PATTERN) & theirs.any(-1)
    flip, row, column = np.nonzero(is_close)  # They are few, and only their tones matter.
    gaps = views[flip, row, _PATTERN_BYTES:].astype(np.int16) - others[column, _PATTERN_BYTES:]
    is_copy = is_close & (shares <= _SAME_PATTERN)
    is_copy[flip, row, column] |= np.abs(gaps).mean(-1) <= _CLOSE_TONES
    return is_close.any(0), is_copy.any(0)


def groups(fingerprints: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Returns a number for each photograph that its copies share, or -1 if it has none."""
    _, firsts, inverse = np.unique(digests, return_index=True, return_inverse=True)
    views = [_mirrored(fingerprints[firsts], axes) for axes in _FLIPS]
    by_view = _cluster(np.concatenate(views)).reshape(len(views), -1)
    pairs = np.stack(np.broadcast_arrays(by_view[0], by_view), -1).reshape(-1, 2)
    distinct = components(pairs, by_view.size)[by_view[0]]
    labels = distinct[inverse]
    is_copied = np.bincount(labels)[labels] > 1
    numbers = np.full(len(labels), -1)
    numbers[is_copied] = pd.factorize(labels[is_copied])[0]
    return numbers


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Numbers `count` items so that the two of each pair, int [N, 2], have the same number."""
    from scipy import sparse  # Screening needs none of SciPy, which is slow to import.

    graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _pattern(small: np.ndarray) -> np.ndarray:
    """Returns the signs of the middle frequencies of the retina's local contrast."""
    lit = (small > 0.15 * np.median(small[16:-16, 16:-16])).astype(np.uint8)
    inside = cv2.erode(lit, np.ones((7, 7)), borderValue=(0,)).astype(np.float32)

    def blur(values: np.ndarray, sigma: float) -> np.ndarray:
        """Returns a mean over the retina alone, so that its edge leaves no trace."""
        sums = cv2.GaussianBlur(values * inside, (0, 0), sigma)
        return sums / (cv2.GaussianBlur(inside, (0, 0), sigma) + 1e-6)

    detail = small - blur(small, 1.5)
    contrast = inside * detail / np.sqrt(blur(detail**2, 2) + 0.05)
    return np.packbits(cv2.dct(contrast).ravel()[_middle_frequencies()] > 0)


@functools.cache
def _middle_frequencies() -> np.ndarray:
    frequency = np.hypot(*np.mgrid[:_SIDE, :_SIDE]).ravel()
    return np.argsort(frequency, kind="stable")[32 : 32 + 8 * _PATTERN_BYTES]


def _mirrored(fingerprints: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Returns the fingerprints of the flipped crops. A flip negates the odd frequencies."""
    numbers = np.array(np.divmod(_middle_frequencies(), _SIDE))[list(axes)]
    patterns, tones = np.split(fingerprints, [_PATTERN_BYTES], 1)
    flipped = np.where(
        patterns.any(1, keepdims=True), patterns ^ np.packbits(numbers.sum(0) % 2), 0
    )
    tones = np.flip(tones.reshape(-1, 4, 4, 3), tuple(axis + 1 for axis in axes))
    return np.concatenate([flipped, tones.reshape(-1, _TONE_BYTES)], 1)


def _cluster(fingerprints: np.ndarray) -> np.ndarray:
    """Sorts by a few of the bits, many times over, and compares only neighbours.

    Copies agree in most bits, so some order puts them side by side (Charikar 2002).
    """
    words = np.ascontiguousarray(fingerprints[:, :_PATTERN_BYTES]).view(np.uint64)
    tones = fingerprints[:, _PATTERN_BYTES:].astype(np.int16)
    has_detail = np.count_nonzero(words, axis=1) > 0
    random = np.random.default_rng(0)
    labels = np.arange(len(words))
    for _ in range(_NUM_ORDERS):
        chosen = random.choice(_PATTERN_BYTES // 2, 4, replace=False)  # Low frequencies last.
        order = np.argsort(np.ascontiguousarray(fingerprints[:, chosen]).view(np.uint32).ravel())
        order = order[has_detail[order]]
        ordered, pairs = words[order], []
        for gap in range(1, _NUM_NEIGHBORS + 1):
            shares = np.bitwise_count(ordered[gap:] ^ ordered[:-gap]).mean(1) / 64
            (near,) = np.nonzero(shares <= _CLOSE_PATTERN)
            a, b = order[near], order[near + gap]
            is_copy = np.abs(tones[a] - tones[b]).mean(1) <= _CLOSE_TONES
            pairs.append(np.stack([a, b], 1)[is_copy | (shares[near] <= _SAME_PATTERN)])
        labels = components(labels[np.concatenate(pairs)], len(labels))[labels]
    return labels
