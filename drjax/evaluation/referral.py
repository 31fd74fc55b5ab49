"""What a grader's outcomes come to in a screening programme.

Rows here have `outcome`, `patient`, `truth` and `weight`, as `sampling` gives them. Each stands for
a photograph, an eye or a visit.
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
_OF_THE_VISIT = f"{label_tables.CELL}patientrefer"
_MAX_PARTLY_LABELLED = 0.1  # Of the visits. With more, those that are left are no fair sample.


def definitions(rows: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns for each rate which of the labelled rows are hits, and among which it is taken."""
    refer, retake, clear = ((rows["outcome"] == name).to_numpy() for name in records.OUTCOMES)
    sick, everyone = rows["truth"].to_numpy() >= records.REFERABLE_GRADE, np.ones(len(rows), bool)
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
    labelled = rows[rows["truth"] >= 0]
    refer, retake, clear = ((labelled["outcome"] == name).to_numpy() for name in records.OUTCOMES)
    sick, cases = labelled["truth"].to_numpy() >= records.REFERABLE_GRADE, rates.Cases.of(labelled)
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
    table = {name: _by_label(rows["truth"][rows["outcome"] == name]) for name in records.OUTCOMES}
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
    if _OF_THE_VISIT in rows:  # The table's own rule for a visit knows more, such as a missing eye.
        withheld = pd.MultiIndex.from_frame(rows[rows[_OF_THE_VISIT] == ""][VISIT])
        is_withheld = pd.MultiIndex.from_frame(eyes[VISIT]).isin(withheld)
        is_lost = is_withheld & (eyes["outcome"] == records.CLEAR)
        eyes["outcome"] = eyes["outcome"].mask(is_lost, records.RETAKE)
    eyes["truth"] = eyes["truth"].where(share_read == 1, grades.BLANK)
    return _merged(eyes, VISIT, (records.CLEAR, records.RETAKE, records.REFER))


def _merged(rows: pd.DataFrame, unit: list[str], order: tuple[str, ...]) -> pd.DataFrame:
    """The last outcome in `order` wins, and so do the worst grade and the least weight."""
    is_read = rows["truth"] != grades.BLANK
    ranked = rows.assign(
        outcome=rows["outcome"].map(order.index),
        truth=rows["truth"].where(is_read),
        weight=rows["weight"].where(is_read),
        image=rows["image"] + "\n",
    )
    merges = {"outcome": "max", "truth": "max", "grade": "max", "weight": "min", "image": "sum"}
    units = ranked.groupby(unit, sort=False).agg(merges).reset_index()
    return units.assign(
        outcome=[order[rank] for rank in units["outcome"]],
        truth=units["truth"].fillna(grades.BLANK).astype(int),
        weight=units["weight"].fillna(0.0),
    )


def _by_label(truth: pd.Series) -> dict[str, int]:
    return {
        "referable": int(np.sum(truth >= records.REFERABLE_GRADE)),
        "not_referable": int(np.sum((truth >= 0) & (truth < records.REFERABLE_GRADE))),
        "no_label": int(np.sum(truth < 0)),
    }
