"""The pass over a stream: which photographs are new, their order, and their batches."""

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.adapters import blend
from drjax.data import manifest
from drjax.data.images import adapted, cache, photographs
from drjax.data.readers import layouts
from drjax.records import Adapter
from drjax.runtime import console, hosts, mesh, profiling, run_folder, stopping
from drjax.tasks.adapt import assembly, journal
from drjax.training import history


def read(listing: manifest.Listing, side: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Returns the photographs' `status`, `sha256`, `row` and `fingerprint`, and the pixels."""
    table = listing.rows[["image", "source", "status"]].assign(sha256="", row=-1)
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
    new: pd.DataFrame,
    pixels: np.ndarray,
    done: journal.Journal,
    settings: ConfigDict,
    key: jax.Array,
    folder: Path,
) -> None:
    """Adds the new photographs to the journal, which is saved however the pass ends."""
    size, padded = settings.batch_size, mesh.round_up(settings.batch_size)
    starts = range(0, len(new), size)
    hosts.require_same(list(new["sha256"]), "the hosts find different photographs in data.root")
    with contextlib.ExitStack() as stack:
        should_stop = stack.enter_context(stopping.deferred())
        stack.callback(done.save)
        log = history.History(folder, done.history, done.step)
        bar = stack.enter_context(console.progress(starts, "Adapting", len(starts), "batch"))
        for start in profiling.traced(bar):
            rows = new.iloc[start : start + size]
            images, valid = mesh.read_split(padded, functools.partial(_batch, pixels, rows))
            unadapted = _unadapted(grader, rows, images, valid) if grader else []
            step_key = jax.random.fold_in(key, done.step)
            state, result = adapter.step(done.state, images, valid, step_key)
            result = mesh.get(result)
            errors.require(
                all(np.isfinite(values).all() for values in jax.tree.leaves(result)),
                f"the adapter diverged at batch {done.step + 1}; lower its learning_rate, and use "
                "a new --workdir",
            )
            entries = _entries(rows, grader, unadapted, result.probabilities)
            examples = {}
            if result.overlays is not None:
                examples = {"images": pixels[rows["row"]], "overlays": result.overlays[: len(rows)]}
                if settings.write_photographs and hosts.is_first():
                    _write_photographs(folder, rows, examples["overlays"])
            done.add(mesh.put(state, mesh.replicated()), entries, **examples)
            if result.scalars:
                log.add(result.scalars)
                log.write(done.step, {})
            if done.step % settings.checkpoint_every_steps == 0:
                done.save()
            if should_stop():
                break


def _unadapted(grader: assembly.StreamGrader, rows: pd.DataFrame, images: Any, valid: Any) -> Any:
    """Grades a batch as it came, unless the checks before the pass have done that."""
    if all("unadapted" in seen for seen in rows["seen"]):
        known = np.array([seen["unadapted"] for seen in rows["seen"]], np.float32)
        grader.remember(images, known[np.arange(len(images)) % len(rows)])
    return grader(images, valid)


def _entries(
    rows: pd.DataFrame, grader: assembly.StreamGrader | None, unadapted: Any, probabilities: Any
) -> list[dict[str, Any]]:
    """Returns the journal's rows for a batch, without its padding."""
    entries = [{"image": row.image, "sha256": row.sha256, **row.seen} for row in rows.itertuples()]
    if grader:
        for entry, before, after in zip(entries, unadapted, probabilities, strict=False):
            entry |= {"adapted": after.tolist(), "unadapted": before.tolist()}
            entry["grades_only"] = not grader.has_probabilities
    return entries


def _write_photographs(folder: Path, rows: pd.DataFrame, overlays: np.ndarray) -> None:
    def one(number: int) -> None:
        image, source = rows.iloc[number][["image", "source"]]
        path = folder / run_folder.ADAPTED / adapted.name(image)
        adapted.write(source, overlays[number], blend.SHARE, path)

    list(photographs.in_parallel(one, range(len(rows))))


def _batch(pixels: np.ndarray, rows: pd.DataFrame, places: np.ndarray) -> tuple[np.ndarray, ...]:
    return pixels[rows["row"].to_numpy(int)[places % len(rows)]], places < len(rows)
