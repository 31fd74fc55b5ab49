"""The comparison of adapted and unadapted grades in words, for the terminal and the page."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from drjax import records
from drjax.evaluation import bootstrap, comparison, metrics
from drjax.report import text

UNLABELLED = (
    "There are no labels, so nothing shows whether adaptation helps. Label a sample, and score the "
    "grades with drjax evaluate."
)
UNGRADED = (
    "No grader was called. Have the originals and the adapted photographs graded, and compare the "
    "two tables with drjax evaluate --unadapted."
)


def summary(targets: Mapping[str, Any], changes: Mapping[str, Any] | None) -> str:
    if not changes:
        return UNGRADED
    lines = [moved(changes), *changes["warnings"]]
    for name, scores in targets.items():
        lines += [table(scores).to_string(), *text.by_group(scores), *scores["notes"]]
        lines.append(f"Adaptation on {name}: {scores['difference']['verdict']}. {reason(scores)}")
    if not targets:
        lines.append(UNLABELLED)
    return "\n".join([*lines, records.DISCLAIMER])


def moved(changes: Mapping[str, Any]) -> str:
    return (
        "Of {count} grades, {up} moved up and {down} down. {newly_referable} became "
        "referable, and {no_longer_referable} ceased to be.".format(**changes)
    )


def reason(scores: Mapping[str, Any]) -> str:
    difference = scores["difference"]
    count = difference["patients"]
    if difference["qwk"]["low"] is None and count >= bootstrap.MIN_PATIENTS:
        return f"On {count} patients, the change in QWK has no interval: too few grades differ."
    if difference["qwk"]["low"] is None:
        return (
            f"An interval needs {bootstrap.MIN_PATIENTS} labelled patients and two grades among "
            f"them; there are {count} patients."
        )
    has_fallen = (difference.get("sensitivity", {}).get("high") or 0) < 0
    where = {comparison.HELPS: "lies above", comparison.HURTS: "lies below"}
    return (
        f"On {count} patients, the interval of the change in QWK "
        f"{where.get(difference['verdict'], 'includes')} zero."
        + (" The sensitivity has fallen." if has_fallen else "")
    )


def table(scores: Mapping[str, Any]) -> pd.DataFrame:
    rows = {}
    for key, title in (comparison.TITLES | metrics.TITLES | comparison.REFERRAL).items():
        difference = scores["difference"].get(key, {})
        if key in comparison.REFERRAL:
            before, after, majority = difference.get("unadapted"), difference.get("adapted"), ""
        else:
            before, after = scores["unadapted"][key], scores[key]
            majority = metrics.percent(scores["majority"][key])
        change = "" if None in (before, after) else f"{100 * (after - before):+.1f}"
        low, high = difference.get("low"), difference.get("high")
        interval = "" if low is None else f"{100 * low:+.1f} to {100 * high:+.1f}"
        rows[title] = [metrics.percent(before), metrics.percent(after), change, interval, majority]
    always = f"Always grade {scores['majority']['grade']}"
    headings = ["Unadapted", "Adapted", "Difference", "95% interval", always]
    return pd.DataFrame.from_dict(rows, "index", columns=headings)
