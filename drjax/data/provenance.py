"""What a set of weights has seen, kept with them so that no run trains on its own target.

The record is part of a safetensors file: JSON in its metadata, and two tensors that identify the
photographs. So it survives the copying of that file, and the renaming of a domain. A model has a
file of its own for it.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import safetensors

from drjax import errors
from drjax.data import protocols
from drjax.data.images import duplicates, photographs
from drjax.runtime import files, tensor_files

FORMAT_VERSION = 1
OF_MODEL = "seen.safetensors"  # In a model's folder
_DIGESTS, _FINGERPRINTS = f"{tensor_files.RECORD}.sha256", f"{tensor_files.RECORD}.fingerprints"


class Seen(NamedTuple):
    domains: Sequence[str] = ()
    held_out: Sequence[str] = ()  # The domains whose copies the audit had left out
    digests: np.ndarray = np.empty((0, 32), np.uint8)
    fingerprints: np.ndarray = np.empty((0, duplicates.NUM_BYTES), np.uint8)
    unrecorded: Sequence[str] = ()  # Those of the domains of which only the name is known


def of(table: pd.DataFrame, held_out: Sequence[str] = (), earlier: Seen | None = None) -> Seen:
    """Returns the record of an inventory's rows, added to that of the initial weights."""
    earlier = earlier or Seen(held_out=held_out)
    digests = np.frombuffer(bytes.fromhex("".join(table["sha256"])), np.uint8)
    fingerprints = np.frombuffer(b"".join(table["fingerprint"]), np.uint8)
    return Seen(
        sorted({*table["domain"], *earlier.domains}),
        sorted({*held_out} & {*earlier.held_out}),
        np.concatenate([earlier.digests, digests.reshape(-1, 32)]),
        np.concatenate([earlier.fingerprints, fingerprints.reshape(-1, duplicates.NUM_BYTES)]),
        earlier.unrecorded,
    )


def of_names(domains: Sequence[str]) -> Seen:
    return Seen(domains, unrecorded=domains)


def of_fingerprints(fingerprints: np.ndarray) -> Seen:
    """Records photographs of no domain. A fingerprint's digest stands for its file's."""
    digests = b"".join(
        hashlib.sha256(fingerprint.tobytes()).digest() for fingerprint in fingerprints
    )
    return Seen(digests=np.frombuffer(digests, np.uint8).reshape(-1, 32), fingerprints=fingerprints)


def of_files(sources: Sequence[photographs.Source]) -> Seen:
    def fingerprint(source: photographs.Source) -> bytes:
        crop = photographs.read(source, duplicates.MIN_SIDE).pixels
        return b"" if crop is None else duplicates.fingerprint(crop).tobytes()

    found = np.frombuffer(b"".join(photographs.in_parallel(fingerprint, sources)), np.uint8)
    return of_fingerprints(found.reshape(-1, duplicates.NUM_BYTES))


def of_model(folder: Path | None, origin: Mapping[str, Any]) -> Seen:
    """An imported or exported model, or one of format 3 or less, has only its `origin`'s names."""
    record = read(folder / OF_MODEL) if folder and (folder / OF_MODEL).exists() else None
    return record[0] if record else of_names(domains_in(origin))


def joined(*parts: Seen) -> Seen:
    """Returns all that any of them has seen, with each photograph once."""
    digests = np.concatenate([part.digests for part in parts])
    _, firsts = np.unique(digests, axis=0, return_index=True)
    return Seen(
        domains=sorted({name for part in parts for name in part.domains}),
        digests=digests[firsts],
        fingerprints=np.concatenate([part.fingerprints for part in parts])[firsts],
        unrecorded=sorted({name for part in parts for name in part.unrecorded}),
    )


def is_named_for(name: str, domain: str) -> bool:
    """Returns whether one name holds the other's words, as `IDRiD_2018` and `idrid` do."""
    ours, theirs = (re.findall(r"[^\W\d_]+|\d+", text.casefold()) for text in (name, domain))
    return "".join(ours) == "".join(theirs) or {*ours} <= {*theirs} or {*theirs} <= {*ours}


def require_unseen(seen: Seen, targets: pd.DataFrame, what: str, keep_overlap: bool) -> list[str]:
    """Refuses weights that saw a domain of the same name as a target, or any of its photographs.

    The result states what could not be compared, and with `keep_overlap` the published overlap.
    """
    statements = []
    for name, rows in targets[targets["row"] >= 0].groupby("domain"):
        remedy = f"hold out another domain, or make it again with --config.data.target={name}"
        errors.require(
            str(name).casefold() not in map(str.casefold, seen.domains),
            f"{what} was trained on {name}, which is a target here; {remedy}",
        )
        for other in seen.unrecorded:
            errors.require(
                not is_named_for(str(name), other),
                f"{what} was trained on {other}, which may be the target {name}; {remedy}. If "
                "it has other photographs, rename it",
            )
        leaked = copies_seen(seen, rows, was_audited=name in seen.held_out)
        if leaked.empty:
            continue
        partners = protocols.overlapping(str(name), seen.domains)
        errors.require(
            keep_overlap and partners,
            f"{what} was trained on copies of {len(leaked)} photographs of the target {name} "
            f"(such as {leaked.iloc[0]}); {remedy}"
            + protocols.overlap_hint(str(name), seen.domains),
        )
        statements.append(
            f"Weights that were trained on {partners[0]} have seen {len(leaked)} photographs of "
            f"the target {name}, as published."
        )
    if seen.unrecorded and len(targets):
        statements.append(
            f"The targets may not be unseen: {what} has no record of its photographs from "
            f"{', '.join(seen.unrecorded)}, so only those names were compared."
        )
    return statements


def copies_seen(seen: Seen, rows: pd.DataFrame, was_audited: bool = False) -> pd.Series:
    """Returns the names of those of a target's photographs that the weights have seen."""
    both, count = of(rows, earlier=seen), len(seen.digests)
    digests = both.digests.view("S32").ravel()
    # The search for copies is approximate, so one that has been made is not second-guessed.
    if was_audited:
        return rows["image"][np.isin(digests[count:], digests[:count])]
    groups = duplicates.groups(both.fingerprints, digests)
    return rows["image"][(groups[count:] >= 0) & np.isin(groups[count:], groups[:count])]


def save(
    path: Path, seen: Seen, details: Mapping[str, Any], tensors: Mapping[str, Any] | None = None
) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "domains": seen.domains,
        "held_out": seen.held_out,
        "details": details,
    }
    if seen.unrecorded:
        record["unrecorded"] = seen.unrecorded
    tensors = {**(tensors or {}), _DIGESTS: seen.digests, _FINGERPRINTS: seen.fingerprints}
    tensor_files.write(path, tensors, {tensor_files.RECORD: json.dumps(record)})


def read(path: Path) -> tuple[Seen, dict[str, Any]] | None:
    """Returns the record and its details, or None for a file that drjax did not write."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if tensor_files.RECORD not in (file.metadata() or {}):
                return None
            record = json.loads(file.metadata()[tensor_files.RECORD])
            files.check_version(path, record["format_version"], FORMAT_VERSION)
            tensors = file.get_tensor(_DIGESTS), file.get_tensor(_FINGERPRINTS)
            unrecorded = tuple(record.get("unrecorded", ()))
            seen = Seen(record["domains"], record["held_out"], *tensors, unrecorded)
            return seen, record["details"]
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise errors.DrjaxError(f"{path} is damaged; copy it again from its run") from error


def domains_in(origin: Mapping[str, Any]) -> list[str]:
    """Returns all that a model's weights have seen, from its record of how it was made."""
    return sorted({name for key in origin if key.endswith("domains") for name in origin[key]})
