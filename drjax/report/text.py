"""Scores as text, for the terminal and the pages."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from drjax import records
from drjax.evaluation import bootstrap, comparison, metrics, referral

NO_TARGET = "No labelled domain was held out, so there are no target scores."
_RATES = "sensitivity", "specificity", "retakes"
UNLABELLED = (
    "No labels were given, so nothing shows whether adaptation helps. Label a sample, and score "
    "the grades with drjax evaluate."
)
UNGRADED = (
    "No grader was called. Have the originals and the adapted photographs graded, and compare the "
    "two tables with drjax evaluate --unadapted."
)


def summary(targets: Mapping[str, Any]) -> str:
    if not targets:
        return NO_TARGET
    lines = []
    for name, scores in targets.items():
        if scores["accuracy"] is not None:
            majority = scores["majority"]
            titles = f"{name} ({scores['count']} photographs)", f"always grade {majority['grade']}"
            cells = [_percents(row, metrics.TITLES) for row in (scores, majority)]
            lines.append(pd.DataFrame(cells, titles).to_string())
        lines += [*_headline(scores), *by_group(scores), *scores["notes"]]
    return "\n".join([*lines, records.DISCLAIMER])


def rate(share: Mapping[str, Any], sign: str = "") -> str:
    """Returns a `value` in percent, with its interval and its counts where it has them."""
    if share["value"] is None:
        return "n/a"
    words = f"{100 * share['value']:{sign}.1f}"
    if share["low"] is not None:
        words += f" ({100 * share['low']:{sign}.1f} to {100 * share['high']:{sign}.1f})"
    return f"{words}, {share['hits']} of {share['total']}" if "hits" in share else words


def rate_in(scores: Mapping[str, Any], key: str) -> str:
    return rate({"value": scores[key], **scores["intervals"][key], **scores["counts"][key]})


def larger_units(scores: Mapping[str, Any]) -> pd.DataFrame:
    """Returns the rates by eye and by visit, where those are fewer than the photographs."""
    units, counts = {}, scores["table"]
    for name, own in ("eye", scores["by_eye"]), ("visit", scores["by_patient"]):
        if own and own["table"] != counts:
            units[name], counts = _rates(own), own["table"]
    return pd.DataFrame.from_dict(units, "index")


def group_table(groups: Mapping[str, Any]) -> pd.DataFrame:
    rows = [
        {"Labels": own["count"], **_rates(own), **_percents(own, ["accuracy", "qwk"])}
        for own in groups.values()
    ]
    return pd.DataFrame(rows, list(groups))


def visits_table(groups: Mapping[str, Any]) -> pd.DataFrame:
    """Returns the rates of each group's visits, unless they are all single photographs."""
    visits = {name: own["by_patient"] for name, own in groups.items() if own["by_patient"]}
    if all(own["table"] == groups[name]["table"] for name, own in visits.items()):
        return pd.DataFrame()
    return pd.DataFrame([_rates(own) for own in visits.values()], list(visits))


def by_group(scores: Mapping[str, Any]) -> list[str]:
    """Returns tables for each `--by`, with the columns that fit a terminal."""
    shown = "Labels", "Sensitivity", "Specificity", "QWK"
    tables: dict[str, pd.DataFrame] = {}
    for column, groups in scores.get("by", {}).items():
        tables |= {column: group_table(groups), f"visits by {column}": visits_table(groups)}
    return [
        table.filter(shown).rename_axis(columns=title).to_string()
        for title, table in tables.items()
        if not table.empty
    ]


def wrong_eyes(details: Mapping[str, Any]) -> str:
    return (
        f"Labelled eyes that were graded wrongly: {len(details['wrong'])}. Referable ones that "
        f"were cleared: {len(details['missed'])}."
    )


def screening(origin: Mapping[str, Any]) -> list[str]:
    """Says what a model's referrals and probabilities rest on."""
    if anchored := origin.get("anchored"):
        earlier = screening({key: value for key, value in origin.items() if key != "anchored"})
        return [*earlier, f"It was anchored to {anchored['count']} photographs of one site."]
    if site := origin.get("site"):
        return [
            f"The model was calibrated on {site['count']} labelled photographs of one site. "
            f"Cross-validated there, its sensitivity was {site['sensitivity']:.1%} and its "
            f"specificity {site['specificity']:.1%}."
        ]
    facts = origin.get("screening", {})
    lines = ["The model refers by grade alone: its validation was too small to set a threshold."]
    if held := facts.get("referral"):
        lines = [
            f"The referral threshold gave a sensitivity of {held['sensitivity']:.1%} and a "
            f"specificity of {held['specificity']:.1%} on {held['count']} source validation "
            "photographs; at another hospital both will differ."
        ]
    is_calibrated = facts.get("temperature") is not None
    return [
        *lines,
        f"Probabilities are {'calibrated on the sources' if is_calibrated else 'not calibrated'}.",
    ]


def findings(origin: Mapping[str, Any]) -> list[str]:
    """Says how the outputs for oedema and lesions did on photographs kept out of training."""
    facts, lines = origin.get("screening", {}), []
    if oedema := facts.get("oedema"):
        auc, count = metrics.percent(oedema["auc"]), oedema["count"]
        lines.append(f"The AUC for oedema is {auc}, on {count} validation photographs.")
    if (lesions := facts.get("lesions")) and lesions["aupr"]:
        names, auprs = records.LESIONS, lesions["aupr"]
        each = (f"{names[kind]} {metrics.percent(aupr)}" for kind, aupr in auprs.items())
        lines.append(f"AUPR per patch on {lesions['count']} test photographs: {', '.join(each)}.")
    return lines


def adaptation_summary(targets: Mapping[str, Any], changes: Mapping[str, Any] | None) -> str:
    if not changes:
        return UNGRADED
    lines = [moved(changes), *changes["warnings"]]
    for name, scores in targets.items():
        lines += [adaptation_table(scores).to_string(), *by_group(scores), *scores["notes"]]
        lines.append(
            f"Adaptation on {name}: {scores['difference']['verdict']}. {verdict_reason(scores)}"
        )
    if not targets:
        lines.append(UNLABELLED)
    return "\n".join([*lines, records.DISCLAIMER])


def moved(changes: Mapping[str, Any]) -> str:
    return (
        "Of {count} grades, {up} moved up and {down} down. {newly_referable} became "
        "referable, and {no_longer_referable} ceased to be.".format(**changes)
    )


def verdict_reason(scores: Mapping[str, Any]) -> str:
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


def adaptation_table(scores: Mapping[str, Any]) -> pd.DataFrame:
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


def _headline(scores: Mapping[str, Any]) -> list[str]:
    if "counts" not in scores:  # A run that an earlier release finished
        return []
    labels = " labels" if scores["weighted"] else ""
    lines = [
        f"{referral.TITLES[key]} {rate_in(scores, key)}{labels}"
        for key in ("sensitivity", "specificity")
    ]
    if scores["ungraded"]:
        lines.append(
            f"{scores['ungraded']} labelled photographs have no result, and count in neither; "
            f"{scores['ungraded_referable']} of them are referable."
        )
    return lines


def _rates(scores: Mapping[str, Any]) -> dict[str, str]:
    return {referral.TITLES[key]: rate_in(scores, key) for key in _RATES}


def _percents(scores: Mapping[str, Any], keys: Iterable[str]) -> dict[str, str]:
    return {metrics.TITLES[key]: metrics.percent(scores[key]) for key in keys}
