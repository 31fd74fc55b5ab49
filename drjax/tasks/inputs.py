"""Turns domains into a run's inputs: sources with grades and splits, targets without."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.data import (
    audit,
    domains,
    inventory,
    loader,
    manifest,
    protocols,
    provenance,
    roots,
    splits,
    synthetic,
)
from drjax.data.images import crop, photographs
from drjax.data.labels import columns
from drjax.evaluation import scoring
from drjax.runtime import console, hosts

_SPLIT_COLUMNS = ["domain", "image", "grade", "patient", "eye", "sha256", "status", "split"]
_NUM_MEASURED = 5  # Of a domain's photographs, to tell their size


class Listings(NamedTuple):
    sources: dict[str, manifest.Listing]
    targets: dict[str, manifest.Listing]  # Without their grades
    to_score: list[manifest.Domain]


class Inputs(NamedTuple):
    sources: pd.DataFrame  # An inventory, with each row's `split`
    names: list[str]  # Of the sources, in the order that numbers them
    train: loader.Examples
    validation: loader.Examples
    targets: pd.DataFrame  # An inventory
    notes: list[str]  # What the audit did, or was told not to do
    overlaps: list[str]  # Statements of the published overlap, where it was kept

    @property
    def split(self) -> pd.DataFrame:
        """The table that is written as split.csv."""
        return inventory.for_users(self.sources, _SPLIT_COLUMNS)


def find(data: ConfigDict) -> roots.Domains:
    return roots.many(roots.of_run(data.root), columns.parse(data.columns))


def survey(data: ConfigDict, extra: Sequence[manifest.Domain] = ()) -> Listings:
    """Reads every label file, so that a fault in one shows before any photograph is decoded.

    The `extra` domains are read as sources too.
    """
    user_headings = columns.parse(data.columns)
    trained_on, held_out = domains.choose(find(data), data.sources, data.target)
    by_name = {domain.name: domain for domain in (*trained_on, *extra)}
    sources = {name: domains.read_grades(by_name[name], user_headings) for name in sorted(by_name)}
    targets = {domain.name: scoring.hold_out(domain, user_headings) for domain in held_out}
    used = (heading for listing in (sources | targets).values() for heading in listing.headings)
    columns.check_used(user_headings, used)
    for name, listing in sources.items():
        errors.require(
            listing.is_labelled,
            "; ".join([f"{name} has no grades to train on", *listing.notes])
            + "; add a label table, or list the other domains in data.sources",
        )
    return Listings(sources, targets, [d for d in held_out if targets[d.name].is_labelled])


def prepare(listings: Listings, size: int, data: ConfigDict) -> Inputs:
    # Sources go in order of name, so that sorting a spreadsheet changes no run.
    ordered = {
        name: listing._replace(rows=listing.rows.sort_values("image"))
        for name, listing in listings.sources.items()
    }
    table, pixels, _ = inventory.take(ordered | listings.targets, size)
    hosts.require_same(list(table["sha256"]), "the hosts find different photographs in data.root")
    table, overlaps = protocols.keep_overlap(table) if data.keep_published_overlap else (table, [])
    is_source = table["domain"].isin(listings.sources)
    sources, targets = inventory.without_ungraded(table[is_source]), table[~is_source]
    errors.require(
        not data.keep_published_splits or audit.has_published_split(sources).any(),
        "data.keep_published_splits is set, but no source came with a validation split; unset it",
    )
    copies = targets["copies"].to_numpy()
    sources, num_moved = audit.apply(
        sources, copies, data.validation_fraction, data.split_seed, data.keep_published_splits
    )
    every_name = [*listings.sources, *listings.targets]
    _announce("Source", listings.sources, sources, every_name)
    _announce("Target", listings.targets, targets, every_name)
    notes = _notes(sources, copies, num_moved, data.keep_published_splits)
    for note in (*notes, *overlaps):
        console.say(note)
    for name, listing in listings.sources.items():
        notes += [f"{name}: {note}." for note in listing.notes]

    def examples(split: str) -> loader.Examples:
        chosen = sources[sources["split"] == split]
        indices = pd.Index(list(listings.sources)).get_indexer(chosen["domain"])
        return loader.Examples(
            pixels, chosen["row"].to_numpy(), chosen["grade"].to_numpy(), indices
        )

    train, validation = examples(splits.TRAIN), examples(splits.VALIDATION)
    return Inputs(sources, list(listings.sources), train, validation, targets, notes, overlaps)


def require_unseen(inputs: Inputs, seen: provenance.Seen, what: str, data: ConfigDict) -> Inputs:
    """Refuses weights that have seen a target, or adds the statement of an overlap that is kept."""
    statements = provenance.require_unseen(seen, inputs.targets, what, data.keep_published_overlap)
    return _with_statements(inputs, statements)


def state_declared(inputs: Inputs, declared: Sequence[str], weights: str) -> Inputs:
    """Adds a statement for each target that others' weights are declared to have seen."""
    statements = [
        f"{name} is not unseen: {weights} was trained on it."
        for name in inputs.targets["domain"].unique()
        if any(provenance.is_named_for(name, other) for other in declared)
    ]
    return _with_statements(inputs, statements)


def _with_statements(inputs: Inputs, statements: list[str]) -> Inputs:
    for statement in statements:
        console.say(statement)
    return inputs._replace(overlaps=[*inputs.overlaps, *statements])


def add_synthetic(
    inputs: Inputs, images: synthetic.Images, size: int
) -> tuple[Inputs, pd.DataFrame]:
    """Adds to the training split, and returns a table of every image with its status."""
    table, pixels = synthetic.join(images, inputs.sources, size)
    used, faults = table[table["status"] == records.OK], ", ".join(inventory.left_out(table))
    errors.require(
        len(used),
        f"no image in {images.folder} can be used: {faults}; make them from this run's sources",
    )
    note = f"{len(used)} synthetic images join the training split{left_out(table)}."
    console.say(note)
    domain_numbers = pd.Index(inputs.names).get_indexer(used["domain"])
    train = loader.Examples(
        pixels,
        rows=np.append(inputs.train.rows, used["row"]),
        grades=np.append(inputs.train.grades, used["grade"]),
        domains=np.append(inputs.train.domains, domain_numbers),
    )
    joined = inputs._replace(train=train, notes=[*inputs.notes, note])
    return joined, table[["image", "domain", "parent", "seed", "status"]]


def warn_if_enlarged(table: pd.DataFrame, image_size: int) -> None:
    """Names the domains whose retinas are smaller than the network's input."""

    def diameter(source: photographs.Source) -> float:
        return crop.place(photographs.original(source)[0])[2]

    for name, rows in table[table["status"] == records.OK].groupby("domain"):
        sample = rows["source"].sample(min(len(rows), _NUM_MEASURED), random_state=0)
        usual = round(np.median(list(photographs.in_parallel(diameter, sample))))
        if usual < image_size:
            console.say(
                f"Warning: the retinas of {name} are about {usual} px wide, so "
                f"network.image_size={image_size} enlarges them, which adds cost and no detail."
            )


def left_out(table: pd.DataFrame) -> str:
    """Returns the clause that counts the photographs which are not used, if there are any."""
    faults = ", ".join(inventory.left_out(table))
    return f"; left out: {faults}" if faults else ""


def _announce(
    role: str, listings: Mapping[str, manifest.Listing], table: pd.DataFrame, others: list[str]
) -> None:
    for name, listing in listings.items():
        rows = table[table["domain"] == name]
        usable, faults = (rows["status"] == records.OK).sum(), ", ".join(inventory.left_out(rows))
        errors.require(
            usable,
            f"{name} has no usable photograph: {faults}; mend that, or leave the domain out with "
            f"data.sources{protocols.overlap_hint(name, others)}",
        )
        console.say(f"{role} {name}: {usable} photographs{left_out(rows)}.")
        console.say(f"Read as {listing.layout}.")
        for note in listing.notes:
            console.say(f"Warning: {name}: {note}.")
        if not listing.is_labelled:
            console.say(f"Warning: {name} has no labels, so it will be graded but not scored.")


def _notes(sources: pd.DataFrame, target_copies: np.ndarray, moved: int, keep: bool) -> list[str]:
    used = sources[sources["status"] == records.OK]
    published = ", ".join(sources["domain"][audit.has_published_split(sources)].unique())
    notes = []
    if keep:
        findings = audit.examine(used)
        leaked = used["copies"].isin(target_copies[target_copies >= 0]).sum()
        notes.append(
            f"The published splits of {published} are untouched. They hold {leaked} copies of "
            f"target photographs; {sum(findings.split_patients.values())} patients and "
            f"{sum(findings.split_copies.values())} groups of copies lie on both sides."
        )
    elif published and (used["split"] == splits.VALIDATION).any():
        notes.append(f"Validation follows the published splits of {published}.")
    if nameless := audit.without_patient(used):
        counts = ", ".join(f"{count} of {name}" for name, count in nameless.items())
        notes.append(
            f"Some photographs name no patient ({counts}), so one person may lie in both training "
            "and validation, and the validation scores may be too hopeful. A patient column in the "
            "labels prevents that."
        )
    if moved:
        notes.append(
            f"The audit moved {moved} photographs to the split of their patient or copies."
        )
    return notes
