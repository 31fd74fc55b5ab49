"""The photographs without grades that a method gets beside each batch."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys
from drjax.config.recipes import grade
from drjax.data import loader, provenance, splits
from drjax.runtime import console, mesh, user_code
from drjax.tasks import inputs, unlabelled

_COLUMNS = ["domain", "image", "sha256"]


class Pool(NamedTuple):
    examples: loader.Examples
    table: pd.DataFrame  # As in unlabelled.csv
    seen: provenance.Seen
    note: str


def gather(
    config: ConfigDict, listings: inputs.Listings, prepared: inputs.Inputs, size: int
) -> Pool | None:
    """None unless the method asks. A target is in it only if `data.unlabelled` says `target`."""
    count, listed = config.train.unlabelled_batch_size, keys.between_commas(config.data.unlabelled)
    if not count:
        if listed != [grade.SOURCES]:
            console.say("Warning: data.unlabelled is not used: train.unlabelled_batch_size is 0.")
        return None
    errors.require(
        user_code.is_reference(config.method.name),
        f"{config.method.name} uses no unlabelled photographs; unset train.unlabelled_batch_size",
    )
    errors.require(
        count == mesh.round_up(count),
        f"the devices do not divide train.unlabelled_batch_size; use {mesh.round_up(count)}",
    )
    parts, pixels = [prepared.sources.iloc[:0]], prepared.train.pixels
    if grade.SOURCES in listed:
        parts.append(prepared.sources[prepared.sources["split"] == splits.TRAIN])
    if grade.TARGET in listed:
        errors.require(listings.targets, "data.unlabelled names the target; set data.target")
        parts.append(prepared.targets)
    if folders := [name for name in listed if name not in (grade.SOURCES, grade.TARGET)]:
        read = unlabelled.read_folders(folders, list(listings.targets))
        table, _, pixels = unlabelled.prepare(read, listings.targets, size, keep_overlap=False)
        parts.append(table)
    table = pd.concat(parts)
    table = table[table["status"] == records.OK]
    errors.require(
        len(table), "data.unlabelled gives no photograph; list sources, target or a folder"
    )
    note = f"Training also saw {len(table)} photographs without their grades, from "
    note += ", ".join(table["domain"].unique()) + "."
    if grade.adapts(config):
        note += " The target is among them, so its scores are those of adaptation."
    console.say(note)
    zeros = np.zeros(len(table), int)
    return Pool(
        loader.Examples(pixels, table["row"].to_numpy(int), zeros, zeros),
        table[_COLUMNS],
        provenance.of(table),
        note,
    )
