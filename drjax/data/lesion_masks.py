"""A folder of photographs with masks of their lesions, cropped together.

It holds `images/NAME.jpg`, and anywhere below `masks/`, `NAME_MA.png` and so on for each lesion
that the photograph has. An optional `photographs.csv` gives each `image` a `part`, train or test.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from drjax import errors, records
from drjax.data import splits
from drjax.data.images import crop, duplicates, photographs
from drjax.data.labels import matching, tables

_PARTS = "photographs.csv"
_MIN_COVER = 25  # Of 255. A microaneurysm covers only part of a crop's pixel.


class Masked(NamedTuple):
    lesions: tuple[str, ...]  # Those of which any photograph has a mask
    pixels: np.ndarray  # uint8 [N, S, S, 4]: the crop, and a channel with a bit for each lesion
    fingerprints: np.ndarray
    is_test: np.ndarray


def read(folder: Path, size: int) -> Masked:
    images = _by_stem(folder / "images")
    masks: dict[str, dict[str, Path]] = {stem: {} for stem in images}
    for stem, path in _by_stem(folder / "masks").items():
        name, _, lesion = stem.rpartition("_")
        if lesion == "od":  # IDRiD's masks of the optic disc
            continue
        errors.require(
            name in images and lesion.upper() in records.LESIONS,
            f"{path} is not named for a photograph in {folder / 'images'} and one of "
            f"{', '.join(records.LESIONS)}; name it as in NAME_EX.png",
        )
        masks[name][lesion.upper()] = path
    lesions = tuple(kind for kind in records.LESIONS if any(kind in own for own in masks.values()))
    is_test = _is_test(folder, list(images.values()))

    def cropped(stem: str) -> tuple[np.ndarray, np.ndarray]:
        return _crop(
            images[stem], {lesions.index(kind): p for kind, p in masks[stem].items()}, size
        )

    pixels, fingerprints = zip(*photographs.in_parallel(cropped, images), strict=True)
    return Masked(lesions, np.stack(pixels), np.stack(fingerprints), is_test)


def _by_stem(folder: Path) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() in photographs.SUFFIXES:
            first = paths.setdefault(path.stem.lower(), path)
            errors.require(first == path, f"{first} and {path} have one name; keep one of them")
    errors.require(
        paths, f"there is no picture in {folder}; findings.lesions needs images/ and masks/"
    )
    return paths


def _is_test(folder: Path, images: list[Path]) -> np.ndarray:
    """The table says which are held out, or else a folder named for the test part does."""
    below = [path.relative_to(folder) for path in images]
    path = folder / _PARTS
    if not path.exists():
        return np.array([splits.named(str(path.parent)) == splits.TEST for path in below])
    sheets = tables.read(path, lambda header: {"image", "part"} <= set(header))
    errors.require(sheets, f"{path} has no header row with image and part; name the columns so")
    parts = sheets[0]["part"].map(splits.named)
    tables.refuse_rows(
        ~parts.isin([splits.TRAIN, splits.TEST]), path, "give the part train or test"
    )
    listed = [name.replace("\\", "/") for name in sheets[0]["image"]]
    fits = matching.candidates([path.as_posix() for path in below], listed)
    for image, rows in zip(below, fits, strict=True):
        errors.require(len(rows) == 1, f"{path} has {len(rows)} rows for {image}; give it one")
    return parts.to_numpy()[[rows[0] for rows in fits]] == splits.TEST


def _crop(path: Path, masks: Mapping[int, Path], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the crop with its masks' bits, and its fingerprint."""
    status, pixels = photographs.read(path, size)
    if pixels is None:
        raise errors.DrjaxError(f"{path}: {status}; mend it, or remove it and its masks")
    whole, _ = photographs.original(path)
    left, top, side = crop.place(whole)
    bits = np.zeros((size, size), np.uint8)
    for number, mask_path in masks.items():
        try:
            with Image.open(mask_path) as stored:
                intensities = np.asarray(stored.convert("RGB")).max(-1)
        except OSError as error:
            raise errors.DrjaxError(f"{mask_path} cannot be read; copy it again") from error
        errors.require(
            intensities.shape[::-1] == whole.size,
            f"{mask_path} has another size than {path}; give the mask of the whole photograph",
        )
        mask = Image.fromarray(np.uint8(255) * (intensities > intensities.max() // 2))
        square = mask.crop((round(left), round(top), round(left + side), round(top + side)))
        cover = np.asarray(square.resize((size, size), Image.Resampling.BOX))
        bits |= np.uint8(cover > _MIN_COVER) << number
    sharp = photographs.read(path, max(size, duplicates.MIN_SIDE)).pixels
    assert sharp is not None
    return np.dstack([pixels, bits]), duplicates.fingerprint(sharp)
