"""Weights for labels that are a sample of a grader's results.

A programme labels every referral and a share of the rest, so its labels hold most of the disease
that was found and little of what was missed. The whole table shows how they were drawn: each label
stands for as many rows as there are of its kind for one label.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import records
from drjax.data.labels import grades

# Standard errors by which the share labelled must differ for a kind of row to be weighted apart.
# The further kinds are many, so chance would part some of them at the outcomes' limit.
_LIMIT_OF_OUTCOMES, _FURTHER_LIMIT = 2.0, 3.0
_NAMES = {records.REFER: "referrals", records.RETAKE: "retakes", records.CLEAR: "cleared ones"}


class Sample(NamedTuple):
    rows: pd.DataFrame  # With a `weight`, which is 0 without a label
    note: str = ""  # How they are weighted, if they are
    is_blind: bool = False  # Some kind of row has no label, so nothing holds for the whole table.

    @property
    def is_weighted(self) -> bool:
        return bool(self.note) and not self.is_blind


def as_they_are(rows: pd.DataFrame) -> Sample:
    return Sample(rows.assign(weight=(rows["truth"] != grades.BLANK).astype(float)))


def weigh(rows: pd.DataFrame, further: Mapping[str, pd.Series] | None = None) -> Sample:
    """Weights the labels among all of a grader's results, unless they have a `weight` already.

    `rows` has `outcome`, `grade`, `patient`, `eye`, `visit`, and `truth`, which is -1 without a
    label and -2 for ungradable. `further` names other columns by which the share labelled may
    differ, such as the clinic. Labels that look drawn at random get no weights.
    """
    is_labelled = (rows["truth"] != grades.BLANK).to_numpy()
    if "weight" in rows:
        weighted = rows.assign(weight=rows["weight"].where(is_labelled, 0.0))
        return Sample(weighted, "Each label counts as often as its weight says.")
    kinds, reasons = _kinds(rows, is_labelled, further or {})
    sizes, counts = np.bincount(kinds), np.bincount(kinds, is_labelled)
    # Retakes often cannot be labelled, and no score but their own share counts them.
    is_decided = (rows["outcome"] != records.RETAKE).to_numpy()
    is_unseen = (counts[kinds] == 0) & is_decided
    if is_unseen.any():
        note = (
            f"The labels cover {_coverage(rows, is_labelled)}, and none of {is_unseen.sum()} "
            f"photographs like {rows['image'][is_unseen].iloc[0]}, so they cannot show how much "
            "disease is missed. Label a random sample of those too, or score the labels as they "
            "are with --unweighted."
        )
        return as_they_are(rows)._replace(note=note, is_blind=True)
    weights = np.where(is_labelled, sizes[kinds] / np.maximum(counts[kinds], 1), 0)
    if len(np.unique(weights[is_labelled & is_decided])) < 2:
        return as_they_are(rows)
    note = (
        f"The labels cover {_coverage(rows, is_labelled)}. Each is weighted by the inverse of the "
        f"share labelled, by {' and '.join(reasons)}, so the scores are estimates for all "
        f"{len(rows)} photographs. If the labels were chosen by the disease instead, add "
        "--unweighted."
    )
    return Sample(rows.assign(weight=weights), note)


def _kinds(
    rows: pd.DataFrame, is_labelled: np.ndarray, further: Mapping[str, pd.Series]
) -> tuple[np.ndarray, list[str]]:
    """Numbers the kinds of row that were labelled at different rates, and says what parts them."""
    marks = [("outcome", rows["outcome"] == x) for x in (records.REFER, records.RETAKE)]
    if _shows_visits(rows, is_labelled):
        for outcome in records.REFER, records.RETAKE:
            has_it = (rows["outcome"] == outcome) & (rows["patient"] != "")
            for unit in ["patient", "visit"], ["patient", "visit", "eye"]:
                mark = has_it.groupby([rows[x] for x in unit]).transform("any")
                marks.append(("that of the visit or eye", mark))
    marks += [("grade", rows["grade"] >= grade) for grade in range(1, records.NUM_GRADES)]
    marks += [(name, cells == x) for name, cells in further.items() for x in cells.unique()]
    kinds, reasons = np.zeros(len(rows), int), []
    for reason, mark in marks:
        is_marked = mark.to_numpy(bool)
        limit = _LIMIT_OF_OUTCOMES if reason == "outcome" else _FURTHER_LIMIT
        # A clinic without labels may be like the others. A kind of result without any is not.
        splits = _differs(kinds, is_marked, is_labelled, limit, needs_both=reason in further)
        if splits.any():
            kinds = pd.factorize(2 * kinds + (splits[kinds] & is_marked))[0]
            reasons.append(reason)
    return kinds, list(dict.fromkeys(reasons))


def _shows_visits(rows: pd.DataFrame, is_labelled: np.ndarray) -> bool:
    """Whether it is known which rows are the fellows of a referral.

    They are sicker than others, and are labelled with it where whole visits are read. If only the
    labels name patients, a row without one is no such fellow only in that case.
    """
    has_patient = rows["patient"] != ""
    if is_labelled.all() or has_patient[~is_labelled].mean() > 0.5:
        return not is_labelled.all()
    is_clear = (rows["outcome"] == records.CLEAR)[is_labelled & has_patient]
    visits = is_clear.groupby([rows["patient"], rows["visit"]]).agg(["all", "size"])
    return bool(visits["size"][visits["all"]].mean() > 1.5)


@np.errstate(divide="ignore", invalid="ignore")
def _differs(
    kinds: np.ndarray,
    is_marked: np.ndarray,
    is_labelled: np.ndarray,
    limit: float,
    needs_both: bool,
) -> np.ndarray:
    """For each kind, whether its marked rows have more or fewer of its labels than chance gives."""
    size, marked, labelled, both = (
        np.bincount(kinds, x) for x in (None, is_marked, is_labelled, is_marked & is_labelled)
    )
    expected = marked * labelled / size
    variance = expected * (1 - labelled / size) * (size - marked) / (size - 1)  # Hypergeometric
    differs = np.abs(both - expected) - 0.5 > limit * np.sqrt(variance)
    return differs & (both > 0) & (both < labelled) if needs_both else differs


def _coverage(rows: pd.DataFrame, is_labelled: np.ndarray) -> str:
    parts = [(name, is_labelled[rows["outcome"] == x]) for x, name in _NAMES.items()]
    return ", ".join(f"{own.sum()} of {len(own)} {name}" for name, own in parts if len(own))
