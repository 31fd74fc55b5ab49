"""Maps a camera's dust: the small dark spots that stay in place while the eyes change.

It reads no label and needs no grader. `screening.dust` has the map, and removes the dust.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from drjax.data.images import photographs
from drjax.screening import dust
from drjax.screening.dust import DustMap, Measured

_UNIT, _UNSEEN = 1 / 200, -128  # Of a detail that is packed into int8
_SCALES = 1.3, 2.8  # The specks that are looked for have about this standard deviation, in pixels.
_MIN_SCORE = 5.5  # In standard deviations of the places around. Clean cameras stay under it.
_MAX_CORE = 400  # Pixels. A larger patch is a shadow, a pointer or the fovea.
_MAX_RADIUS = 0.016  # At half its depth, as a share of the frame's short side
_MARGIN = 6  # Around a speck's core, for its soft edge and its background
_MIN_DEPTH, _MIN_ERRORS = 0.008, 2  # A depth must reach both, the second in standard errors.
_EYES_PER_PERIOD, _MAX_PERIODS = 25, 16
_MIN_EYES = 6  # That show a speck. No patient has more than two in a sample.


def packed(darkness: np.ndarray) -> np.ndarray:
    """Returns a photograph's `dust.detail` as int8, so that hundreds fit into memory."""
    steps = np.clip(np.rint(darkness / _UNIT), -127, 127)
    return np.nan_to_num(steps, nan=_UNSEEN).astype(np.int8)


def build(details: Sequence[np.ndarray], size: dust.FrameSize) -> DustMap | None:
    """Returns None for a clean camera. The `packed` details are of one size and different eyes."""
    outline = _outline(_cores(details), size)
    if outline is None:
        return None
    rows, columns = outline.places.T
    darkness = np.stack([_unpacked(detail[rows, columns]) for detail in details])
    # The shapes are first taken from all photographs, and then from those that show each speck.
    found, shown = outline, np.ones((len(details), outline.depths.shape[1]))
    for _ in range(2):
        weights = shown / _measured(found, darkness).variances
        found = outline._replace(shapes=_shapes(outline, darkness, weights))
        measured = _measured(found, darkness)
        depths = [
            _depths(Measured(*(own[rows] for own in measured))) for rows in _periods(measured)
        ]
        found = found._replace(depths=np.array(depths, np.float32))
        shown = np.array([dust.fit(found, Measured(*own)) for own in zip(*measured, strict=True)])
    return _pruned(found) if np.sum(shown.any(1)) >= _MIN_EYES else None


def _unpacked(steps: np.ndarray) -> np.ndarray:
    return np.where(steps == _UNSEEN, np.float32(np.nan), steps * np.float32(_UNIT))


def _cores(details: Sequence[np.ndarray]) -> np.ndarray:
    """Returns a mask of the places that are a dark spot far more often than their surroundings."""
    totals = np.zeros((len(_SCALES), *details[0].shape), np.float32)
    variances = np.zeros(len(_SCALES))  # Of a total, if the photographs have nothing in common
    for scores in photographs.in_parallel(_spot_scores, details):
        totals += scores
        variances += np.einsum("sij,sij->s", scores, scores)
    is_seen = np.asarray(sum(detail != _UNSEEN for detail in details) > 0.8 * len(details))
    # The edges of the field and of the frame are dark in every photograph, and ragged.
    is_covered = (
        cv2.erode(is_seen.astype(np.uint8), np.ones((13, 13), np.uint8), borderValue=(0,)) > 0
    )
    weights, is_core = is_covered.astype(np.float32), np.zeros(details[0].shape, bool)
    if not is_covered.any():
        return is_core

    def around(values: np.ndarray, side: int) -> np.ndarray:
        sums, counts = (cv2.blur(image, (side, side)) for image in (values * weights, weights))
        return sums / np.maximum(counts, 1e-6)

    for scores, variance in zip(totals, variances / is_covered.sum(), strict=True):
        # The fovea and the disc are in about one place too, but they raise a whole region.
        by_chance = np.sqrt(variance, dtype=np.float32)
        bound = 3 * by_chance
        scores = scores - around(scores.clip(-bound, bound), 21)
        deviation = 1.25 * around(np.abs(scores).clip(0, bound), 61)
        is_core |= is_covered & (scores > _MIN_SCORE * np.maximum(deviation, by_chance))
    return is_core


def _spot_scores(detail: np.ndarray) -> np.ndarray:
    """Returns, for each scale, how much each place is a dark spot.

    A spot curves in every direction, and a vessel or an edge in only one, so the response is the
    lesser curvature. It is relative to its surroundings, which bounds what one lesion can add. Its
    cube lets a dark speck in a few photographs count as much as a faint one in all.
    """
    darkness, scores = (detail != _UNSEEN) * detail.astype(np.float32), []
    for scale in _SCALES:
        smooth = cv2.GaussianBlur(darkness, (0, 0), scale)
        xx, yy, xy = (cv2.Sobel(smooth, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
        mean, spread = -(xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
        lesser = np.copysign(np.maximum(np.abs(mean) - spread, 0), mean)
        side = 2 * round(4 * scale) + 1
        relative = lesser / np.sqrt(cv2.blur(mean * mean, (side, side)) + 0.05 / scale**4)
        scores.append(relative * relative * relative)
    return np.stack(scores)


def _outline(is_core: np.ndarray, size: dust.FrameSize) -> DustMap | None:
    """Gives each pixel near a core to the nearest one. The shapes are cones, with no depths."""
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(is_core.astype(np.uint8))
    is_core = is_core & (np.take(statistics[:, cv2.CC_STAT_AREA], patches.astype(int)) <= _MAX_CORE)
    if not is_core.any():
        return None
    distances, nearest = cv2.distanceTransformWithLabels(
        (~is_core).astype(np.uint8), cv2.DIST_L2, 5
    )
    is_near = distances <= _MARGIN
    numbers, specks = np.unique(nearest[is_near], return_inverse=True)
    return DustMap(
        size=size,
        places=np.argwhere(is_near).astype(np.int32),
        specks=specks.astype(np.int32),
        shapes=np.maximum(1 - distances[is_near] / (_MARGIN - 1), 0),
        depths=np.zeros((0, len(numbers)), np.float32),
    )


def _measured(found: DustMap, darkness: np.ndarray) -> Measured:
    return Measured(
        *map(np.array, zip(*(dust.measure(found, own) for own in darkness), strict=True))
    )


def _shapes(outline: DustMap, darkness: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the mean darkness above that of each speck's outer ring, as a share of its peak.

    `weights` has a row for each photograph, and a column for each speck.
    """
    weights = weights.astype(np.float32)[:, outline.specks] * np.isfinite(darkness)
    mean = np.nansum(weights * darkness, 0) / np.maximum(weights.sum(0), 1e-9)
    is_ring = outline.shapes == 0
    ring = outline.sum_by_speck(is_ring * mean) / np.maximum(outline.sum_by_speck(is_ring), 1)
    above = ~is_ring * np.maximum(mean - ring[outline.specks], 0)
    peaks, in_core = np.full((2, len(ring)), 1e-9)
    np.maximum.at(peaks, outline.specks, above)
    np.maximum.at(in_core, outline.specks, above * (outline.shapes == 1))
    # A ripple on or beside the dark fovea is no speck, nor is the hole in a bright reflection.
    stands_alone = (peaks > np.maximum(ring, -2 * ring)) & (in_core > 0.7 * peaks)
    return (above * stands_alone[outline.specks] / peaks[outline.specks]).astype(np.float32)


def _periods(measured: Measured) -> list[np.ndarray]:
    """Groups the photographs' rows by the specks that they show, whenever each was taken."""
    typical = np.median(measured.variances, 0)
    # A depth beside a vessel says little, and is drawn towards that speck's usual one.
    trust = np.minimum(2 * typical / measured.variances, 1)
    values = trust * (measured.depths - np.median(measured.depths, 0)) / np.sqrt(typical)
    values = np.arcsinh(values)  # So that a few dark specks do not hide many faint ones
    count = int(np.clip(len(values) // _EYES_PER_PERIOD, 1, _MAX_PERIODS))
    if count == 1:
        return [np.arange(len(values))]
    from scipy.cluster import hierarchy  # `predict` never gets here, and it is slow to import.

    centred = values - values.mean(0)
    main = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:count].T
    labels = hierarchy.fcluster(hierarchy.ward(main), count, "maxclust")
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _depths(measured: Measured) -> np.ndarray:
    """Returns each speck's depth in a period's photographs, or 0 where they show none."""
    if len(measured.depths) < _MIN_EYES:
        return np.zeros(measured.depths.shape[1])
    typical = np.median(measured.variances, 0)
    weights = 1 / np.maximum(measured.variances, typical)
    usual = np.quantile(measured.depths, 0.5, 0, method="inverted_cdf", weights=weights)
    usual *= usual > _MIN_ERRORS / np.sqrt(weights.sum(0))
    # A speck that came or went within the period is still sure to be there in several eyes.
    lower_bounds = measured.depths - _MIN_ERRORS * np.sqrt(measured.variances)
    is_off_vessels = measured.variances < 9 * typical
    in_several = np.sort(lower_bounds * is_off_vessels, 0)[-_MIN_EYES]
    depths = np.where(in_several > 2 * usual, in_several, usual)
    return depths * (depths >= _MIN_DEPTH)


def _pruned(found: DustMap) -> DustMap | None:
    """Drops the specks that no period shows, and those as wide as the fovea."""
    max_radius = max(_MAX_RADIUS * min(dust.reduced_size(found.size)), 2 * _SCALES[-1] - 1)
    is_small = found.sum_by_speck(found.shapes > 0.5) <= np.pi * max_radius**2
    is_seen = (found.depths.max(0) > 0) & is_small
    if not is_seen.any():
        return None
    is_kept = is_seen[found.specks]
    return found._replace(
        places=found.places[is_kept],
        specks=(is_seen.cumsum(dtype=np.int32) - 1)[found.specks[is_kept]],
        shapes=found.shapes[is_kept],
        depths=np.ascontiguousarray(found.depths[found.depths[:, is_seen].any(1)][:, is_seen]),
    )
