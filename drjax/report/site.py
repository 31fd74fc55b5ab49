"""What calibration did at a site, for the terminal and the page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.calibration import assessment, fitting
from drjax.evaluation import comparison, metrics
from drjax.report import page, text

_METHODS = {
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


def of_calibration(name: str, scores: Mapping[str, Any], notes: Sequence[str]) -> tuple[str, str]:
    """Returns the summary and the page, from `assessment.calibrate`."""
    caption = (
        f"Percent, cross-validated by patient, with 95% intervals: {scores['count']} photographs "
        f"of {scores['patients']} patients, {scores['referable']} of them referable."
    )
    if scores["weighted"]:
        caption += " The rates are weighted, and the counts are not."
    cells = {
        column.capitalize(): [text.rate(scores[column][key], sign) for key in assessment.TITLES]
        for column, sign in {"before": "", "after": "", "change": "+"}.items()
    }
    table, findings = pd.DataFrame(cells, list(assessment.TITLES.values())), _findings(scores)
    others = pd.DataFrame(scores["other_sensitivities"], dtype=object).map(metrics.percent)
    html = page.template("site.html").render(
        title=f"calibration for {name}",
        caption=caption,
        scores=table,
        findings=findings,
        notes=notes,
        others=others.set_index("wanted").rename(columns=assessment.TITLES),
    )
    return "\n".join([caption, table.to_string(), *findings, *notes, records.DISCLAIMER]), html


def of_anchoring(moves: Mapping[str, Any]) -> tuple[str, str]:
    """Returns the summary and the page, from `assessment.anchor`."""
    changes = moves["changes"]
    before, after = (", ".join(map(str, np.sum(changes["table"], axis))) for axis in (1, 0))
    facts = [
        f"Anchored on {moves['count']} gradable photographs: the log-odds of any retinopathy "
        f"move by {moves['shift']:+.2f}",
        f"Grades 0 to 4 were given {before} times without anchoring, and are now {after}",
        f"No referral was removed: all {moves['referred']} stay, and {moves['newly_referred']} are "
        "added",
    ]
    html = page.render_adaptation("anchoring", {}, page.Adaptation(changes, facts, {}, {}))
    lines = [*(f"{fact}." for fact in facts), *changes["warnings"], text.UNLABELLED]
    return "\n".join([*lines, records.DISCLAIMER]), html


def _findings(scores: Mapping[str, Any]) -> list[str]:
    wanted, after = scores["wanted_sensitivity"], scores["after"]
    lines = [_METHODS[scores["way"]]]
    if scores["way"] != fitting.UNCHANGED:
        side = comparison.side_of_zero(scores["change"]["qwk"])
        shown = {1: "a gain", -1: "a loss", 0: "no gain"}[side]
        lines.append(f"The interval of the change in QWK shows {shown}.")
    if scores["sets_threshold"]:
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
    within = f"{100 * assessment.STABLE_WITHIN:.0f} points"
    kind = " of cleared photographs" if scores["weighted"] else ""
    if more := scores["more_labels"]:
        lines.append(f"About {more} more labels{kind} would give the sensitivity within {within}.")
    else:
        lines.append(f"These labels are enough to give the sensitivity within about {within}.")
    return [*lines, _SAMPLE]
