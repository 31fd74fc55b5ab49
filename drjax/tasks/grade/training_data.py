"""What a grading run learns from: graded, synthetic and unlabelled photographs, and findings."""

from typing import NamedTuple

import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys
from drjax.config.recipes import grade
from drjax.data import loader, splits, synthetic
from drjax.data.images import crop
from drjax.runtime import console, mesh, run_folder, user_code
from drjax.tasks import inputs, unlabelled
from drjax.tasks.grade import finding_labels, first_weights

_COLUMNS = ["domain", "image", "sha256"]


class Pool(NamedTuple):
    """The photographs without grades that a method gets beside each batch."""

    examples: loader.Examples
    table: pd.DataFrame
    note: str


class Data(NamedTuple):
    prepared: inputs.Inputs
    labels: finding_labels.Labels
    images: synthetic.Images | None
    pool: Pool | None
    tables: dict[str, pd.DataFrame]  # What the run's folder records of them, by file


def prepare(
    config: ConfigDict,
    listings: inputs.Listings,
    images: synthetic.Images | None,
    start: first_weights.Start,
) -> Data:
    """Crops, audits and splits the photographs, and refuses whatever has seen a target."""
    size = crop.side(config.network.image_size)
    prepared = inputs.prepare(listings, size, config.data)
    if start.seen:
        what = f"the {'model' if config.network.start else 'backbone'} {start.name}"
        prepared = inputs.require_unseen(prepared, start.seen, what, config.data)
    prepared = inputs.state_declared(prepared, keys.between_commas(config.network.seen), start.name)
    labels, prepared = finding_labels.read(config.findings, prepared, size)
    tables = {run_folder.SPLIT: prepared.split}
    if images:
        what = f"the diffusion model behind {images.folder}"
        prepared = inputs.require_unseen(prepared, images.seen, what, config.data)
        prepared, tables[run_folder.SYNTHETIC_USED] = inputs.add_synthetic(prepared, images, size)
    if pool := _unlabelled_pool(config, listings, prepared, size):
        tables[run_folder.UNLABELLED_USED] = pool.table[_COLUMNS]
        prepared = prepared._replace(notes=[*prepared.notes, pool.note])
    return Data(prepared, labels, images, pool, tables)


def _unlabelled_pool(
    config: ConfigDict, listings: inputs.Listings, prepared: inputs.Inputs, size: int
) -> Pool | None:
    """Returns None unless the method asks. It has a target only if `data.unlabelled` says so."""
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
    return Pool(unlabelled.examples(table, pixels), table, note)
