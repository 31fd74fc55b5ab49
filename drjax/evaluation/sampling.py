"""Weights for labels that are a sample of a grader's results.

A programme labels every referral and a share of the rest, so its labels hold most of the disease
that was found and little of what was missed. The whole table shows how they were drawn: each label
stands for as many rows as there are in its stratum for one label.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import records
from drjax.data.labels import grades
from drjax.evaluation import referral

# Standard errors by which the share labelled must differ for a stratum to be split. The further
# splits are many, so chance would make some of them at the outcomes' limit.
_LIMIT_OF_OUTCOMES, _FURTHER_LIMIT = 2.0, 3.0
_NAMES = {records.REFER: "referrals", records.RETAKE: "retakes", records.CLEAR: "cleared ones"}


class Sample(NamedTuple):
    rows: pd.DataFrame  # With a `weight`, which is 0 without a label
    note: str = ""  # How they are weighted, if they are
    is_blind: bool = False  # The weights are not known, so nothing holds for the whole table.
    is_english: bool = False  # The labels are on `grades.ENGLAND`, and score referrals alone.

    @property
    def is_weighted(self) -> bool:
        return bool(self.note) and not self.is_blind


def weigh(
    rows: pd.DataFrame, further: Mapping[str, pd.Series] | None = None, is_unweighted: bool = False
) -> Sample:
    """Weights the labels among all of a grader's results, unless they have a `weight` already.

    `rows` has `outcome`, `grade`, `patient`, `eye`, `visit`, and `truth`, which is -1 without a
    label and -2 for ungradable. `further` names other columns by which the share labelled may
    differ, such as the clinic. Labels that look drawn at random get no weights.
    """
    is_labelled = (rows["truth"] != grades.BLANK).to_numpy()
    plain = rows.assign(weight=is_labelled.astype(float))
    if is_unweighted:
        return Sample(plain)
    if "weight" in rows:
        weighted = rows.assign(weight=rows["weight"].where(is_labelled, 0.0))
        return Sample(weighted, "Each label counts as often as its weight says.")
    strata, reasons = _strata(rows, is_labelled, further or {})
    sizes, counts = np.bincount(strata)[strata], np.bincount(strata, is_labelled)[strata]
    # Retakes often cannot be labelled, and no score but their own share counts them.
    is_decided = (rows["outcome"] != records.RETAKE).to_numpy()
    covered = f"The labels cover {_coverage(rows, is_labelled)}"
    if len(unseen := rows["image"][(counts == 0) & is_decided]):
        note = (
            f"{covered}, and none of {len(unseen)} photographs like {unseen.iloc[0]}, so they "
            "cannot show how much disease is missed. Label a random sample of those too, or score "
            "the labels as they are with --unweighted."
        )
        return Sample(plain, note, is_blind=True)
    weights = np.where(is_labelled, sizes / np.maximum(counts, 1), 0)
    if len(np.unique(weights[is_labelled & is_decided])) < 2:
        return Sample(plain)
    note = (
        f"{covered}. Each is weighted by the inverse of the share labelled, by "
        f"{' and '.join(reasons)}, so the scores are estimates for all {len(rows)} photographs. "
        "If the labels were chosen by the disease instead, add --unweighted."
    )
    return Sample(rows.assign(weight=weights), note)


def _strata(
    rows: pd.DataFrame,
    is_labelled: np.ndarray,
    further: Mapping[str, pd.Series],
) -> tuple[np.ndarray, list[str]]:
    """Numbers the strata that were labelled at different rates, and says what parts them."""
    outcomes = records.REFER, records.RETAKE
    splits = [("outcome", rows["outcome"] == outcome) for outcome in outcomes]
    if _shows_visits(rows, is_labelled):
        for outcome, unit in itertools.product(outcomes, (referral.VISIT, referral.EYE)):
            splits.append(("that of the visit or eye", _shares_unit_with(rows, outcome, unit)))
    splits += [("grade", rows["grade"] >= grade) for grade in range(1, records.NUM_GRADES)]
    for name, cells in further.items():
        splits += [(name, cells == group) for group in cells.unique()]
    strata, reasons = np.zeros(len(rows), int), []
    for reason, split in splits:
        is_inside = split.to_numpy(bool)
        limit = _LIMIT_OF_OUTCOMES if reason == "outcome" else _FURTHER_LIMIT
        # A clinic without labels may be like the others. An outcome without any is not.
        differs = _differs(strata, is_inside, is_labelled, limit, needs_both=reason in further)
        if differs.any():
            strata = pd.factorize(2 * strata + (differs[strata] & is_inside))[0]
            reasons.append(reason)
    return strata, list(dict.fromkeys(reasons))


def _shows_visits(rows: pd.DataFrame, is_labelled: np.ndarray) -> bool:
    """Returns whether it is known which rows are the fellows of a referral.

    They are sicker than others, and are labelled with it where whole visits are read. If only the
    labels name patients, a row without one is no such fellow only in that case.
    """
    has_patient = rows["patient"] != ""
    if is_labelled.all() or has_patient[~is_labelled].mean() > 0.5:
        return not is_labelled.all()
    is_clear = (rows["outcome"] == records.CLEAR)[is_labelled & has_patient]
    visits = is_clear.groupby([rows[key] for key in referral.VISIT]).agg(["all", "size"])
    return bool(visits["size"][visits["all"]].mean() > 1.5)


def _shares_unit_with(rows: pd.DataFrame, outcome: str, unit: list[str]) -> pd.Series:
    """Returns whether each row's visit or eye has a photograph with that outcome."""
    has_outcome = (rows["outcome"] == outcome) & (rows["patient"] != "")
    return has_outcome.groupby([rows[key] for key in unit]).transform("any")


@np.errstate(divide="ignore", invalid="ignore")
def _differs(
    strata: np.ndarray,
    is_inside: np.ndarray,
    is_labelled: np.ndarray,
    limit: float,
    needs_both: bool,
) -> np.ndarray:
    """Returns for each stratum whether the rows inside have more or fewer labels than by chance."""
    size, inside, labelled, both = (
        np.bincount(strata, counted)
        for counted in (None, is_inside, is_labelled, is_inside & is_labelled)
    )
    expected = inside * labelled / size
    variance = expected * (1 - labelled / size) * (size - inside) / (size - 1)  # Hypergeometric
    differs = np.abs(both - expected) - 0.5 > limit * np.sqrt(variance)
    return differs & (both > 0) & (both < labelled) if needs_both else differs


def _coverage(rows: pd.DataFrame, is_labelled: np.ndarray) -> str:
    parts = [(name, is_labelled[rows["outcome"] == outcome]) for outcome, name in _NAMES.items()]
    return ", ".join(f"{own.sum()} of {len(own)} {name}" for name, own in parts if len(own))
