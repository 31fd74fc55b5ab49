"""Whether removing dust is safe and cheap: on drawn dust, on lesions under it, and by the clock."""

import argparse
import functools
import io
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import calibration, round_trip
from drjax import records
from drjax.calibration import dust_survey, samples
from drjax.engines import opening
from drjax.evaluation import metrics
from drjax.screening import core, dust, intake
from drjax.screening.engine import Engine

_NUM_TIMED = 30


@functools.cache
def shadow(size: tuple[int, int], count: int) -> np.ndarray:
    """Returns the depths of round specks within the field, 1.5 to 3 pixels wide at 512."""
    random, (width, height) = np.random.default_rng(1), size
    rows, columns = np.indices((height, width))
    depths = np.zeros((height, width))
    for distance, turn, sigma, depth in random.random((count, 4)):
        radius, angle = 0.4 * height * np.sqrt(distance), 2 * np.pi * turn
        x, y = width / 2 + radius * np.cos(angle), height / 2 + radius * np.sin(angle)
        squares = ((columns - x) ** 2 + (rows - y) ** 2) / (1.5 * (1 + sigma) * height / 512) ** 2
        depths += (0.08 + 0.17 * depth) * np.exp(-squares / 2)
    return depths


def photographed(picture: Image.Image, num_specks: int) -> intake.Photograph:
    """Returns the picture as a JPEG file from a camera with so many specks."""
    pixels = (
        np.asarray(picture.convert("RGB")) * np.exp(-shadow(picture.size, num_specks))[..., None]
    )
    Image.fromarray(pixels.round().astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=95)
    return intake.Photograph("", file.getvalue)


def drawn(engine: Engine, folder: Path, count: int) -> pd.DataFrame:
    labels = pd.read_csv(folder / "labels.csv", dtype=str, keep_default_na=False)
    rows, _ = calibration.draw(labels["patient"].to_numpy(), count, np.random.default_rng(0))
    truth = labels["grade"].to_numpy(int)[rows]
    clean, dusty = (
        [photographed(Image.open(folder / image), num_specks) for image in labels["image"][rows]]
        for num_specks in (0, 14)
    )
    of_clean, of_dusty = (dust_survey.maps(dust_survey.evidence(own)) for own in (clean, dusty))
    print("Specks found:", [[own.depths.shape[1] for own in maps] for maps in (of_clean, of_dusty)])
    conditions = {
        "clean": (clean, ()),
        "dusty": (dusty, ()),
        "dusty, with its map": (dusty, of_dusty),
        "clean, with the dusty map": (clean, of_dusty),
    }
    if of_clean:
        conditions["clean, with its map"] = clean, of_clean
    scores = {}
    for name, (photographs, maps) in conditions.items():
        screened = samples.rescreened(engine, photographs, maps)
        grades = np.array([-1 if result.grade is None else result.grade for result in screened])
        is_clear = np.array([result.outcome == records.CLEAR for result in screened])
        found = metrics.score(truth[grades >= 0], grades[grades >= 0], None)
        scores[name] = {
            **{key: 100 * found[key] for key in ("accuracy", "qwk")},
            "healthy, given 0": np.sum((truth == 0) & (grades == 0)),
            "referable, cleared": np.sum((truth > 1) & is_clear),
            "graded": found["count"],
        }
    return pd.DataFrame(scores).T.round(1)


def lesions(folder: Path) -> pd.DataFrame:
    """Returns the share of their contrast that lesions keep, where a drawn speck lies on them."""
    paths, num_specks, rows = sorted((folder / "images").iterdir()), 100, []
    clean, dusty = (
        [photographed(Image.open(path), count) for path in paths] for count in (0, num_specks)
    )
    maps = dust_survey.maps(dust_survey.evidence(dusty))
    for path, plain, dusted in zip(paths, clean, dusty, strict=True):
        versions = {
            "before": dust.original(plain.source, ())[0],
            "dust removed": dust.original(dusted.source, maps)[0],
            "camera cleaned": dust.original(plain.source, maps)[0],
        }
        arrays = {name: np.asarray(picture) for name, picture in versions.items()}
        depths = shadow(versions["before"].size, num_specks)
        arrays["under"] = np.dstack([depths > 0.04] * 3).astype(float)
        files = folder.glob(f"masks/{path.stem}_*.png")
        masks = {file.stem[-2:]: np.asarray(Image.open(file)) > 0 for file in files}
        for kind, mask in masks.items():
            found = round_trip.contrasts(arrays, mask, np.any(list(masks.values()), 0))
            rows += [{"lesion": kind, **row} for row in found]
    table = pd.DataFrame(rows).query("under > 0.5 and abs(before) >= 3")
    shares = table[["dust removed", "camera cleaned"]].div(table["before"], axis=0)
    by_kind = shares.groupby(table["lesion"])
    worst = by_kind.quantile(0.1).add_suffix(", worst tenth")
    return pd.concat([by_kind.size(), 100 * by_kind.mean(), 100 * worst], axis=1).round()


def timed(engine: Engine, folder: Path) -> pd.DataFrame:
    """Returns the milliseconds for a photograph on one core, with and without its map in turn."""
    paths, rows = sorted((folder / "images").iterdir())[:_NUM_TIMED], {}
    engine.prepare()
    for size in Image.open(paths[0]).size, (4288, 2848):
        files = [photographed(Image.open(path).resize(size), 14) for path in paths]
        maps = dust_survey.maps(dust_survey.evidence(files))
        assert maps
        models, seconds = {"without": engine.metadata, "with": engine.metadata.with_dust(maps)}, []
        for file in files * 2:
            for metadata in models.values():
                start = time.perf_counter()
                list(engine.answer(filter(None, [core.examine(file.source, metadata)[1]])))
                seconds.append(time.perf_counter() - start)
        medians = 1000 * np.median(np.reshape(seconds, (-1, 2)), 0)
        rows[f"{size[0]} by {size[1]}"] = dict(zip(models, medians, strict=True))
    return pd.DataFrame(rows).T.round(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drawn", type=Path, help="a labelled domain without dust")
    parser.add_argument("--lesions", type=Path, help="IDRiD's photographs with masks")
    parser.add_argument("--timed", type=Path, help="a domain with a folder images/")
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    parser.add_argument("--count", type=int, default=400, help="photographs to draw dust on")
    options = parser.parse_args()
    engine = opening.open_model(options.model)
    if options.drawn:
        print(drawn(engine, options.drawn, options.count).to_string())
    if options.lesions:
        print(lesions(options.lesions).to_string())
    if options.timed:
        print(timed(engine, options.timed).to_string())


if __name__ == "__main__":
    main()
