"""Keeps a photograph, and a patient, on one side of every split.

Tables here have a row per photograph of any number of domains, with `copies`: a number that the
copies of one photograph share, or -1 if there is no other.
"""

import posixpath
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import records
from drjax.data import splits
from drjax.data.images import duplicates

IN_TARGET = "copy of a target photograph"
CONFLICT = "copies with different grades"
PUBLISHED_TEST = "in the published test split"


class Findings(NamedTuple):
    """Counts of groups of copies, and of what lies on both sides of a published split."""

    within: dict[str, int]  # By domain
    across: dict[tuple[str, ...], int]  # By set of domains
    conflicts: int
    split_patients: dict[str, int]
    split_copies: dict[str, int]
    nameless: dict[str, int]  # Photographs without a patient, by domain


def has_published_split(table: pd.DataFrame) -> pd.Series:
    """Returns whether each row's domain came with a validation part, and something besides."""
    held = (table["published"] == splits.VALIDATION).groupby(table["domain"])
    return held.transform("any") & ~held.transform("all")


def conflicting(table: pd.DataFrame) -> pd.Series:
    """Returns whether each row is one of several copies whose grades differ."""
    graded = table[(table["copies"] >= 0) & (table["grade"] >= 0)]
    counts = graded.groupby("copies")["grade"].nunique()
    return table["copies"].isin(counts.index[counts > 1])


def examine(table: pd.DataFrame) -> Findings:
    copied = table[table["copies"] >= 0]
    sizes = copied.groupby(["domain", "copies"]).size()
    homes = copied.groupby("copies")["domain"].agg(lambda domains: tuple(sorted(set(domains))))
    usable = table[has_published_split(table) & (table["status"] == records.OK)]
    usable = usable.assign(published=usable["published"].replace("", splits.TRAIN))

    def straddling(rows: pd.DataFrame, key: str) -> dict[str, int]:
        sides = rows.groupby(["domain", key])["published"].nunique()
        return sides[sides > 1].groupby("domain").size().to_dict()

    return Findings(
        within=sizes[sizes > 1].groupby("domain").size().to_dict(),
        across={
            key: int(n) for key, n in homes.value_counts().sort_index().items() if len(key) > 1
        },
        conflicts=table["copies"][conflicting(table)].nunique(),
        split_patients=straddling(usable[usable["patient"] != ""], "patient"),
        split_copies=straddling(usable[usable["copies"] >= 0], "copies"),
        nameless=_count_nameless(table[(table["status"] == records.OK) & (table["grade"] >= 0)]),
    )


def without_patient(table: pd.DataFrame) -> dict[str, int]:
    """Counts by domain the photographs whose person may also lie on the other side of its split."""
    is_split = table.groupby("domain")["split"].transform("nunique") > 1
    return _count_nameless(table[is_split])


def apply(
    sources: pd.DataFrame, target_copies: np.ndarray, fraction: float, seed: int, keep: bool
) -> tuple[pd.DataFrame, int]:
    """Gives each source row its final `status` and its `split`, and counts those that it moved.

    Of the targets it knows only `copies`, which come from pixels. With `keep`, domains that
    have a published split stay exactly as published.
    """
    table = sources.copy()
    published = has_published_split(table)
    fixed = published & keep
    in_target = table["copies"].isin(target_copies[target_copies >= 0])
    for reason, rows in (
        (PUBLISHED_TEST, fixed & (table["published"] == splits.TEST)),
        (IN_TARGET, ~fixed & in_target),
        (CONFLICT, ~fixed & conflicting(table)),
    ):
        table.loc[rows & (table["status"] == records.OK), "status"] = reason

    used = table[table["status"] == records.OK]
    held = (used["published"] == splits.VALIDATION) & (fixed[used.index] | (fraction > 0))
    for _, rows in used[~published[used.index]].groupby("domain"):
        held[rows.index] = splits.validation_mask(rows, fraction, seed)
    # Linked photographs follow the first of them, which favours neither side.
    order = fixed[used.index].sort_values(ascending=False, kind="stable").index
    followed = held[order].groupby(_linked(used)[order]).transform("first")[used.index]
    final = held.where(fixed[used.index], followed)
    table["split"] = final.map({True: splits.VALIDATION, False: splits.TRAIN})
    return table.assign(split=table["split"].fillna("").astype(object)), int((final != held).sum())


def _count_nameless(table: pd.DataFrame) -> dict[str, int]:
    return table[table["patient"] == ""].groupby("domain").size().to_dict()


def _linked(table: pd.DataFrame) -> pd.Series:
    """Returns a number shared by all photographs that a patient or a copy connects.

    Where a table leaves the patient of `7_left` blank, it is patient 7, while `7_right` beside it
    has the table's id. So a name that stands for one photograph's patient links its namesakes.
    """
    rows = pd.Series(np.arange(len(table)), table.index)
    by_patient = rows[table["patient"] != ""].groupby([table["domain"], table["patient"]])
    by_copy = rows[table["copies"] >= 0].groupby(table["copies"])
    in_name = table["id_in_name"].str.casefold()
    namesakes = [table["domain"], table["image"].map(posixpath.dirname), in_name]
    stands_in = (in_name != "") & (in_name == table["patient"].str.casefold())
    by_name = rows[stands_in.groupby(namesakes).transform("any")].groupby(namesakes)
    firsts = pd.concat([group.transform("first") for group in (by_patient, by_copy, by_name)])
    pairs = np.stack([rows[firsts.index], firsts], 1).astype(int)
    return pd.Series(duplicates.components(pairs, len(table)), table.index)
