"""Several graders as one: the mean of their probabilities, and the doubts of each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from drjax import records
from drjax.graders import model
from drjax.graders.decision import Decision


def result(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """From each grader's result for one photograph, as `daily` keeps them."""
    refusals = [x for x in results if x["status"] != records.OK]
    if refusals or len(results) == 1:
        return (refusals or results)[0]
    checks = {}
    for name in {name for x in results for name in x["checks"]}:
        scores = np.array([x["checks"][name] for x in results if name in x["checks"]])
        is_probability = name == model.OEDEMA
        checks[name] = (
            special.logit(special.expit(scores).mean()) if is_probability else max(scores)
        )
    return {
        "status": records.OK,
        "flaw": next((x["flaw"] for x in results if x["flaw"]), ""),
        "checks": checks,
        "probabilities": np.mean([x["probabilities"] for x in results], 0),
    }


def decision(decisions: Sequence[Decision]) -> Decision:
    """Their rule if they share one, and the means of their cuts and referral thresholds."""
    first = decisions[0]
    thresholds = [x.threshold for x in decisions if x.threshold is not None]
    mean = first._replace(
        threshold=float(np.mean(thresholds)) if thresholds else None,
        threshold_decides=all(x.threshold_decides for x in decisions),
    )
    if any(x.rule != first.rule for x in decisions):
        return mean._replace(rule=Decision().rule, cuts=())
    return mean._replace(cuts=np.mean([x.cuts for x in decisions], 0).tolist())
