"""The one overlap of domains that the papers' protocols have, and that a run may keep.

All 1,593 names of RLDR are also in GDRBench's lists of EyePACS, 640 of them with another grade.
"""

from collections.abc import Iterable

import pandas as pd

from drjax.data.labels import tables

KEY = "data.keep_published_overlap"
_PAIR = "rldr", "eyepacs"  # How the two domains' names start


def partners(name: str, others: Iterable[str]) -> list[str]:
    """Returns those of the other domains with which this one is known to share photographs."""
    return [other for other in others if {_side(name), _side(other)} == set(_PAIR)]


def audited(targets: Iterable[str], sources: Iterable[str], is_kept: bool) -> list[str]:
    """Returns the targets all of whose copies have been left out of the sources."""
    sources = set(sources)
    return [name for name in targets if not (is_kept and partners(name, sources))]


def hint(name: str, others: Iterable[str]) -> str:
    """Returns the end of a refusal, if the published overlap may be its cause."""
    if not partners(name, others):
        return ""
    return f"; or keep the overlap of RLDR and EyePACS, as published, with --config.{KEY}=true"


def keep(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Returns an inventory in which the two domains' photographs are no copies of each other's.

    It comes with a statement of the overlap, if there is any. Copies that a third domain has too
    stay copies.
    """
    copied = table[table["copies"] >= 0]
    sides = copied["domain"].map(_side)
    groups = [group for group, homes in sides.groupby(copied["copies"]) if set(homes) == set(_PAIR)]
    shared = copied[copied["copies"].isin(groups)]
    if shared.empty:
        return table, []
    moved, table = shared.index[sides[shared.index] == _PAIR[0]], table.copy()
    table.loc[moved, "copies"] += table["copies"].max() + 1
    names = " and ".join(sorted(set(shared["domain"])))
    return table, [f"{names} share {len(moved)} photographs, which stay in both, as published."]


def _side(name: str) -> str:
    return next((side for side in _PAIR if tables.heading(name).startswith(side)), "")
