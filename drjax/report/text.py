"""Scores as text, for the terminal and the pages."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from drjax import records
from drjax.evaluation import metrics, referral


def summary(targets: Mapping[str, Any]) -> str:
    if not targets:
        return "No labelled domain was held out, so there are no target scores."
    lines = []
    for name, scores in targets.items():
        majority = scores["majority"]
        rows = {
            f"{name} ({scores['count']} photographs)": scores,
            f"always grade {majority['grade']}": majority,
        }
        cells = [[metrics.percent(row[key]) for key in metrics.TITLES] for row in rows.values()]
        table = pd.DataFrame(cells, list(rows), list(metrics.TITLES.values()))
        if scores["accuracy"] is not None:
            lines.append(table.to_string())
        lines += [*_headline(scores), *by_group(scores), *scores["notes"]]
    return "\n".join([*lines, records.DISCLAIMER])


def with_interval(scores: Mapping[str, Any], key: str) -> str:
    low, high = (metrics.percent(scores["intervals"][key][end]) for end in ("low", "high"))
    return metrics.percent(scores[key]) + ("" if low == "n/a" else f" ({low} to {high})")


def counted(scores: Mapping[str, Any], key: str) -> str:
    return "{hits} of {total}".format(**scores["counts"][key]) if scores[key] is not None else ""


def larger_units(scores: Mapping[str, Any]) -> dict[str, Any]:
    """The scores by eye and by visit, where those are fewer than the photographs."""
    units, table = {}, scores["table"]
    for name, own in ("eye", scores["by_eye"]), ("visit", scores["by_patient"]):
        if own and own["table"] != table:
            units[name], table = own, own["table"]
    return units


def by_group(scores: Mapping[str, Any]) -> list[str]:
    tables = []
    for column, groups in scores.get("by", {}).items():
        rows = {
            group: {
                "Labels": own["count"],
                **{referral.TITLES[x]: _rate(own, x) for x in ("sensitivity", "specificity")},
                "QWK": metrics.percent(own["qwk"]),
            }
            for group, own in groups.items()
        }
        tables.append(pd.DataFrame.from_dict(rows, "index").rename_axis(columns=column).to_string())
    return tables


def wrong_eyes(details: Mapping[str, Any]) -> str:
    return (
        f"Labelled eyes that were graded wrongly: {len(details['wrong'])}. Referable ones that "
        f"were cleared: {len(details['missed'])}."
    )


def screening(origin: Mapping[str, Any]) -> list[str]:
    """What a model's referrals and probabilities rest on."""
    if anchored := origin.get("anchored"):
        earlier = screening({key: x for key, x in origin.items() if key != "anchored"})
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
    """How a model's outputs for oedema and lesions did on photographs kept out of training."""
    facts, lines = origin.get("screening", {}), []
    if oedema := facts.get("oedema"):
        auc, count = metrics.percent(oedema["auc"]), oedema["count"]
        lines.append(f"The AUC for oedema is {auc}, on {count} validation photographs.")
    if (lesions := facts.get("lesions")) and lesions["aupr"]:
        each = (f"{records.LESIONS[x]} {metrics.percent(y)}" for x, y in lesions["aupr"].items())
        lines.append(f"AUPR per patch on {lesions['count']} test photographs: {', '.join(each)}.")
    return lines


def _headline(scores: Mapping[str, Any]) -> list[str]:
    if "counts" not in scores:  # A run that an earlier release finished
        return []
    labels = " labels" if scores["weighted"] else ""
    lines = [
        f"{referral.TITLES[key]} {_rate(scores, key)}{labels}"
        for key in ("sensitivity", "specificity")
    ]
    if scores["ungraded"]:
        lines.append(
            f"{scores['ungraded']} labelled photographs have no result, and count in neither; "
            f"{scores['ungraded_referable']} of them are referable."
        )
    return lines


def _rate(scores: Mapping[str, Any], key: str) -> str:
    return ", ".join(filter(None, [with_interval(scores, key), counted(scores, key)]))
