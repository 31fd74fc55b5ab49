"""`configs/finetune.py` beside `drjax calibrate`, on one draw of a site's labelled patients."""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import drjax
from benchmarks import calibration
from drjax import main as command_line
from drjax.evaluation import metrics

_CONFIG = Path(__file__).resolve().parents[1] / "configs/finetune.py"


def write_domain(rows: pd.DataFrame, source: Path, folder: Path) -> None:
    for image in rows["image"]:
        (folder / image).parent.mkdir(parents=True, exist_ok=True)
        (folder / image).symlink_to(source.resolve() / image)
    rows.to_csv(folder / "labels.csv", index=False)


def score(model: Path, rows: pd.DataFrame, folder: Path) -> str:
    table = drjax.load(model).predict(folder).dropna(subset="grade")
    truth = rows.set_index("image")["grade"][
        [str(Path(name).relative_to(folder)) for name in table["image"]]
    ]
    found = metrics.score(truth.to_numpy(int), table["grade"].to_numpy(int), None)
    return f"{100 * found['accuracy']:.1f} / {100 * found['qwk']:.1f} on {len(table)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", type=Path, help="a folder with a labels.csv")
    parser.add_argument("--model", default="builtin", help="a run that has not seen the domain")
    parser.add_argument("--labels", type=int, nargs="+", default=[100, 400])
    parser.add_argument("--scored", type=int, default=200, help="photographs of other patients")
    options = parser.parse_args()
    rows = pd.read_csv(options.domain / "labels.csv", dtype=str, keep_default_na=False)
    random = np.random.default_rng(0)
    held, offered = calibration.draw(rows["patient"].to_numpy(), options.scored, random)
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        others = Path(name, "others")
        write_domain(rows.iloc[held], options.domain, others)
        for count in options.labels:
            patients, data = rows["patient"].to_numpy()[offered], Path(f"data{count}/site")
            chosen, _ = calibration.draw(
                patients, min(count, len(offered)), np.random.default_rng(0)
            )
            write_domain(rows.iloc[offered[chosen]], options.domain, data)
            commands: dict[str, list[object]] = {
                "calibrate": [
                    "calibrate",
                    data,
                    f"--labels={data}",
                    f"--model={options.model}",
                    "--out",
                ],
                "finetune": [
                    f"--config={_CONFIG}",
                    f"--config.data.root={data.parent}",
                    f"--config.network.start={options.model}",
                    "--workdir",
                ],
            }
            for method, command in commands.items():
                start, out = time.monotonic(), Path(f"{method}{count}")
                status = command_line.main([*map(str, command), str(out)])
                seconds = time.monotonic() - start
                found = "failed" if status else score(out, rows, others)
                print(
                    f"Result: {method}, {len(chosen)} labels, {seconds:.0f} s: {found}", flush=True
                )


if __name__ == "__main__":
    main()
