"""Scores as text, for the terminal and the pages."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from drjax import records
from drjax.evaluation import metrics
from drjax.evaluation import referral as programme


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
        lines += [table.to_string(), *_programme(scores), *scores["notes"]]
    return "\n".join([*lines, records.DISCLAIMER])


def with_interval(scores: Mapping[str, Any], key: str) -> str:
    low, high = (metrics.percent(scores["intervals"][key][end]) for end in ("low", "high"))
    return metrics.percent(scores[key]) + ("" if low == "n/a" else f" ({low} to {high})")


def outcomes(scores: Mapping[str, Any]) -> str:
    rates = scores["photographs"]
    retakes, sensitivity = (
        metrics.percent(rates[x]) for x in ("retakes", "sensitivity_with_retakes")
    )
    return (
        f"Outcomes: retakes {retakes}; sensitivity with retakes as referrals {sensitivity}; "
        f"{len(scores['missed'])} referable eyes cleared."
    )


def screening(origin: Mapping[str, Any]) -> list[str]:
    """What a model's referrals and probabilities rest on."""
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


def _programme(scores: Mapping[str, Any]) -> list[str]:
    if "intervals" not in scores:  # A run that finished without these scores
        return []
    cells = [f"{title} {with_interval(scores, key)}" for key, title in programme.TITLES.items()]
    return [f"{'; '.join(cells)}; {scores['ungraded']} not graded."]
