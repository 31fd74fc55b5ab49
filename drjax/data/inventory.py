"""Reads listed photographs into the cache, and finds the copies among them."""

import collections
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data import manifest
from drjax.data.images import cache, duplicates
from drjax.data.labels import grades


class Inventory(NamedTuple):
    """`table` has the listings' rows, with `domain`, `sha256`, `row` (of `pixels`), `fingerprint`
    and `copies`.
    """

    table: pd.DataFrame
    pixels: np.ndarray
    num_decoded: int


def take(listings: Mapping[str, manifest.Listing], size: int) -> Inventory:
    for name, listing in listings.items():
        errors.require(
            (listing.side or size) >= size,
            f"{name} is stored as crops of {listing.side} px, and {size} px are needed; use a "
            "smaller image size, or write it again with drjax prepare --image-size",
        )
    parts = [listing.rows.assign(domain=name) for name, listing in listings.items()]
    table = pd.concat(parts, ignore_index=True).assign(sha256="", row=-1, copies=-1)
    table["fingerprint"] = b""
    wanted = table.index[table["status"] == ""]
    prepared = cache.prepare(list(table["source"][wanted]), size)
    table.loc[wanted, "status"] = prepared.statuses
    table.loc[wanted, "sha256"] = prepared.digests
    table.loc[wanted, "row"] = prepared.rows
    table.loc[wanted, "fingerprint"] = pd.Series(map(bytes, prepared.fingerprints), wanted, object)
    read = prepared.rows >= 0
    copies = duplicates.groups(prepared.fingerprints[read], np.array(prepared.digests, "S")[read])
    table.loc[wanted[read], "copies"] = copies
    return Inventory(table, prepared.pixels, prepared.num_decoded)


def without_ungraded(table: pd.DataFrame) -> pd.DataFrame:
    """Gives a readable photograph that has no grade the reason as its status."""
    ungraded = (table["status"] == records.OK) & (table["grade"] < 0)
    return table.assign(status=table["status"].mask(ungraded, table["grade"].map(grades.REASONS)))


def for_users(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Returns the table as it is written, with blanks in place of negative codes."""
    numbers = {
        name: table[name].astype("Int64").mask(table[name] < 0) for name in ("grade", "copies")
    }
    return table.assign(**numbers)[columns]


def left_out(table: pd.DataFrame) -> list[str]:
    """Returns a count and an example for each status but OK."""
    rows = table[table["status"] != records.OK]
    examples = rows.groupby("status")["image"].first()
    counts = collections.Counter(rows["status"])
    return [f"{count} {status} (such as {examples[status]})" for status, count in counts.items()]
