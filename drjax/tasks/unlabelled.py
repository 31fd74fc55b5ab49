"""Photographs to learn from without labels: any folders, less the copies of the targets'."""

from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys, settings
from drjax.data import audit, domains, inventory, loader, manifest, protocols, roots
from drjax.data.images import duplicates
from drjax.runtime import console
from drjax.tasks import inputs

_COPY, _GREY = "copy of another photograph", "no colour, like a mask"


def survey(config: ConfigDict) -> tuple[dict[str, manifest.Listing], dict[str, manifest.Listing]]:
    """Lists the folders and the targets. No label file is opened."""
    data = config.data
    errors.require(
        data.root or settings.is_demo(config) or not (data.target or data.sources),
        "data.target and data.sources name domains of data.root; set it too",
    )
    chosen: list[manifest.Domain] = []
    held_out: list[manifest.Domain] = []
    if data.root or settings.is_demo(config):
        present = roots.unlabelled(roots.of_run(data.root), bool(data.target or data.sources))
        if config.unlabelled:
            held_out = [present[name] for name in sorted(domains.spell(present, data.target))]
        else:
            chosen, held_out = domains.choose(present, data.sources, data.target)
    targets = {domain.name: domains.read_unlabelled(domain) for domain in held_out}
    if config.unlabelled:
        sources = read_folders(keys.between_commas(config.unlabelled), list(targets))
    else:
        sources = {domain.name: domains.read_unlabelled(domain) for domain in chosen}
    return sources, targets


def read_folders(listed: list[str], target_names: list[str]) -> dict[str, manifest.Listing]:
    chosen = _named_folders(listed)
    if both := {domain.name.casefold() for domain in chosen} & set(map(str.casefold, target_names)):
        raise errors.DrjaxError(f"{min(both)} is a target; take it out of the unlabelled folders")
    return {domain.name: domains.read_unlabelled(domain) for domain in chosen}


def prepare(
    sources: dict[str, manifest.Listing],
    targets: dict[str, manifest.Listing],
    size: int,
    keep_overlap: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Returns the inventories of the folders and of the targets, and the cache's pixels."""
    table, pixels, _ = inventory.take(sources | targets, size)
    table, overlaps = protocols.keep_overlap(table) if keep_overlap else (table, [])
    for statement in overlaps:
        console.say(statement)
    is_target = table["domain"].isin(targets)
    table, held_out = table[~is_target].copy(), table[is_target]
    copied = table["copies"] >= 0
    for reason, rows in (
        (audit.IN_TARGET, copied & table["copies"].isin(held_out["copies"])),
        (_GREY, table["fingerprint"].map(duplicates.is_grey)),
        (_COPY, copied & table["copies"].duplicated()),  # It would be its own negative.
    ):
        table.loc[rows & (table["status"] == records.OK), "status"] = reason
    for line in describe(table):
        console.say(f"{line}.")
    return table, held_out, pixels


def describe(table: pd.DataFrame) -> list[str]:
    return [
        f"Folder {name}: {(rows['status'] == records.OK).sum()} photographs{inputs.left_out(rows)}"
        for name, rows in table.groupby("domain")
    ]


def examples(table: pd.DataFrame, pixels: np.ndarray) -> loader.Examples:
    zeros = np.zeros(len(table), int)
    return loader.Examples(pixels, table["row"].to_numpy(int), grades=zeros, domains=zeros)


def _named_folders(listed: list[str]) -> list[manifest.Domain]:
    """Returns a domain for each folder, by its name, or by its path if another has that name."""
    paths = {name: roots.local_copy(name) for name in sorted(listed)}
    short = [Path(name).name for name in paths]
    for name, path in paths.items():
        errors.require(path.is_dir(), f"there is no folder {name}; check the unlabelled folders")
    return [
        manifest.Domain(last if short.count(last) == 1 else name, path)
        for last, (name, path) in zip(short, paths.items(), strict=True)
    ]
