"""The time of each command that users call, on a small input and on one ten times as large.

    python -m benchmarks.commands DATA [--only ROW ...]

DATA holds the domains rahim, idrid and deepdrid. Each figure is that of a whole process with the
built-in grader. No photograph or result is cached. The large input pays for any compiling.
"""

import argparse
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pydicom
from PIL import Image

from benchmarks import grading
from benchmarks.service import sending, served
from drjax import records

_FACTOR, _TWELVE_MEGAPIXELS = 10, (4288, 2848)
_ADAPTERS = "dust", "anchor", "prevalence", "mirror", "gues", "tent", "sar", "shot_im"


class Row(NamedTuple):
    small: int
    unit: str
    seconds: Callable[[Path, Path, int], float]  # From DATA, an empty folder and the count


def domain(source: Path, folder: Path, count: int) -> Path:
    """Returns a new domain with the first photographs of another, and their labels."""
    labels = pd.read_csv(source / "labels.csv").head(count)
    (folder / "images").mkdir(parents=True)
    for image in labels["image"]:
        shutil.copy(source / image, folder / image)
    labels.to_csv(folder / "labels.csv", index=False)
    return folder


def predict(is_dicom: bool, data: Path, folder: Path, count: int) -> float:
    (photographs := folder / "photographs").mkdir()
    for path in sorted(data.glob("idrid/images/*.jpg"))[:count]:
        large = Image.open(path).resize(_TWELVE_MEGAPIXELS)
        if is_dicom:
            file = pydicom.Dataset()
            file.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
            file.PatientID, file.ImageLaterality = path.stem, "L"
            file.set_pixel_data(np.asarray(large), "RGB", 8)
            file.save_as(photographs / f"{path.stem}.dcm", enforce_file_format=True)
        else:
            large.save(photographs / path.name, quality=92)
    return grading.drjax("predict", photographs, "--out", folder / "out.csv", "--report").seconds


def from_python(method: str, data: Path, folder: Path, count: int) -> float:
    photographs = domain(data / "rahim", folder / "site", count) / "images"
    code = f"import sys, drjax; drjax.load().{method}(sys.argv[1])"
    return grading.cost("-c", code, photographs).seconds


def evaluate(data: Path, folder: Path, count: int) -> float:
    random, numbers = np.random.default_rng(0), np.arange(count)
    labels = pd.DataFrame({"image": [f"{number}.jpg" for number in numbers]})
    labels["grade"] = random.choice(records.NUM_GRADES, count, p=[0.7, 0.1, 0.12, 0.05, 0.03])
    labels["patient"], labels["eye"] = numbers // 2 + 1, np.where(numbers % 2, "left", "right")
    labels.to_csv(folder / "labels.csv", index=False)
    odds = np.exp(random.normal(size=(count, 5)) + 2 * np.eye(5)[labels["grade"]])
    grades = labels.assign(grade=odds.argmax(1))
    grades[records.PROBABILITY_COLUMNS] = odds / odds.sum(1, keepdims=True)
    grades.to_csv(folder / "grades.csv", index=False)
    flags = "--labels", folder / "labels.csv", "--out", folder / "scores"
    return grading.drjax("evaluate", folder / "grades.csv", *flags).seconds


def calibrate(data: Path, folder: Path, count: int) -> float:
    site = domain(data / "rahim", folder / "site", count)
    flags = "--labels", site / "labels.csv", "--out", folder / "model"
    return grading.drjax("calibrate", site / "images", *flags).seconds


def prepare(data: Path, folder: Path, count: int) -> float:
    site = domain(data / "deepdrid", folder / "site", count)
    return grading.drjax("prepare", site, "--out", folder / "report").seconds


def plan(data: Path, folder: Path, count: int) -> float:
    """Plans the paper's ten methods at its size, for one target and so many seeds."""
    for name in "rahim", "idrid", "deepdrid":
        domain(data / name, folder / "data" / name, 150)
    values = {"data.root": folder / "data", "data.target": "idrid"}
    values["seeds"] = ",".join(map(str, range(count)))
    return _config("sweep", folder, values, "--plan")


def tables(data: Path, folder: Path, count: int) -> float:
    """Makes a finished sweep's tables again, with so many rows of another code base's grades."""
    for name in "rahim", "idrid":
        domain(data / name, folder / "data" / name, 500)
    values = {"data.root": folder / "data", "data.target": "idrid", "methods": "erm"}
    values |= {"run.network.backbone": "random:tiny", "run.network.image_size": 32}
    values |= {"run.train.num_steps": 2, "run.report.photographs_per_domain": 0}
    _config("sweep.py:cpu", folder, values)
    images, random = (
        pd.read_csv(folder / "data/idrid/labels.csv")["image"],
        np.random.default_rng(0),
    )
    for number in range(count):
        theirs = pd.DataFrame(random.dirichlet(np.ones(5), len(images)), images)
        theirs.columns = records.PROBABILITY_COLUMNS
        theirs.assign(grade=theirs.to_numpy().argmax(1)).to_csv(folder / f"{number}.csv")
    values["predictions"] = ",".join(f"Row {n}={folder}/{n}.csv" for n in range(count))
    return _config("sweep.py:cpu", folder, values)


def adapt(adapter: str, data: Path, folder: Path, count: int) -> float:
    """The grader is a tiny ResNet at 224 px, so that the time is the adapter's."""
    values = {"data.root": domain(data / "rahim", folder / "site", count), "adapter": adapter}
    return _config("gues.py:cpu", folder, values | {"model": _tiny_grader(data)})


def service(call: str, data: Path, folder: Path, count: int) -> float:
    """Uploads to visits of two photographs, or to one visit; or exports or erases afterwards."""
    photographs = sending.Photographs(data / "deepdrid")
    with served.Server(folder / "clinic", served.STAND_IN) as server, server.client() as client:
        started = time.monotonic()
        for number in range(count):
            patient = 0 if call == "one visit" else number // 2
            photographs.send(client, number, patient=patient).raise_for_status()
        if call in ("upload", "one visit"):
            return time.monotonic() - started
        for visit in client.get("/api/queue?limit=1000").json():
            reading = {"version": visit["version"], "left": {"grade": 2}, "right": {"grade": 2}}
            client.post(f"/api/visits/{visit['id']}/readings", json=reading)
        started = time.monotonic()
        reply = client.get("/api/labels") if call == "export" else client.delete("/api/patients/P1")
        reply.raise_for_status()
        return time.monotonic() - started


ROWS = {
    "jpeg": Row(6, "files of 12 megapixels", functools.partial(predict, False)),
    "dicom": Row(6, "files of 12 megapixels", functools.partial(predict, True)),
    "embed": Row(10, "photographs", functools.partial(from_python, "embed")),
    "explain": Row(4, "photographs", functools.partial(from_python, "explain")),
    "evaluate": Row(10_000, "rows", evaluate),
    "calibrate": Row(58, "labels", calibrate),
    "prepare": Row(190, "photographs", prepare),
    "plan": Row(1, "seeds", plan),
    "tables": Row(2, "rows", tables),
    **{name: Row(32, "photographs", functools.partial(adapt, name)) for name in _ADAPTERS},
    **{
        name: Row(45, "photographs", functools.partial(service, name))
        for name in ("upload", "one visit", "export", "erasure")
    },
}


def _config(name: str, folder: Path, values: dict[str, object], *flags: str) -> float:
    settings = [f"--config.{key}={value}" for key, value in values.items()]
    return grading.drjax(f"--config={name}", f"--workdir={folder}/run", *settings, *flags).seconds


@functools.cache
def _tiny_grader(data: Path) -> Path:
    folder = Path(os.environ["DRJAX_CACHE"]).with_name("grader")
    values: dict[str, object] = {
        "data.root": domain(data / "deepdrid", folder / "data/deepdrid", 300).parent
    }
    values |= {"network.backbone": "random:tiny", "network.frozen_stages": 0, "train.num_steps": 2}
    _config("erm.py:cpu", folder, values | {"report.photographs_per_domain": 0})
    return folder / "run"


def _forget_photographs(cache: Path) -> None:
    for path in *cache.glob("photographs-*"), *cache.glob("flaws"):
        shutil.rmtree(path)
    for path in cache.glob("*.sqlite"):
        path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    options = parser.parse_args()
    data = options.data.resolve()
    with tempfile.TemporaryDirectory() as top:
        cache = Path(top, "cache")
        os.environ.update(DRJAX_CACHE=str(cache), JAX_PLATFORMS="cpu")

        def timed(row: Row, count: int) -> float:
            _forget_photographs(cache)
            with tempfile.TemporaryDirectory(dir=top) as folder:
                return row.seconds(data, Path(folder), count)

        print("row,unit,small,seconds for the small,large,seconds for the large,ratio")
        if options.only == list(ROWS):
            print(f"first use,photographs,1,{timed(ROWS['embed'], 1):.1f},,,", flush=True)
        for name in options.only:
            row = ROWS[name]
            large = timed(row, _FACTOR * row.small)  # It goes first, and so pays for any compiling.
            small = timed(row, row.small)
            cells = name, row.unit, row.small, f"{small:.2f}", _FACTOR * row.small, f"{large:.2f}"
            print(*cells, f"{large / small:.1f}", sep=",", flush=True)


if __name__ == "__main__":
    main()
