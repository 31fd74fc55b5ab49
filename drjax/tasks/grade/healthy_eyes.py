"""What a grader keeps of its sources' healthy eyes: its anchor, and the bank for `unusual`."""

import numpy as np
import pandas as pd

from drjax import errors
from drjax.graders import calibration, model, unusual
from drjax.runtime import console
from drjax.screening import anchoring
from drjax.screening.decision import Decision

_FEWEST, _MOST = 10, 100  # Photographs of a camera, for the bank


def anchor(probabilities: np.ndarray, domains: np.ndarray, decision: Decision) -> float | None:
    """The mean of the sources' levels, from their validation photographs."""
    levels = [anchoring.level(probabilities[domains == x], decision) for x in np.unique(domains)]
    known = [level for level in levels if level is not None]
    return float(np.mean(known)) if known else None


def cameras(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """A sample of each source's sound, healthy photographs. A single source is cut in two."""
    healthy = rows[(rows["grade"] == 0) & (rows["poor"] != 1)]
    groups = [x for _, x in healthy.groupby("domain") if len(x) >= _FEWEST]
    if len(groups) == 1:
        by_patient = groups[0].sort_values("patient", kind="stable")
        groups = [by_patient[: len(by_patient) // 2], by_patient[len(by_patient) // 2 :]]
    errors.require(
        groups and min(map(len, groups)) >= _FEWEST,
        f"the output for unusual retinas needs {_FEWEST} photographs of grade 0 from each of two "
        f"sources, or {2 * _FEWEST} from one; add some",
    )
    return [x.sample(min(len(x), _MOST), random_state=0) for x in groups]


def unusual_check(
    grader: model.Grader, rows: pd.DataFrame, pixels: np.ndarray, share: float
) -> calibration.Check:
    by_camera = []
    for sample in cameras(rows):
        crops = [pixels[row] for row in sample["row"]]
        shown = console.progress(crops, "Healthy patches", len(crops), "photograph")
        by_camera.append(np.concatenate([x.cells for x in grader.measure_by_batch(shown)]))
    return unusual.fit(by_camera, share)
