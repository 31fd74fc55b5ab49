"""What `drjax prepare` found, for the terminal and as a page."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from drjax import records
from drjax.data import audit, inventory, manifest
from drjax.data.labels import grades
from drjax.report import page

_MAX_GROUPS, _MAX_COPIES = 24, 4  # That the page shows


class Summary(NamedTuple):
    counts: pd.DataFrame  # Domain by grade
    details: dict[str, list[str]]  # By domain
    warnings: list[str]
    findings: list[str]
    groups: list[pd.DataFrame]  # Some groups of copies, the most harmful first


def make(
    listings: Mapping[str, manifest.Listing],
    table: pd.DataFrame,
    others: pd.DataFrame,
    findings: audit.Findings,
) -> Summary:
    """`table` is an inventory's, and `others` has the files that are not photographs."""
    counts, details = {}, {}
    for name, listing in listings.items():
        rows = table[table["domain"] == name]
        given = rows["grade"][rows["status"] == records.OK]
        by_grade = [(given == grade).sum() for grade in range(records.NUM_GRADES)]
        counts[name] = [*by_grade, (given < 0).sum(), len(rows) - len(given), len(rows)]
        patients = rows["patient"][rows["patient"] != ""].nunique()
        skipped = others[(others["domain"] == name) & ~others["status"].isin(manifest.READ)]
        details[name] = [
            f"read as {listing.layout}, with {patients or 'no'} patient ids",
            *(f"left out: {line}" for line in inventory.left_out(rows)),
            *(f"skipped: {line}" for line in inventory.left_out(skipped)),
        ]
    headings = [*(f"grade {n}" for n in range(records.NUM_GRADES)), "unlabelled", "left out", "all"]
    warnings = [f"{name}: {note}" for name, listing in listings.items() for note in listing.notes]
    warnings += [
        f"{name}: {listing.wrong_scale}. Training and scoring stop until then"
        for name, listing in listings.items()
        if listing.wrong_scale
    ]
    warnings += [f"not read: {line}" for line in inventory.left_out(others[others["domain"] == ""])]
    return Summary(
        pd.DataFrame.from_dict(counts, orient="index", columns=headings),
        details,
        warnings,
        _sentences(findings),
        _groups(table),
    )


def text(summary: Summary) -> str:
    lines = [summary.counts.to_string(), ""]
    for name, (first, *rest) in summary.details.items():
        lines += [f"{name}: {first}", *(f"  {line}" for line in rest)]
    lines += [f"Warning: {warning}." for warning in summary.warnings]
    lines += ["", "Leakage audit", *(f"  {finding}" for finding in summary.findings)]
    for group in summary.groups[:3]:
        lines.append(f"  For example: {' = '.join(group['domain'] + '/' + group['image'])}")
    return "\n".join([*lines, ""])


def html(title: str, summary: Summary, sheet: Image.Image, pixels: np.ndarray) -> str:
    groups = [
        [
            {
                "name": f"{row.domain}/{row.image}",
                "grade": grades.REASONS.get(row.grade, f"grade {row.grade}"),
                "url": page.picture(Image.fromarray(pixels[row.row]).resize((160, 160))),
            }
            for row in group.itertuples()
        ]
        for group in summary.groups
    ]
    return page.template("data.html").render(
        title=title, summary=summary, sheet=page.picture(sheet), groups=groups
    )


def _sentences(findings: audit.Findings) -> list[str]:
    lines = [f"Photographs with copies within {name}: {n}." for name, n in findings.within.items()]
    lines += [
        f"Photographs in {' and '.join(names)} at once: {count}. Training drops a source's copy "
        "of a target's photograph."
        for names, count in findings.across.items()
    ]
    if findings.conflicts:
        lines.append(
            f"Photographs whose copies have conflicting grades: {findings.conflicts}. "
            "Training leaves them out."
        )
    for kind, counts in ("Patients", findings.split_patients), ("Copies", findings.split_copies):
        lines += [
            f"{kind} on both sides of the published split of {name}: {count}. Training keeps each "
            "on one side."
            for name, count in counts.items()
        ]
    unsure = [
        f"Photographs without a patient in {name}: {count}. One person's may lie on both sides of "
        "a split; a patient column in the labels prevents that."
        for name, count in findings.nameless.items()
    ]
    if unsure:
        return [*(lines or ["No duplicates."]), *unsure]
    return lines or ["No duplicates, and no patient on both sides of a published split."]


def _groups(table: pd.DataFrame) -> list[pd.DataFrame]:
    copied = table[table["copies"] >= 0]
    harm = copied.groupby("copies")[["domain", "grade"]].nunique()
    worst = harm.sort_values(["domain", "grade"], ascending=False, kind="stable").index
    groups = (copied[copied["copies"] == number] for number in worst)
    return [group.head(_MAX_COPIES) for group in itertools.islice(groups, _MAX_GROUPS)]
