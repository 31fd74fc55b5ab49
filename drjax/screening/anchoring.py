"""Anchoring: adaptation to a camera without labels.

A camera makes its healthy eyes look a little more or less sick to a grader. That shows in the
site's healthiest-looking photographs, whatever the share of sick eyes, so the shift is measured on
them and taken away from every photograph that is not referred.
"""

import numpy as np

from drjax import records
from drjax.screening.decision import Decision, expected_grade

MIN_PHOTOGRAPHS = 10  # Of grade 0 or 1
_USUAL_ANCHOR = -1.4  # The highest baseline that is left alone in a grader that records none
# A baseline may lie this far under the anchor and be left alone. Moving such a site towards
# disease only added false alarms, from IDRiD to DeepDRiD.
_SLACK = 1.0
_FLOOR = 1e-6  # Tables round small probabilities to 0.


def baseline(probabilities: np.ndarray, decision: Decision) -> float | None:
    """Returns the median log-odds of any retinopathy in the healthier half of the grades 0 and 1.

    That is the site's baseline. It is None if they are too few.
    """
    mild = probabilities[decision.grades(probabilities) < records.REFERABLE_GRADE]
    if len(mild) < MIN_PHOTOGRAPHS:
        return None
    expected = expected_grade(mild)
    healthier = mild[expected <= np.median(expected)]
    odds = np.maximum(healthier[:, 1:].sum(1), _FLOOR) / np.maximum(healthier[:, 0], _FLOOR)
    return float(np.median(np.log(odds)))


def anchor(probabilities: np.ndarray, decision: Decision) -> Decision | None:
    """Returns the decision for the site of these unshifted probabilities, if they suffice."""
    found = baseline(probabilities, decision)
    if found is None:
        return None
    if decision.anchor is None:
        return decision._replace(shift=min(_USUAL_ANCHOR - found, 0.0))
    wanted = float(np.clip(found, decision.anchor - _SLACK, decision.anchor))
    return decision._replace(shift=wanted - found)


def num_regraded(probabilities: np.ndarray, decision: Decision) -> int:
    """Counts the grades that anchoring would change. The probabilities have any earlier shift."""
    at_site = anchor(probabilities, decision)
    if at_site is None:
        return 0
    regraded = at_site.grades(at_site.anchored(probabilities))
    return int(np.sum(regraded != decision.grades(probabilities)))
