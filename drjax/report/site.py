"""What calibration did at a site, for the terminal and the page."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drjax import records
from drjax.calibration import assessment, fitting
from drjax.evaluation import comparison, metrics
from drjax.report import page, text

_METHODS = {
    fitting.UNCHANGED: "No change raised both accuracy and QWK, so the grades are not refitted.",
    fitting.PROBABILITIES: "The probabilities were refitted, and the grade is their median.",
    fitting.HEAD: "The last layer was adjusted from its present weights.",
    fitting.POOLING: "The attention pooling and the last layer were retrained.",
}
_SAMPLE = (
    "The labels should be drawn at random, or at random within each outcome. In a sample chosen "
    "for its disease, the sensitivity holds only if its referable eyes are no worse than usual; "
    "the grades and probabilities come out too high for other patients, and the referral rate too."
)


class Dust(NamedTuple):
    """A table of probabilities has neither."""

    finding: str = ""
    figures: Sequence[page.Shown] = ()


def of_calibration(
    name: str, scores: Mapping[str, Any], notes: Sequence[str], dust: Dust
) -> tuple[str, str]:
    """Returns the summary and the page, from `assessment.calibrate`."""
    caption = (
        f"Percent, cross-validated by patient, with 95% intervals: {scores['count']} photographs "
        f"of {scores['patients']} patients, {scores['referable']} of them referable."
    )
    if scores["weighted"]:
        caption += " The rates are weighted, and the counts are not."
    titles = {key: title for key, title in assessment.TITLES.items() if key in scores["after"]}
    cells = {
        column.capitalize(): [text.rate(scores[column][key], sign) for key in titles]
        for column, sign in {"before": "", "after": "", "change": "+"}.items()
    }
    table, findings = pd.DataFrame(cells, list(titles.values())), _findings(scores)
    if dust.finding:
        findings.insert(0, f"{dust.finding}.")
    others = pd.DataFrame(scores["other_sensitivities"], dtype=object).map(metrics.percent)
    html = page.template("site.html").render(
        title=f"calibration for {name}",
        caption=caption,
        scores=table,
        findings=findings,
        notes=notes,
        unit=scores["unit"],
        figures=dust.figures,
        others=others.set_index("wanted").rename(columns=assessment.TITLES),
    )
    return "\n".join([caption, table.to_string(), *findings, *notes, records.DISCLAIMER]), html


def of_anchoring(moves: Mapping[str, Any], dust: Dust) -> tuple[str, str]:
    """Returns the summary and the page, from `assessment.anchor`."""
    changes = moves["changes"]
    before, after = (", ".join(map(str, np.sum(changes["table"], axis))) for axis in (1, 0))
    facts = [dust.finding] if dust.finding else []
    if moves["way"] == fitting.ANCHOR:
        facts.append(
            f"Anchored on {moves['count']} gradable photographs: the log-odds of any retinopathy "
            f"move by {moves['shift']:+.2f}"
        )
    else:
        facts.append("Too few gradable photographs look healthy, so the model is not anchored")
    facts.append(f"Grades 0 to 4 were given {before} times before, and are now {after}")
    referred, added, removed = (
        moves[name] for name in ("referred", "newly_referred", "no_longer_referred")
    )
    if removed:
        facts.append(f"Of {referred} referrals, {removed} are removed, and {added} are added")
    else:
        facts.append(f"No referral was removed: all {referred} stay, and {added} are added")
    html = page.render_adaptation(
        "calibration", {}, page.Adaptation(changes, facts, dust.figures, {})
    )
    lines = [*(f"{fact}." for fact in facts), *changes["warnings"], text.UNLABELLED]
    return "\n".join([*lines, records.DISCLAIMER]), html


def _findings(scores: Mapping[str, Any]) -> list[str]:
    wanted, after = scores["wanted_sensitivity"], scores["after"]
    lines = [_METHODS[scores["way"]]]
    if scores["way"] != fitting.UNCHANGED:
        side = comparison.side_of_zero(scores["change"]["qwk"])
        shown = {1: "a gain", -1: "a loss", 0: "no gain"}[side]
        lines.append(f"The interval of the change in QWK shows {shown}.")
    unit = scores["unit"]
    lines.append(
        f"The referral threshold was set to find {wanted:.0%} of the referable {unit}. A grade of "
        "2 or more is always referred, so the sensitivity may be higher."
    )
    needless = 1 - (after.get("visit_specificity", after["specificity"])["value"] or 0)
    lines.append(
        f"At a specificity of {metrics.percent(1 - needless)}, {1000 * needless:.0f} of every "
        f"1,000 {unit} without referable retinopathy are referred."
    )
    within = f"{100 * assessment.STABLE_WITHIN:.0f} points"
    kind = f"cleared {unit}" if scores["weighted"] else unit
    if more := scores["more_labels"]:
        lines.append(
            f"Labels for about {more} more {kind} would give the sensitivity within {within}."
        )
    else:
        lines.append(f"These labels are enough to give the sensitivity within about {within}.")
    return [*lines, _SAMPLE]
