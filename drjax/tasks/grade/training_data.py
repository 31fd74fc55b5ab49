"""What a grading run learns from: graded, synthetic and unlabelled photographs, and findings."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys
from drjax.config.recipes import grade
from drjax.data import loader, splits, synthetic
from drjax.data.images import crop, photographs
from drjax.runtime import console, mesh, run_folder, user_code
from drjax.tasks import inputs, unlabelled
from drjax.tasks.grade import finding_labels, first_weights, teaching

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
    teacher: teaching.Teacher | None
    files: list[photographs.Source]  # Of the training split, in its order


def prepare(
    config: ConfigDict,
    listings: inputs.Listings,
    images: synthetic.Images | None,
    start: first_weights.Start,
    teacher: teaching.Teacher | None,
) -> Data:
    """Crops, audits and splits the photographs, and refuses whatever has seen a target."""
    size = crop.side(config.network.image_size)
    prepared = inputs.prepare(listings, size, config.data)
    if start.seen:
        what = f"the {'model' if config.network.start else 'backbone'} {start.name}"
        prepared = inputs.require_unseen(prepared, start.seen, what, config.data)
    if teacher:
        what = f"the teacher {teacher.name}"
        prepared = inputs.require_unseen(prepared, teacher.seen, what, config.data)
    prepared = inputs.state_declared(prepared, keys.between_commas(config.network.seen), start.name)
    labels, prepared = finding_labels.read(config.findings, prepared, size)
    tables = {run_folder.SPLIT: prepared.split}
    files = list(prepared.sources["source"][prepared.sources["split"] == splits.TRAIN])
    if images:
        what = f"the diffusion model behind {images.folder}"
        prepared = inputs.require_unseen(prepared, images.seen, what, config.data)
        prepared, listed = inputs.add_synthetic(prepared, images, size)
        tables[run_folder.SYNTHETIC_USED] = listed
        files += [images.folder / name for name in listed["image"][listed["status"] == records.OK]]
    if pool := _unlabelled_pool(config, listings, prepared, size):
        tables[run_folder.UNLABELLED_USED] = pool.table[_COLUMNS]
        prepared = prepared._replace(notes=[*prepared.notes, pool.note])
    return Data(prepared, labels, images, pool, tables, teacher, files)


def examples(
    config: ConfigDict, data: Data, asks_teacher: bool
) -> tuple[loader.Examples, loader.Examples | None]:
    """Returns the training split and any unlabelled photographs, as the loader takes them.

    A plan needs only the shape of a teacher's probabilities, so it does not wait for them.
    """

    def taught(own: loader.Examples, files: list[photographs.Source]) -> loader.Examples:
        if not teaching.is_distillation(config):
            return own
        if not asks_teacher:
            return own._replace(teacher=np.zeros((len(files), records.NUM_GRADES), np.float32))
        if not data.teacher:
            raise errors.DrjaxError("there is no teacher; set method.teacher to a run's folder")
        return own._replace(teacher=teaching.probabilities(data.teacher, files))

    train = taught(finding_labels.with_oedema(data.labels, data.prepared), data.files)
    if not data.pool:
        return train, None
    return train, taught(data.pool.examples, list(data.pool.table["source"]))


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
        user_code.is_reference(config.method.name) or teaching.is_distillation(config),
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
