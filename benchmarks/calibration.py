"""What a site's labels give, by their number, over many draws of the labelled patients.

The grader must not have seen the domain. Its dust is mapped on all photographs first, so the
changes are those that labels add. Each draw is scored on the other patients.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from drjax import errors
from drjax.calibration import assessment, dust_survey, fitting, samples
from drjax.engines import opening
from drjax.engines.calibrated import Calibration
from drjax.evaluation import bootstrap, metrics, truth
from drjax.screening import intake, result_cache
from drjax.screening.decision import Decision, risk
from drjax.screening.engine import Engine

_NEAR = 15  # Points of specificity


def draw(
    patients: np.ndarray, count: int, random: np.random.Generator, of_patients: bool = False
) -> list[np.ndarray]:
    """Returns the rows of random whole patients, with `count` labels or more, and the others."""
    owner = bootstrap.owners(patients)
    turn = random.permutation(owner.max() + 1)[owner]
    is_drawn = turn < count if of_patients else turn <= np.sort(turn)[count - 1]
    return [np.flatnonzero(is_drawn), np.flatnonzero(~is_drawn)]


def read(engine: Engine, folder: Path, removes_dust: bool = True) -> samples.Site:
    """Returns the domain with the grades that the grader gives before it has any label."""
    photographs = intake.take([folder]).photographs
    maps = dust_survey.maps(dust_survey.evidence(photographs)) if removes_dust else ()
    labels = truth.of_flags(folder, "", is_unweighted=True)
    with result_cache.opened() as known:
        site = samples.of_photographs(photographs, labels, engine, maps, known, True)
    return site._replace(sample=site.sample.under(Calibration(engine.metadata.decision)))


def by_visit(sample: fitting.Sample, values: np.ndarray) -> np.ndarray:
    keys = [bootstrap.owners(sample.patients), sample.visits]
    return pd.Series(values).groupby(keys).max().to_numpy()


def scores(sample: fitting.Sample) -> pd.Series:
    """The rates are of visits, and one that is not referred counts as cleared."""
    sick, refers = by_visit(sample, sample.is_referable), by_visit(sample, sample.refers)
    plain = metrics.weighted(sample.truth, sample.grades, None, sample.weights[None])
    rates = {"sensitivity": refers[sick].mean(), "specificity": 1 - refers[~sick].mean()}
    return 100 * pd.Series({"accuracy": plain["accuracy"][0], "qwk": plain["qwk"][0], **rates})


def best_specificity(sample: fitting.Sample, fit: Calibration, sensitivity: float) -> float:
    """Returns what the best threshold on the risks would give, knowing all labels."""
    risks, sick = (
        by_visit(sample, risk(sample.unshifted(fit))),
        by_visit(sample, sample.is_referable),
    )
    return 100 * float(np.mean(risks[~sick] < np.quantile(risks[sick], 1 - sensitivity)))


def trial(
    labelled: fitting.Sample, rest: fitting.Sample, present: Decision, sensitivity: float
) -> pd.Series | None:
    """Returns the scores of one draw, or None if the command would refuse its labels."""
    try:
        assessment.require_enough(labelled, sensitivity)
    except errors.DrjaxError:
        return None
    fit = fitting.fit(labelled, fitting.candidates(labelled, present), sensitivity)
    found = scores(rest.under(fit))
    found.iloc[:2] -= scores(rest).iloc[:2]
    for name, ranking in ("the grader's", Calibration(present)), ("its own", fit):
        best = best_specificity(rest, ranking, sensitivity)
        found[f"near {name} best"] = 100.0 * (found["specificity"] > best - _NEAR)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", type=Path, help="a folder with labels")
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    parser.add_argument("--labels", type=int, nargs="+", default=[50, 100, 200, 400])
    parser.add_argument("--patients", action="store_true", help="the numbers count patients")
    parser.add_argument("--sensitivity", type=float, default=0.9)
    parser.add_argument("--draws", type=int, default=50)
    options = parser.parse_args()
    engine = opening.open_model(options.model)
    sample, present = read(engine, options.domain).sample, engine.metadata.decision
    print(f"{len(sample.truth)} photographs, without labels:", scores(sample).round(1).to_dict())
    print(
        "Accuracy and QWK are changes. In brackets is the value that a tenth of draws fall below."
    )
    rows = {}
    for count in options.labels:
        randoms = map(np.random.default_rng, range(options.draws))
        parts = (draw(sample.patients, count, random, options.patients) for random in randoms)
        trials = [
            trial(sample.take(a), sample.take(b), present, options.sensitivity) for a, b in parts
        ]
        done = pd.DataFrame([result for result in trials if result is not None])
        cells = done.mean().map("{:.1f}".format)
        cells.iloc[:4] += done.iloc[:, :4].quantile(0.1).map(" ({:.1f})".format)
        rows[count] = {**cells, "refused": len(trials) - len(done)}
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
