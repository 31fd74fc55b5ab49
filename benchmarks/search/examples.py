"""The photographs of the search, cropped once and mapped by all its processes."""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from drjax.data import lesion_masks
from drjax.data.images import photographs

HOSPITALS = "idrid", "deepdrid"
FURTHER = "further"  # The group of photographs from other cameras
_NUM_PASTED = 600  # For each hospital
# The lowest and highest grade that a publisher's finding allows
_FINDINGS = {"WNL": (0, 0), "healthy": (0, 0), "DR": (1, 4)}


class Examples(NamedTuple):
    table: pd.DataFrame  # `group`, `low` and `high` grade, `partner` (a row), `is_scored`
    pixels: np.ndarray  # uint8 [N, S, S, 3], by row
    masked: np.ndarray  # As `Batch.masked`


def write(folder: Path, size: int, data: Path, lesions: Path, others: list[Path]) -> None:
    table = pd.concat(
        [*(_hospital(data / name) for name in HOSPITALS), *map(_further, others)], ignore_index=True
    )
    # Masks must not teach the very photographs on which IDRiD is scored.
    copies = set(pd.read_csv(lesions / "photographs.csv")["same_as"])
    table["is_scored"] = [path.stem not in copies for path in table["path"]]
    table["partner"] = table.index.to_series().groupby(table["eye"]).transform(np.roll, 1)
    crops = list(photographs.in_parallel(lambda x: _crop(x, size), table["path"]))

    found = lesion_masks.read(lesions, size)
    masked, pasted = found.pixels[~found.is_test], []
    for name in HOSPITALS:
        healthy = [crops[x] for x in table.index[(table["group"] == name) & (table["high"] == 0)]]
        draw = functools.partial(_pasted, healthy, masked)
        for grade, pixels in photographs.in_parallel(draw, range(_NUM_PASTED)):
            row = {"group": f"pasted {name}", "low": grade, "high": grade, "partner": len(crops)}
            pasted.append(row)
            crops.append(pixels)
    folder.mkdir(parents=True)
    np.save(folder / "pixels.npy", np.stack(crops))
    np.save(folder / "masked.npy", masked)
    pd.concat([table, pd.DataFrame(pasted)]).to_csv(folder / "table.csv", index=False)


def read(folder: Path) -> Examples:
    pixels, masked = (np.load(folder / f"{x}.npy", mmap_mode="r") for x in ("pixels", "masked"))
    return Examples(pd.read_csv(folder / "table.csv"), pixels, masked)


def paste(
    eye: np.ndarray, donor: np.ndarray, grade: int, random: np.random.Generator
) -> np.ndarray:
    """A healthy eye with some of a donor's microaneurysms, and for grade 2 other lesions too.

    A lesion is carried as its ratio to the retina around it, so it takes on the eye's colours.
    """
    bits, sick = donor[..., 3], donor[..., :3].astype(np.float32)
    chosen = _some(bits == 1, random.integers(2, 9), random)
    if grade > 1:
        chosen |= _some(bits > 1, random.integers(2, 12), random)
    is_retina = cv2.dilate(np.uint8(bits > 0), np.ones((3, 3), np.uint8)) == 0
    weights = np.float32(is_retina & (sick.max(-1) > 10))[..., None].repeat(3, -1)
    around = cv2.GaussianBlur(sick * weights, None, 6) / (cv2.GaussianBlur(weights, None, 6) + 1e-6)
    grown = cv2.dilate(np.float32(chosen), np.ones((3, 3), np.uint8))
    share = cv2.GaussianBlur(grown, None, 0.7)[..., None]
    ratio = np.clip((sick + 8) / (around + 8), 0.4, 1.8)
    gain = np.rot90(1 + share * (ratio - 1), random.integers(4))
    return np.clip(eye * gain, 0, 255).round().astype(np.uint8)


def _pasted(healthy: list[np.ndarray], masked: np.ndarray, seed: int) -> tuple[int, np.ndarray]:
    grade, random = 1 + seed % 2, np.random.default_rng(seed)
    eye, donor = healthy[random.integers(len(healthy))], masked[random.integers(len(masked))]
    return grade, paste(eye, donor, grade, random)


def _some(mask: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` of a mask's separate spots, each as likely to be drawn as it is large."""
    _, spots = cv2.connectedComponents(mask.astype(np.uint8))
    return np.isin(spots, random.permutation(spots[mask])[:count])


def _hospital(folder: Path) -> pd.DataFrame:
    labels = pd.read_csv(folder / "labels.csv", dtype={"patient": str, "eye": str})
    return pd.DataFrame(
        {
            "path": [folder / x for x in labels["image"]],
            "group": folder.name,
            "low": labels["grade"],
            "high": labels["grade"],
            "eye": (labels["patient"] + labels["eye"]).fillna(labels["image"]),
        }
    )


def _further(folder: Path) -> pd.DataFrame:
    rows = pd.read_csv(folder / "findings.csv")
    rows = rows[rows["findings"].isin(_FINDINGS)]
    low, high = zip(*rows["findings"].map(_FINDINGS), strict=True)
    paths = [folder / x for x in rows["image"]]
    columns = {"path": paths, "low": low, "high": high, "eye": list(map(str, paths))}
    return pd.DataFrame(columns).assign(group=FURTHER)


def _crop(path: Path, size: int) -> np.ndarray:
    status, pixels = photographs.read(path, size)
    assert pixels is not None, f"{path}: {status}"
    return pixels
