"""The pass over a stream: which photographs are new, their order, and their batches."""

import contextlib
import functools
import hashlib
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.adapters import blend, catalogue
from drjax.data import manifest
from drjax.data.images import adapted, cache, photographs
from drjax.data.readers import layouts
from drjax.records import Adapter
from drjax.runtime import console, hosts, mesh, profiling, run_folder, stopping
from drjax.screening import dust
from drjax.screening import engine as engines
from drjax.tasks.adapt import assembly, cleaning, journal
from drjax.training import history


def read(listing: manifest.Listing, side: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Returns the photographs' `status`, `sha256`, `row` and `fingerprint`, and the pixels."""
    table = listing.rows[["image", "source", "status"]].assign(sha256="", row=-1)
    table["patient"] = listing.rows["person"]
    # A clinic's labels lag behind its photographs, but what a download leaves unlisted is no eye.
    if listing.layout.startswith(layouts.OTHER.name):
        table["status"] = table["status"].replace(manifest.UNLISTED, "")
    wanted = table["status"] == ""
    prepared = cache.prepare(list(table["source"][wanted]), side)
    table.loc[wanted, "status"] = prepared.statuses
    table.loc[wanted, "sha256"] = prepared.digests
    table.loc[wanted, "row"] = prepared.rows
    table["fingerprint"] = pd.Series(map(bytes, prepared.fingerprints), table.index[wanted], object)
    return table, prepared.pixels


def waiting(table: pd.DataFrame, done: journal.Journal, order: str, seed: int) -> pd.DataFrame:
    """Returns the photographs that are new or have changed, in the order to take them."""
    graded = table["image"].map({row["image"]: row["sha256"] for row in done.rows})
    new = table[(table["status"] == records.OK) & (table["sha256"] != graded)].sort_values("image")
    if order == "name":
        return new
    # A path may spell out the grade, so a photograph's place follows from its content alone.
    places = [hashlib.sha256(f"{seed} {digest}".encode()).hexdigest() for digest in new["sha256"]]
    return new.iloc[np.argsort(places, kind="stable")]


def run(
    adapter: Adapter,
    grader: assembly.StreamGrader | None,
    table: pd.DataFrame,
    new: pd.DataFrame,
    pixels: np.ndarray,
    done: journal.Journal,
    config: ConfigDict,
    key: jax.Array,
    folder: Path,
) -> list[float]:
    """Adds the table's new photographs to the journal, which is saved however the pass ends.

    It returns the seconds that adapting and grading took for a photograph, in each batch.
    """
    settings, removes_dust = config.stream, catalogue.parse(config.adapter).removes_dust
    own_maps = grader.engine.metadata.dust if grader else ()
    size, padded = settings.batch_size, mesh.round_up(settings.batch_size)
    starts, seconds = range(0, len(new), size), []
    hosts.require_same(list(new["sha256"]), "the hosts find different photographs in data.root")
    with contextlib.ExitStack() as stack:
        should_stop = stack.enter_context(stopping.deferred())
        stack.callback(done.save)
        log = history.History(folder, done.history, done.step)
        bar = stack.enter_context(console.progress(starts, "Adapting", len(starts), "batch"))
        for start in profiling.traced(bar):
            rows = new.iloc[start : start + size]
            crops = cleaning.crops(rows, pixels, own_maps)
            images, valid = mesh.read_split(padded, functools.partial(_batch, crops))
            entries = _entries(grader, rows, images, valid)
            started = time.perf_counter()
            if removes_dust:
                done.maps, done.num_mapped = cleaning.updated_maps(done, table, new[start:], size)
            maps = dust.joined(done.maps, own_maps)
            if done.maps:
                crops = cleaning.crops(rows, pixels, maps)
                images, valid = mesh.read_split(padded, functools.partial(_batch, crops))
                if grader:
                    _add_cleaned(entries, grader, crops, images, valid)
            step_key = jax.random.fold_in(key, done.step)
            state, result = adapter.step(done.state, images, valid, step_key)
            result = mesh.get(result)
            seconds.append((time.perf_counter() - started) / len(rows))
            errors.require(
                all(np.isfinite(values).all() for values in jax.tree.leaves(result)),
                f"the adapter diverged at batch {done.step + 1}; lower its learning_rate, and use "
                "a new --workdir",
            )
            if grader:
                for entry, probabilities in zip(entries, result.probabilities, strict=False):
                    entry["adapted"] = probabilities.tolist()
            examples = {}
            if result.overlays is not None:
                examples = {"images": crops, "overlays": result.overlays[: len(rows)]}
            if settings.write_photographs and hosts.is_first():
                _write_photographs(folder, rows, maps, result.overlays)
            done.add(mesh.put(state, mesh.replicated()), entries, **examples)
            if result.scalars:
                log.add(result.scalars)
                log.write(done.step, {})
            if done.step % settings.checkpoint_every_steps == 0:
                done.save()
            if should_stop():
                break
    return seconds


def _entries(
    grader: assembly.StreamGrader | None, rows: pd.DataFrame, images: Any, valid: Any
) -> list[dict[str, Any]]:
    """Starts the journal's rows for a batch. It grades that as it came, unless the checks have."""
    entries = [{"image": row.image, "sha256": row.sha256, **row.seen} for row in rows.itertuples()]
    if not grader:
        return entries
    if all("unadapted" in entry for entry in entries):
        grader.remember(images, [entry["unadapted"] for entry in entries])
    for entry, probabilities in zip(entries, grader(images, valid), strict=False):
        entry |= {"unadapted": probabilities.tolist(), "grades_only": not grader.has_probabilities}
    return entries


def _add_cleaned(
    entries: list[dict[str, Any]],
    grader: assembly.StreamGrader,
    crops: np.ndarray,
    images: Any,
    valid: Any,
) -> None:
    """Adds the grader's own answers for the crops without dust, of which `images` is the batch."""
    if grader.engine.metadata.scores:
        answers = list(engines.answer_crops(grader.engine, crops))
        grader.remember(images, [answer.probabilities for answer in answers])
        for entry, answer in zip(entries, answers, strict=True):
            entry["cleaned_scores"] = answer.scores
    for entry, probabilities in zip(entries, grader(images, valid), strict=False):
        entry["cleaned"] = probabilities.tolist()


def _write_photographs(
    folder: Path, rows: pd.DataFrame, maps: dust.Maps, overlays: np.ndarray | None
) -> None:
    def one(number: int) -> None:
        image, source = rows.iloc[number][["image", "source"]]
        picture, is_crop = dust.original(source, maps)
        if overlays is not None:
            picture = adapted.blended(picture, is_crop, overlays[number], blend.SHARE)
        adapted.write(picture, folder / run_folder.ADAPTED / adapted.name(image))

    list(photographs.in_parallel(one, range(len(rows))))


def _batch(crops: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    return crops[places % len(crops)], places < len(crops)
