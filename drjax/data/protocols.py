"""Benchmarks as lists of cases: which domains train a grader, and which ones score it.

All 1,593 names of RLDR are also in GDRBench's lists of EyePACS, 640 of them with another grade.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from drjax import errors
from drjax.data import public_sets
from drjax.data.labels import tables

GDRBENCH = "DeepDR", "IDRiD", "RLDR", "FGADR", "APTOS", "Messidor"
DGADR = *GDRBENCH, "DDR"
_DOMAINS = {
    "leave_one_out": (),
    "dgadr": DGADR,
    "gdrbench": GDRBENCH,
    "single_source": (*DGADR, "EyePACS"),
    "gues": ("APTOS", "DDR", "DeepDR", "Messidor"),
}
OVERLAP_KEY = "data.keep_published_overlap"
_PAIR = "rldr", "eyepacs"  # How the two domains' names start


class Split(NamedTuple):
    """The data of one training run."""

    name: str
    sources: tuple[str, ...]
    targets: tuple[str, ...]


class Case(NamedTuple):
    """A column of the table, which is the mean over some of a split's targets."""

    title: str
    split: Split
    targets: tuple[str, ...]


def cases(protocol: str, present: Sequence[str]) -> list[Case]:
    if protocol not in _DOMAINS:
        raise errors.unknown("protocol", protocol, _DOMAINS)
    used = list(present)
    if as_published := is_published(protocol, present):
        used = [public_sets.folder(name, present) for name in _DOMAINS[protocol]]
    errors.require(len(used) > 1, f"{used[0]} is the only domain; a sweep needs two or more")
    for name in used:
        errors.require("," not in name, f"the domain {name} has a comma in its name; rename it")
    others = {name: tuple(other for other in used if other != name) for name in used}
    alone = {name: Split(f"from-{name}", (name,), others[name]) for name in used}
    if protocol == "single_source":
        sources = used[: len(GDRBENCH)] if as_published else used
        return [Case(f"From {source}", alone[source], others[source]) for source in sources]
    if protocol == "gues":
        return [
            Case(f"{source} to {target}", alone[source], (target,))
            for source in used
            for target in others[source]
        ]
    return [
        Case(target, Split(f"to-{target}", others[target], (target,)), (target,)) for target in used
    ]


def is_published(protocol: str, present: Sequence[str]) -> bool:
    """Returns whether it runs on a paper's domains. Without those, `single_source` takes any."""
    if protocol == "single_source":
        return all(public_sets.matching(name, present) for name in _DOMAINS[protocol])
    return protocol != "leave_one_out"


def data_sets(protocol: str, present: Sequence[str]) -> Sequence[str]:
    """Returns the public data sets that it needs, if it runs on a paper's domains."""
    return _DOMAINS.get(protocol, ()) if is_published(protocol, present) else ()


def overlapping(name: str, others: Iterable[str]) -> list[str]:
    """Returns those of the other domains with which this one is known to share photographs."""
    return [other for other in others if {_side(name), _side(other)} == set(_PAIR)]


def audited_targets(targets: Iterable[str], sources: Iterable[str], is_kept: bool) -> list[str]:
    """Returns the targets all of whose copies have been left out of the sources."""
    sources = set(sources)
    return [name for name in targets if not (is_kept and overlapping(name, sources))]


def overlap_hint(name: str, others: Iterable[str]) -> str:
    """Returns the end of a refusal, if the published overlap may be its cause."""
    if not overlapping(name, others):
        return ""
    return (
        f"; or keep the overlap of RLDR and EyePACS, as published, with --config.{OVERLAP_KEY}=true"
    )


def keep_overlap(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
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
