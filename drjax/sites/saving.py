"""Puts a fit into a grader of drjax's, or beside one that is not."""

import dataclasses
from typing import Any

import numpy as np

from drjax import records
from drjax.engines import calibrated
from drjax.graders import model
from drjax.runtime import mesh
from drjax.screening import drift
from drjax.sites import fitting, samples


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
    origin = {**grader.origin, **_origin(fit, scores)}
    if fit.way != fitting.UNCHANGED:  # The probabilities now assume the site's shares.
        counts = np.bincount(site.sample.truth, minlength=records.NUM_GRADES) + 0.5
        origin["prevalence"] = (counts / counts.sum()).tolist()
    assert site.sketches is not None and site.is_poor is not None
    refers = fit.refers(site.sample)
    total, retakes = len(refers) + site.num_ungraded, np.sum(site.is_poor & ~refers)
    summary = drift.summarize(
        site.sketches, refers.sum() / total, (retakes + site.num_ungraded) / total
    )
    return dataclasses.replace(
        grader, variables=variables, origin=origin, decision=fit.decision, summaries=[summary]
    )


def as_calibration(fit: fitting.Fit, scores: dict[str, Any]) -> calibrated.Calibration:
    return calibrated.Calibration(
        fit.scale, fit.biases.tolist(), fit.decision, _origin(fit, scores)
    )


def _origin(fit: fitting.Fit, scores: dict[str, Any]) -> dict[str, Any]:
    rates = {name: scores["after"][name]["value"] for name in ("sensitivity", "specificity")}
    return {"site": {"way": fit.way, "count": scores["count"], **rates}}
