"""How often the drift line appears for 200 photographs, after calibration on 100 of each domain."""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import calibration
from drjax.calibration import fitting, samples
from drjax.engines import opening
from drjax.engines.calibrated import Calibration
from drjax.evaluation import truth
from drjax.screening import anchoring, drift, intake

_DRAWS = 100


def summary(site: samples.Site, fit: Calibration, rows: np.ndarray) -> drift.Summary:
    refers = site.sample.take(rows).under(fit).refers
    return drift.summarize(np.array(site.projections)[rows], refers.mean())


def measure(
    sites: dict[str, samples.Site], unchanged: Calibration, known: list[drift.Summary]
) -> pd.DataFrame:
    """Returns the percent of draws with a warning, by what the model remembers."""
    random, results = np.random.default_rng(0), []
    for _ in range(_DRAWS):
        fits, summaries, batches = {"its sources": unchanged}, {"its sources": known}, {}
        for name, site in sites.items():
            labelled, rest = calibration.draw(site.sample.patients, 100, random)
            known_labels = site.sample.take(labelled)
            tried = fitting.candidates(known_labels, unchanged.decision)
            fits[name] = fitting.fit(known_labels, tried, 0.9)
            summaries[name] = [summary(site, fits[name], labelled)]
            batches[name] = rest[calibration.draw(site.sample.patients[rest], 200, random)[0]]
        for (a, fit), (b, site) in itertools.product(fits.items(), sites.items()):
            probabilities = site.sample.take(batches[b]).unshifted(fit)
            regraded = (
                anchoring.num_regraded(probabilities, fit.decision) if fit is unchanged else 0
            )
            line = drift.warning(summaries[a], summary(site, fit, batches[b]), regraded)
            results.append((a, b, bool(line)))
    table = pd.DataFrame(results, columns=["calibrated on", "batch", "warned"])
    return 100 * table.groupby(["calibrated on", "batch"])["warned"].mean().unstack()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", nargs="+", type=Path, help="folders with labels")
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    parser.add_argument("--most", type=int, default=400, help="photographs of each domain")
    arguments = parser.parse_args()
    engine, sites = opening.open_model(arguments.model), {}
    for folder in arguments.domains:
        taken = intake.take([folder]).photographs
        patients = np.array([photograph.who.patient for photograph in taken], object)
        count = min(arguments.most, len(taken))
        rows, _ = calibration.draw(patients, count, np.random.default_rng(0))
        chosen = [taken[row] for row in rows]
        labels = truth.of_flags(folder, "", is_unweighted=True)
        sites[folder.name] = samples.of_photographs(chosen, labels, engine, keeps_embeddings=True)
    unchanged = Calibration(engine.metadata.decision)
    print(measure(sites, unchanged, list(engine.metadata.summaries)))


if __name__ == "__main__":
    main()
