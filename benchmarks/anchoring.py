"""What anchoring gives at a hospital, for several mixes of grades and numbers of photographs.

A site is a random part of the domain, without its dust, with the wanted share of healthy eyes. It
is anchored on its first so many, without their labels, and all of it is scored.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import calibration
from drjax.calibration import fitting
from drjax.engines import opening
from drjax.screening.decision import Decision

_HEALTHY_SHARES = {"as they are": None, "74% healthy": 0.74, "15% healthy": 0.15}
_COUNTS = {"30": 30, "100": 100, "all": None}


def site(truth: np.ndarray, healthy_share: float | None, random: np.random.Generator) -> np.ndarray:
    """Returns the rows of the largest site with that share, in random order."""
    healthy, sick = (
        random.permutation(np.flatnonzero(is_own)) for is_own in (truth == 0, truth > 0)
    )
    if healthy_share:
        size = min(len(healthy) / healthy_share, len(sick) / (1 - healthy_share))
        healthy = healthy[: round(size * healthy_share)]
        sick = sick[: round(size * (1 - healthy_share))]
    return random.permutation(np.concatenate([healthy, sick]))


def trial(whole: fitting.Sample, present: Decision, count: int | None) -> dict[str, float]:
    fit = fitting.anchored(whole.take(np.arange(len(whole.truth))[:count]), present)
    anchored = whole.under(fit) if fit else whole
    before, after = calibration.scores(whole), calibration.scores(anchored)
    return {
        **before[["accuracy", "qwk"]].add_suffix(" before"),
        **after[["accuracy", "qwk"]],
        "qwk fell by over 1": 100.0 * (after["qwk"] < before["qwk"] - 1),
        "refused": 100.0 * (fit is None),
        "referrals lost": np.sum(
            whole.refers & (~anchored.refers | (anchored.grades < whole.grades))
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", type=Path, help="a folder with labels")
    parser.add_argument("--model", help="a run's folder; by default the built-in grader")
    parser.add_argument("--draws", type=int, default=50)
    options = parser.parse_args()
    engine = opening.open_model(options.model)
    sample, present = calibration.read(engine, options.domain).sample, engine.metadata.decision
    rows = {}
    for mix, share in _HEALTHY_SHARES.items():
        randoms = map(np.random.default_rng, range(options.draws))
        sites = [sample.take(site(sample.truth, share, random)) for random in randoms]
        for name, count in _COUNTS.items():
            rows[mix, name] = pd.DataFrame([trial(one, present, count) for one in sites]).mean()
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()
