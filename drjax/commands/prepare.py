"""`drjax prepare`: reads, crops, caches and audits domains, and tells what it found."""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from drjax import errors
from drjax.config import keys
from drjax.data import audit, domains, folders, inventory, roots
from drjax.data.images import crop
from drjax.data.labels import columns, tables
from drjax.data.readers import tfds
from drjax.report import contact_sheet, data_summary
from drjax.runtime import buckets, console, files, run_folder

FILES, SHEET = "files.csv", "contact-sheet.png"
_COLUMNS = ["domain", "image", "status", "grade", "patient", "eye", "published", "copies", "sha256"]


def main(values: argparse.Namespace) -> None:
    keys.IMAGE_SIZE.require(values.image_size, "--image-size")
    headings, root = columns.parse(values.columns), roots.local_copy(values.data).resolve()
    present, outside = roots.one_or_many(root, headings)
    selected, _ = domains.choose(present, values.domains, "")
    if values.labels:
        errors.require(len(selected) == 1, "--labels is one domain's; choose it with --domains")
        selected = [selected[0]._replace(lists=[values.labels.resolve()])]
    out, export = (
        values.out or Path("runs", re.sub(r"\W+", "-", f"prepare {root.name}")),
        values.tfds,
    )
    _check_outputs(root, out, export, [domain.name for domain in selected])
    read = domains.read_grades if export else domains.read
    listings = {domain.name: read(domain, headings) for domain in selected}
    for name in listings:
        columns.require_five_grades(headings, name)
    used = (name for listing in listings.values() for name in listing.headings)
    columns.check_used(headings, used)
    files.require_writable(out / FILES, "choose another --out")
    if export and not files.is_bucket(export):
        files.require_writable(files.local(export) / tfds.INFO, "choose another --tfds")

    table, pixels, num_decoded = inventory.take(listings, crop.side(values.image_size))
    labelled = table["domain"].isin([name for name in listings if listings[name].is_labelled])
    table.loc[labelled, "status"] = inventory.without_ungraded(table[labelled])["status"]
    others = pd.DataFrame(
        [(name, *file) for name, listing in listings.items() for file in listing.others.items()]
        + [("", name, "outside every domain") for name in outside],
        columns=["domain", "image", "status"],
    )
    summary = data_summary.make(listings, table, others, audit.examine(table))
    sheet = _write_files_and_sheet(table, others, pixels, out)
    files.write_text(out / run_folder.REPORT, data_summary.html(root.name, summary, sheet, pixels))
    console.say(data_summary.text(summary))
    console.say(f"Decoded {num_decoded} photographs; the cache is {files.cache_folder()}.")
    console.say(
        f"Report: {out / run_folder.REPORT}\nEvery file: {out / FILES}\nCrops: {out / SHEET}"
    )
    for name in listings:
        errors.require(
            (table["row"][table["domain"] == name] >= 0).any(),
            f"no photograph of {name} could be read; {out / FILES} gives the reasons",
        )
    if export:
        for name, rows in table[table["row"] >= 0].groupby("domain"):
            _export(rows, pixels, f"{export.rstrip('/')}/{name}/{tfds.VERSION}")


def _write_files_and_sheet(
    table: pd.DataFrame, others: pd.DataFrame, pixels: np.ndarray, out: Path
) -> Image.Image:
    sheet = contact_sheet.draw(table, pixels)
    every_file = pd.concat([inventory.for_users(table, _COLUMNS), others], ignore_index=True)
    texts = [name for name in _COLUMNS if name not in ("grade", "copies")]
    tables.write(out / FILES, every_file.fillna(dict.fromkeys(texts, "")))
    with files.atomic(out / SHEET) as partial:
        sheet.save(partial, "PNG")
    return sheet


def _check_outputs(root: Path, out: Path, export: str | None, names: list[str]) -> None:
    errors.require(not out.is_file(), f"--out is the file {out}; name a folder")
    errors.require(
        (out / SHEET).exists() or not any((out / n).exists() for n in (FILES, run_folder.REPORT)),
        f"{out} holds other results, which would be replaced; choose another --out",
    )
    for flag, path in ("--out", out), ("--tfds", export):
        errors.require(
            not path
            or files.is_bucket(path)
            or not files.local(path).resolve().is_relative_to(root),
            f"{path} is inside {root}, which is never written to; choose another {flag}",
        )
    if not export:
        return
    tfds.require_array_record()
    for name in names:
        place = f"{export.rstrip('/')}/{name}"
        if files.is_bucket(place):
            is_taken = buckets.exists(f"{place}/{tfds.VERSION}/{tfds.INFO}")
        else:
            is_taken = files.local(place).exists() and bool(folders.children(files.local(place)))
        errors.require(
            not is_taken, f"{place} exists; delete it, or pick the other domains with --domains"
        )


def _export(rows: pd.DataFrame, pixels: np.ndarray, place: str) -> None:
    if not files.is_bucket(place):
        tfds.write(files.local(place), rows, pixels)
    else:
        with tempfile.TemporaryDirectory(dir=files.cache_folder()) as scratch:
            tfds.write(Path(scratch, tfds.VERSION), rows, pixels)
            buckets.upload(Path(scratch, tfds.VERSION), place, last=tfds.INFO)
    console.say(f"Wrote {len(rows)} photographs to {place}.")
