"""Puts a fit into a grader of drjax's, or beside one that is not."""

import dataclasses
from typing import Any

import numpy as np

from drjax import records
from drjax.calibration import fitting, regrading, samples
from drjax.engines import calibrated
from drjax.graders import model
from drjax.runtime import mesh
from drjax.screening import drift


def into_model(
    grader: model.Grader, fit: fitting.Fit, site: samples.Site, scores: dict[str, Any]
) -> model.Grader:
    """The head is linear, so it takes the fit up. The checks and other outputs do not read it."""
    variables = mesh.get(grader.variables)
    head = variables["params"]["head"]
    variables["params"]["head"] = {
        "kernel": np.float32(
            fit.scale * head["kernel"] + (0 if fit.kernel is None else fit.kernel)
        ),
        "bias": np.float32(fit.scale * head["bias"] + fit.biases),
    }
    origin = {key: x for key, x in grader.origin.items() if key != regrading.ANCHORED}
    origin, sample = origin | _origin(fit, scores), site.sample
    if fit.way in fitting.REFITS:  # The probabilities now assume the site's shares.
        weights = sample.weights / sample.weights.mean()
        counts = np.bincount(sample.truth, weights, records.NUM_GRADES) + 0.5
        origin["prevalence"] = (counts / counts.sum()).tolist()
    assert site.projections is not None
    refers, share_graded = fit.refers(sample), 1 - site.share_ungraded
    referred = share_graded * np.average(refers, weights=sample.weights)
    defective = share_graded * np.average(sample.has_defect & ~refers, weights=sample.weights)
    summary = drift.summarize(site.projections, referred, defective + site.share_ungraded)
    return dataclasses.replace(
        grader, variables=variables, origin=origin, decision=fit.decision, summaries=[summary]
    )


def as_calibration(fit: fitting.Fit, scores: dict[str, Any]) -> calibrated.Calibration:
    return calibrated.Calibration(
        fit.scale, fit.biases.tolist(), fit.decision, _origin(fit, scores)
    )


def _origin(fit: fitting.Fit, scores: dict[str, Any]) -> dict[str, Any]:
    """`scores` are those of `assessment.assess`, or without labels of `assessment.anchor`."""
    if "after" not in scores:
        return {regrading.ANCHORED: {"count": scores["count"], "shift": scores["shift"]}}
    rates = {name: scores["after"][name]["value"] for name in ("sensitivity", "specificity")}
    return {"site": {"way": fit.way, "count": scores["count"], **rates}}
