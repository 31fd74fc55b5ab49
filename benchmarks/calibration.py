"""What calibration gives on a run's held-out domain, over many draws of the labelled patients."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from drjax import errors
from drjax.calibration import assessment, fitting, regrading, samples
from drjax.evaluation import bootstrap, metrics, truth
from drjax.screening.decision import Decision

_SENSITIVITY = 0.9


def draw(patients: np.ndarray, count: int, random: np.random.Generator) -> list[np.ndarray]:
    """Returns the rows of random whole patients, `count` or more, and the other rows."""
    owner = bootstrap.owners(patients)
    turn = random.permutation(owner.max() + 1)[owner]
    is_drawn = turn <= np.sort(turn)[count - 1]
    return [np.flatnonzero(is_drawn), np.flatnonzero(~is_drawn)]


def read(grades: Path, labels: Path) -> fitting.Sample:
    source = truth.of_flags(labels, "", is_unweighted=False)
    return samples.of_table(regrading.read(grades), grades, source).sample


def scores(sample: fitting.Sample) -> pd.Series:
    sick, refers = sample.is_referable, sample.refers
    plain = metrics.weighted(sample.truth, sample.grades, None, np.ones((1, len(sick))))
    rates = {"sensitivity": refers[sick].mean(), "specificity": 1 - refers[~sick].mean()}
    return 100 * pd.Series({"qwk": plain["qwk"][0], "accuracy": plain["accuracy"][0], **rates})


def trial(sample: fitting.Sample, present: Decision, count: int, seed: int) -> pd.Series | None:
    """Returns the scores of one draw, or None if the command would refuse its labels."""
    labelled, rest = map(sample.take, draw(sample.patients, count, np.random.default_rng(seed)))
    try:
        assessment.require_enough(labelled, _SENSITIVITY)
    except errors.DrjaxError:
        return None
    fit = fitting.fit(labelled, present, _SENSITIVITY)
    after = scores(rest.under(fit))
    change = (after - scores(rest))[["qwk", "accuracy"]]
    fell = pd.Series({"qwk fell by over 2": 100.0 * (change["qwk"] < -2)})
    return pd.concat([change.add_prefix("change of "), after.iloc[2:], fell])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a finished run with one target")
    parser.add_argument("target", type=Path, help="that domain's folder")
    parser.add_argument("--draws", type=int, default=50)
    arguments = parser.parse_args()
    sample = read(arguments.run / "predictions.csv", arguments.target)
    present = Decision.from_json(
        json.loads((arguments.run / "model/model.json").read_text())["decision"]
    )
    print("Before:", scores(sample).round(1).to_dict())
    rows = {}
    for count in 50, 100, 200:
        trials = [trial(sample, present, count, seed) for seed in range(arguments.draws)]
        done = [result for result in trials if result is not None]
        rows[count] = {**pd.DataFrame(done).mean(), "refused": len(trials) - len(done)}
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()
