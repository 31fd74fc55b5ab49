"""What a grader's outcomes come to in a screening programme.

Rows here have `outcome`, `patient`, `truth` and `weight`, as `sampling` gives them. Each stands for
a photograph, an eye or a visit. Any column `referable` marks those that are referable whatever
their grade, as for oedema.
"""

from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.data.labels import grades, label_tables
from drjax.evaluation import rates

TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "positive_predictive_value": "Positive predictive value",
    "negative_predictive_value": "Negative predictive value",
    "retakes": "Retakes",
}
MEANINGS = {
    "sensitivity": "Of the referable photographs with a result, the share that was referred.",
    "specificity": "Of the other photographs with a result, the share that was cleared.",
    "positive_predictive_value": "Of the referrals, the share that is referable. It falls where "
    "disease is rarer.",
    "negative_predictive_value": "Of the cleared photographs, the share that is not referable.",
    "retakes": "Of all photographs, the share without a result. They are neither right nor wrong.",
}
RATES = *TITLES, "sensitivity_with_retakes", "specificity_with_retakes"
EYE, VISIT = ["patient", "visit", "eye"], ["patient", "visit"]
OF_THE_VISIT = f"{label_tables.CELL}patientrefer"
_MAX_PARTLY_LABELLED = 0.1  # Of the visits. With more, those that are left are no fair sample.


def is_referable(rows: pd.DataFrame) -> pd.Series:
    return (rows["truth"] >= records.REFERABLE_GRADE) | rows.get("referable", False)


def has_label(rows: pd.DataFrame) -> pd.Series:
    """Returns whether it is known of each row that it is referable, or that it is not."""
    return (rows["truth"] >= 0) | is_referable(rows)


def definitions(rows: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns for each rate which of the labelled rows are hits, and among which it is taken."""
    refer, retake, clear = ((rows["outcome"] == name).to_numpy() for name in records.OUTCOMES)
    sick, everyone = is_referable(rows).to_numpy(), np.ones(len(rows), bool)
    return {
        "accuracy": ((rows["grade"] == rows["truth"]).to_numpy(), everyone),
        "sensitivity": (refer, sick & ~retake),
        "specificity": (clear, ~sick & ~retake),
        "sensitivity_with_retakes": (~clear, sick),
        "specificity_with_retakes": (clear, ~sick),
        "referred": (refer, everyone),
    }


def score(rows: pd.DataFrame, is_blind: bool = False) -> dict[str, Any]:
    """Returns each rate, with its `intervals` and its `counts` of labels. See `Sample.is_blind`."""
    labelled = rows[has_label(rows)]
    refer, retake, clear = ((labelled["outcome"] == name).to_numpy() for name in records.OUTCOMES)
    sick, cases = is_referable(labelled).to_numpy(), rates.Cases.of(labelled)
    shares = {
        name: cases.share(is_hit, among & (not is_blind))
        for name, (is_hit, among) in definitions(labelled).items()
        if name in RATES
    }
    # Within one outcome, the weights of the others say nothing of what was not seen.
    for name, among, is_right in ("positive", refer, sick), ("negative", clear, ~sick):
        shares[f"{name}_predictive_value"] = rates.Cases.of(labelled[among]).share(is_right[among])
    is_retake = (rows["outcome"] == records.RETAKE).to_numpy()
    shares["retakes"] = rates.Cases.of(rows.assign(weight=1.0)).share(is_retake)
    scores: dict[str, Any] = {"count": int(np.sum(~retake)), "intervals": {}, "counts": {}}
    for name, share in shares.items():
        scores[name] = share.value
        scores["intervals"][name] = {"low": share.low, "high": share.high}
        scores["counts"][name] = {"hits": share.hits, "total": share.total}
    table = {name: _by_label(rows[rows["outcome"] == name]) for name in records.OUTCOMES}
    ungraded = {"ungraded": int(np.sum(retake)), "ungraded_referable": int(np.sum(retake & sick))}
    return scores | ungraded | {"table": table}


def by_eye(rows: pd.DataFrame) -> pd.DataFrame:
    """One referral refers an eye, and else one clear photograph clears it.

    A photograph of an unknown eye stands for itself.
    """
    alone = rows["image"].where((rows["patient"] == "") | (rows["eye"] == ""), "")
    order = records.RETAKE, records.CLEAR, records.REFER
    return _merged(rows.assign(alone=alone), [*EYE, "alone"], order).drop(columns="alone")


def by_visit(rows: pd.DataFrame) -> pd.DataFrame | None:
    """One referred eye refers a visit, and else one retake withholds its result.

    A visit's label needs those of all its eyes. None if too few have them, or none has a patient.
    """
    eyes = by_eye(rows[rows["patient"] != ""])
    is_read = eyes["truth"] != grades.BLANK
    share_read = is_read.groupby([eyes[key] for key in VISIT]).transform("mean")
    if not is_read.any() or (share_read[is_read] < 1).mean() > _MAX_PARTLY_LABELLED:
        return None
    # The table's own rule for a visit knows more, such as a missing or an ungradable eye.
    if OF_THE_VISIT in rows:
        for said, outcome in ("", records.RETAKE), ("1", records.REFER):
            stated = pd.MultiIndex.from_frame(rows[rows[OF_THE_VISIT] == said][VISIT])
            is_stated = pd.MultiIndex.from_frame(eyes[VISIT]).isin(stated)
            is_open = eyes["outcome"] != records.REFER
            eyes["outcome"] = eyes["outcome"].mask(is_stated & is_open, outcome)
    eyes["truth"] = eyes["truth"].where(share_read == 1, grades.BLANK)
    eyes["referable"] &= share_read == 1
    return _merged(eyes, VISIT, (records.CLEAR, records.RETAKE, records.REFER))


def _merged(rows: pd.DataFrame, unit: list[str], order: tuple[str, ...]) -> pd.DataFrame:
    """The last outcome in `order` wins, and so do the worst grade and the least weight."""
    is_read = rows["truth"] != grades.BLANK
    ranked = rows.assign(
        outcome=rows["outcome"].map(order.index),
        truth=rows["truth"].where(is_read),
        weight=rows["weight"].where(is_read),
        image=rows["image"] + "\n",
        referable=rows.get("referable", False),
    )
    merges = {"outcome": "max", "truth": "max", "grade": "max", "weight": "min", "image": "sum"}
    units = ranked.groupby(unit, sort=False).agg(merges | {"referable": "max"}).reset_index()
    return units.assign(
        outcome=[order[rank] for rank in units["outcome"]],
        truth=units["truth"].fillna(grades.BLANK).astype(int),
        weight=units["weight"].fillna(0.0),
    )


def _by_label(rows: pd.DataFrame) -> dict[str, int]:
    return {
        "referable": int(is_referable(rows).sum()),
        "not_referable": int(np.sum(has_label(rows) & ~is_referable(rows))),
        "no_label": int(np.sum(~has_label(rows))),
    }
