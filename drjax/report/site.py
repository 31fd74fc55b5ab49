"""What calibration did at a site, for the terminal and the page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.calibration import assessment, fitting
from drjax.evaluation import metrics
from drjax.report import page, verdict

_WAYS = {
    fitting.UNCHANGED: "No change to the grades did clearly better, so they stay as they were.",
    fitting.ANCHOR: "Anchoring did best: the camera's shift of healthy eyes is taken away.",
    fitting.PROBABILITIES: "The probabilities were refitted, and the grade is their median.",
    fitting.CUTS: "The probabilities and the cut points between the grades were refitted.",
    fitting.HEAD: "The head was adjusted from its present weights.",
}
_SAMPLE = (
    "The labels should be drawn at random, or at random within each outcome. In a sample chosen "
    "for its disease, the sensitivity holds only if its referable eyes are no worse than usual; "
    "the grades and probabilities come out too high for other patients, and the referral rate too."
)


def summary(scores: Mapping[str, Any], fit: fitting.Fit, notes: Sequence[str]) -> str:
    table = _table(scores).to_string()
    return "\n".join([_caption(scores), table, *_findings(scores, fit), *notes, records.DISCLAIMER])


def html(name: str, scores: Mapping[str, Any], fit: fitting.Fit, notes: Sequence[str]) -> str:
    return page.template("site.html").render(
        title=f"calibration for {name}",
        caption=_caption(scores),
        table=_table(scores),
        findings=_findings(scores, fit),
        notes=notes,
        others=scores["other_sensitivities"],
    )


def of_anchoring(moves: Mapping[str, Any]) -> tuple[str, str]:
    """The summary and the page, from `assessment.anchor`."""
    changes = moves["changes"]
    before, after = (", ".join(map(str, np.sum(changes["table"], axis))) for axis in (1, 0))
    facts = [
        f"Anchored on {moves['count']} sound photographs: the log-odds of any retinopathy move by "
        f"{moves['shift']:+.2f}",
        f"Grades 0 to 4 were given {before} times without anchoring, and are now {after}",
        f"No referral was removed: all {moves['referred']} stay, and {moves['newly_referred']} are "
        "added",
    ]
    html = page.render_adaptation("anchoring", {}, page.Adaptation(changes, facts, {}, {}))
    lines = [*(f"{fact}." for fact in facts), *changes["warnings"], verdict.UNLABELLED]
    return "\n".join([*lines, records.DISCLAIMER]), html


def _caption(scores: Mapping[str, Any]) -> str:
    return (
        f"Percent, cross-validated by patient, with 95% intervals: {scores['count']} photographs "
        f"of {scores['patients']} patients, {scores['referable']} of them referable."
        + (" The rates are weighted, and the counts are not." if scores["weighted"] else "")
    )


def _table(scores: Mapping[str, Any]) -> pd.DataFrame:
    def cell(ends: Mapping[str, float | None], sign: str) -> str:
        numbers = ends["value"], ends["low"], ends["high"]
        value, low, high = ("n/a" if x is None else f"{100 * x:{sign}.1f}" for x in numbers)
        interval = "" if low == "n/a" else f" ({low} to {high})"
        return value + interval + (f", {ends['hits']} of {ends['total']}" if "hits" in ends else "")

    signs = {"before": "", "after": "", "change": "+"}
    cells = {
        column.capitalize(): [cell(scores[column][key], sign) for key in assessment.TITLES]
        for column, sign in signs.items()
    }
    return pd.DataFrame(cells, list(assessment.TITLES.values()))


def _findings(scores: Mapping[str, Any], fit: fitting.Fit) -> list[str]:
    wanted, after = scores["wanted_sensitivity"], scores["after"]
    lines = [_WAYS[fit.way]]
    if fit.way != fitting.UNCHANGED:
        low, high = (scores["change"]["qwk"][end] or 0 for end in ("low", "high"))
        verdict = "shows a gain" if low > 0 else "shows a loss" if high < 0 else "shows no gain"
        lines.append(f"The interval of the change in QWK {verdict}.")
    if fit.sets_threshold:
        lines.append(
            f"The referral threshold was set for a sensitivity of {wanted:.0%}. A grade of 2 or "
            "more is always referred, so it may be higher."
        )
    else:
        lines.append(f"Referral already has a sensitivity near {wanted:.0%}, and stays as it was.")
    needless = 1 - (after["specificity"]["value"] or 0)
    lines.append(
        f"At a specificity of {metrics.percent(1 - needless)}, {1000 * needless:.0f} of every "
        "1,000 photographs without referable retinopathy are referred."
    )
    within = f"{100 * assessment.SETTLED_WITHIN:.0f} points"
    if scores["more_labels"]:
        more = scores["more_labels"]
        kind = " of cleared photographs" if scores["weighted"] else ""
        lines.append(
            f"About {more} more labels{kind} would settle the sensitivity to within {within}."
        )
    else:
        lines.append(f"These labels are enough to settle the sensitivity to about {within}.")
    return [*lines, _SAMPLE]
