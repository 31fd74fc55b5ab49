"""Removes a camera's dust from a photograph, given a map of it.

A speck of dust casts the same small shadow on every photograph, and a grader takes that for a
lesion. The map says where specks have been and how dark. How much of each is in the photograph at
hand is fitted anew, so a photograph without them is left exactly as it is.
`calibration.dust_mapping` makes the map.
"""

from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

import cv2
import numpy as np
import safetensors.numpy
from PIL import Image

from drjax.data.images import crop, photographs

TENSORS = "dust"  # How the names of a map's stored arrays begin
SHORT_SIDE = 512  # A larger frame is reduced to this. Every length below is in those pixels.
VISIBLE_DEPTH = 0.02  # A fainter speck is removed too, but is neither counted nor ringed.
DARK_DEPTH = 0.04  # From this, a user is told to clean the camera.
MIN_CROP_SIZE = SHORT_SIDE // 2  # A file that is decoded for a smaller crop loses its specks.
_BACKGROUND_STEP = 6  # The background is the median of 5 by 5 cells of this side.
_UNLIT, _UNLIT_SHARE = 8, 0.15  # What is darker, or under that share of bright retina, is outside.
_RIM = 6  # The edge of the field of view says nothing of dust.
_NOISE_FLOOR = 0.003  # Of the detail, as even a smooth picture is rounded to 8 bits
_TEXTURE = 0.6  # The area of a grain of the retina, relative to that of a speck
_SPREAD = 0.3  # How much a speck's depth varies between photographs, relative to that depth
_MIN_EVIDENCE = 5.0  # The log-likelihood by which dust must beat a clean camera
_ODDS_OF_GONE = 0.05  # That one speck has gone while the others stay

FrameSize = tuple[int, int]  # The width and height of a camera's photographs


class DustMap(NamedTuple):
    """The specks in frames of one size. `places`, `specks` and `shapes` list their pixels.

    A depth is the drop in the logarithm of brightness, so 0.1 is about a tenth darker. Dust comes
    and goes, so the map has the depths of each period in which it stayed the same.
    """

    size: FrameSize
    places: np.ndarray  # int32 [P, 2]: the row and column of each pixel in or near a speck
    specks: np.ndarray  # int32 [P]: the number of its speck
    shapes: np.ndarray  # float32 [P]: its share of that speck's depth, from 0 to 1
    depths: np.ndarray  # float32 [periods, specks]

    def sum_by_speck(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.specks, values, self.depths.shape[1])


Maps = Sequence[DustMap]  # Each is for another frame size.


class Measured(NamedTuple):
    """Each speck's depth as the pixels alone show it, in one photograph or in several."""

    depths: np.ndarray  # [..., specks]
    variances: np.ndarray  # They are large beside a vessel or a lesion.


class Speck(NamedTuple):
    """Its centre and radius are shares of the frame's width."""

    x: float
    y: float
    radius: float
    depth: float


def reduced_size(size: FrameSize) -> FrameSize:
    scale = min(1, SHORT_SIDE / min(size))
    return round(size[0] * scale), round(size[1] * scale)


def detail(picture: Image.Image, size: FrameSize) -> np.ndarray:
    """Returns how much darker each pixel is than its surroundings, or NaN outside the field.

    `size` is that of the frame, which may have been decoded at a fraction of it.
    """
    grey = np.asarray(picture.convert("L"))
    grey = cv2.resize(grey, reduced_size(size), interpolation=cv2.INTER_AREA)
    unlit = max(_UNLIT, _UNLIT_SHARE * float(crop.quantile(grey[::8, ::8].ravel(), 0.9)))
    logs, is_lit = np.log(grey + np.float32(1)), (grey > unlit).astype(np.uint8)
    cells = [-(-side // _BACKGROUND_STEP) for side in grey.shape[::-1]]
    coarse = cv2.resize(logs, cells, interpolation=cv2.INTER_AREA)
    # The black beyond the field would drag the median down, so the retina is extended over it.
    is_whole = cv2.resize(255 * is_lit, cells, interpolation=cv2.INTER_AREA) == 255
    coarse = np.where(is_whole, coarse, cv2.dilate(coarse, np.ones((5, 5), np.uint8)))
    darkness = cv2.resize(cv2.medianBlur(coarse, 5), grey.shape[::-1]) - logs
    darkness[cv2.erode(is_lit, np.ones((2 * _RIM + 1,) * 2, np.uint8)) == 0] = np.nan
    return darkness


def measure(dust: DustMap, darkness: np.ndarray) -> Measured:
    """Regresses the detail at the map's `places` on each speck's shape, with an intercept.

    It is fitted twice. The second time, what the first left unexplained counts less, so that a
    vessel beside a speck does not hide it.
    """
    is_seen = np.isfinite(darkness)
    darkness = np.where(is_seen, darkness, 0)
    weights = is_seen.astype(np.float32)
    for _ in range(2):
        total = dust.sum_by_speck(weights) + 1e-9
        shapes, values = (
            own - (dust.sum_by_speck(weights * own) / total)[dust.specks]
            for own in (dust.shapes, darkness)
        )
        energies = dust.sum_by_speck(weights * shapes**2) + 1e-9
        depths = dust.sum_by_speck(weights * shapes * values) / energies
        squares = (values - depths[dust.specks] * shapes) ** 2
        noise = dust.sum_by_speck(weights * squares) / total + _NOISE_FLOOR**2
        weights = is_seen / (1 + squares / noise[dust.specks]) ** 2
    # The retina's own texture is about as coarse as a speck, so its pixels count as few.
    return Measured(depths, noise * (1 + _TEXTURE * dust.sum_by_speck(dust.shapes)) / energies)


def fit(dust: DustMap, measured: Measured) -> np.ndarray:
    """Returns each speck's depth in one photograph, from none up to that of its likeliest period.

    Where a vessel hides a speck, the period's depth counts. Whatever is darker than that depth, as
    a lesion under the speck is, stays in the picture.
    """
    if_absent = _log_likelihoods(measured, np.zeros(dust.depths.shape[1]))
    gains = _log_likelihoods(measured, dust.depths) - if_absent
    period = gains.sum(1).argmax()
    known, evidence = dust.depths[period], gains[period]
    if evidence.sum() < _MIN_EVIDENCE:
        return np.zeros(len(known))
    spread = (_SPREAD * known) ** 2
    trust = spread / (spread + measured.variances)
    is_there = 1 / (1 + _ODDS_OF_GONE * np.exp(-evidence))
    return is_there * np.clip(known + trust * (measured.depths - known), 0, known)


def depths_in(dust: DustMap, darkness: np.ndarray) -> np.ndarray:
    """Returns the depth of each of the map's specks, from a photograph's `detail`."""
    rows, columns = dust.places.T
    return fit(dust, measure(dust, darkness[rows, columns]))


def shadow(dust: DustMap, depths: np.ndarray) -> np.ndarray:
    """Returns the depth at each pixel of the reduced frame, given that of each speck."""
    image, (rows, columns) = np.zeros(reduced_size(dust.size)[::-1], np.float32), dust.places.T
    image[rows, columns] = depths[dust.specks] * dust.shapes
    return image


def visible(dust: DustMap, depths: np.ndarray) -> list[Speck]:
    weights, (width, _) = dust.shapes**2, reduced_size(dust.size)
    total = dust.sum_by_speck(weights)
    y, x = (dust.sum_by_speck(weights * (at + 0.5)) / total for at in dust.places.T)
    radii = np.sqrt(dust.sum_by_speck(dust.shapes > 0.3) / np.pi)
    specks = np.column_stack([x / width, y / width, radii / width, depths]).round(4)
    return [Speck(*row) for row in specks[depths >= VISIBLE_DEPTH].tolist()]


def brightened(pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Takes a shadow out of uint8 RGB pixels of the same size."""
    places, found = np.flatnonzero(depths), pixels.reshape(-1, 3).copy()
    gains = np.exp(depths.ravel()[places, None])
    found[places] = np.minimum(found[places] * gains + 0.5, 255)
    return found.reshape(pixels.shape)


def of_size(maps: Maps, size: FrameSize | None) -> DustMap | None:
    return next((dust for dust in maps if dust.size == size), None)


def joined(newer: Maps, older: Maps) -> Maps:
    """Returns the newer maps, and the older ones for other frame sizes."""
    return [*newer, *(dust for dust in older if not of_size(newer, dust.size))]


def of_file(maps: Maps, file: IO[bytes], crop_size: int) -> tuple[DustMap | None, int]:
    """Returns the map for this file's frame, and the crop size for which to decode it."""
    dust = of_size(maps, photographs.frame_size(file)) if maps else None
    return dust, max(crop_size, MIN_CROP_SIZE) if dust else crop_size


def square(
    dust: DustMap | None, frame: crop.Frame, is_cropped: bool, size: int
) -> tuple[photographs.Photograph, list[Speck]]:
    """Crops a photograph and removes its dust. It also returns the specks that were visible."""
    status, pixels = photograph = photographs.square(frame, is_cropped, size)
    if not dust or pixels is None:
        return photograph, []
    depths = depths_in(dust, detail(frame.photograph, dust.size))
    whole = shadow(dust, depths)
    if is_cropped:
        cropped = np.asarray(Image.fromarray(whole).resize((size, size)))
    else:
        cropped = frame.square_of(whole, size)
    return photographs.Photograph(status, brightened(pixels, cropped)), visible(dust, depths)


def read(source: photographs.Source, size: int, maps: Maps) -> photographs.Photograph:
    """Does as `photographs.read`, and removes the dust."""
    try:
        with photographs.open_source(source) as file:
            dust, decoded_size = of_file(maps, file, size)
            found = photographs.apply(
                lambda rgb, is_cropped: square(dust, crop.Frame(rgb), is_cropped, size)[0],
                file,
                decoded_size,
            )
    except OSError as error:
        found = photographs.explain(error)
    return photographs.Photograph(found) if isinstance(found, str) else found


def original(source: photographs.Source, maps: Maps) -> tuple[Image.Image, bool]:
    """Does as `photographs.original`, and removes the dust."""
    picture, is_cropped = photographs.original(source)
    if dust := of_size(maps, picture.size):
        depths = depths_in(dust, detail(picture, dust.size))
        whole = cv2.resize(shadow(dust, depths), picture.size)
        picture = Image.fromarray(brightened(np.asarray(picture), whole))
    return picture, is_cropped


def to_tensors(maps: Maps) -> dict[str, np.ndarray]:
    """Returns the arrays under names that may stand among a model's weights."""
    return {
        f"{TENSORS}/{number}/{field}": np.ascontiguousarray(values)
        for number, dust in enumerate(maps)
        for field, values in dust._asdict().items()
    }


def from_tensors(tensors: Mapping[str, np.ndarray]) -> Maps:
    """Passes over any tensors that are not a map's."""
    maps: list[DustMap] = []
    while f"{TENSORS}/{len(maps)}/size" in tensors:
        size, *rest = (tensors[f"{TENSORS}/{len(maps)}/{field}"] for field in DustMap._fields)
        maps.append(DustMap((int(size[0]), int(size[1])), *rest))
    return maps


def to_bytes(maps: Maps) -> bytes:
    """Returns the content of a safetensors file."""
    return safetensors.numpy.save(to_tensors(maps))


def from_bytes(content: bytes) -> Maps:
    return from_tensors(safetensors.numpy.load(content))


def _log_likelihoods(measured: Measured, expected: np.ndarray) -> np.ndarray:
    """Returns one for each speck. The errors have heavy tails, so that no one lesion decides."""
    variances = measured.variances + (_SPREAD * expected) ** 2
    squares = (measured.depths - expected) ** 2 / variances
    return -2.5 * np.log1p(squares / 4) - np.log(variances) / 2
