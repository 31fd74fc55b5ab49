"""Whose photographs these are, and how an eye's or a patient's result follows from them."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax import errors
from drjax.data import folders, manifest
from drjax.data.images import dicom, photographs
from drjax.data.labels import columns, grades, label_tables, names, tables

COLUMNS = ["patient", "eye", "eye_grade", "patient_grade", "patient_refer"]


class Identity(NamedTuple):
    patient: str = ""
    eye: str = ""
    scope: str = ""  # The folder within which this patient is one person; empty for everywhere


def identify(name: str, source: photographs.Source, listed: Identity) -> Identity:
    """Patient and eye each come from a table, or else from DICOM tags, or else from the name.

    Two folders may well number their patients alike, so a name counts only in its own.
    """
    if listed.patient.lower() in grades.MISSING:
        listed = listed._replace(patient="")
    claims = [listed]
    is_complete = listed.patient and names.eye(listed.eye)
    if (
        not is_complete
        and isinstance(source, Path)
        and source.is_file()
        and folders.is_dicom(source)
    ):
        claims.append(Identity(*dicom.patient_and_eye(source)))
    claims.append(Identity(*names.patient_and_eye(name), scope=posixpath.dirname(name) or "."))
    naming = next((claim for claim in claims if claim.patient), listed)
    eyes = [names.eye(claim.eye) for claim in claims]
    return naming._replace(eye=next(filter(None, eyes), ""))


def of_files(paths: Sequence[Path], given: Sequence[Path]) -> pd.DataFrame:
    """Each file's `Identity`. The table is a `labels.csv` in one of the `given` folders."""
    listed = {path: x for folder in given for path, x in _listed(folder, paths).items()}
    rows = [identify(path.as_posix(), path, listed.get(path, Identity())) for path in paths]
    return pd.DataFrame(rows, columns=Identity._fields, dtype=object)


def worst(rows: pd.DataFrame, unit: list[str]) -> pd.DataFrame:
    """The `grade` and `refer` of each eye or patient, by the columns of `unit`.

    The worst photograph decides, and a negative grade is none. A patient who is not referred, and
    has an eye with no graded photograph, has no grade.
    """
    eye = list(dict.fromkeys([*unit, "eye"]))
    is_unseen = rows.groupby(eye)["grade"].transform("max") < 0
    results = rows.assign(is_unseen=is_unseen).groupby(unit)[["grade", "refer", "is_unseen"]].max()
    is_settled = results["refer"] | ~results.pop("is_unseen")
    return results.assign(grade=results["grade"].where(is_settled, grades.BLANK))


def results(graded: pd.DataFrame, who: pd.DataFrame) -> pd.DataFrame:
    """The `COLUMNS` for a table with `grade` and `refer`."""
    rows = who.assign(
        grade=graded["grade"].fillna(grades.BLANK).astype(int),
        refer=graded["refer"].fillna(0).astype(bool),
    )[who["patient"] != ""]

    def of_each_row(unit: list[str], among: pd.DataFrame) -> pd.DataFrame:
        joined = among[unit].join(worst(among, unit), on=unit)[["grade", "refer"]]
        return joined[joined["grade"] >= 0].astype("Int64")

    eyes = of_each_row(["scope", "patient", "eye"], rows[rows["eye"] != ""])
    people = of_each_row(["scope", "patient"], rows)
    return who.assign(
        eye_grade=eyes["grade"], patient_grade=people["grade"], patient_refer=people["refer"]
    )[COLUMNS]


def _listed(folder: Path, paths: Sequence[Path]) -> dict[Path, Identity]:
    table = folder / manifest.LABELS
    inside = [path for path in paths if path.is_relative_to(folder)] if table.is_file() else []
    if not inside:
        return {}
    present = [path.relative_to(folder).as_posix() for path in inside]
    listed: dict[Path, Identity] = {}
    for rows in _read(table):
        fits = names.candidates(label_tables.image_names(rows["image"], table), present)
        for (place, image, patient, eye), numbers in zip(rows.itertuples(), fits, strict=True):
            errors.require(
                len(numbers) < 2,
                f"{table}, {place}: {image} matches {len(numbers)} photographs; give its path",
            )
            claim = Identity("" if patient.lower() in grades.MISSING else patient, eye, str(folder))
            for number in numbers:
                errors.require(
                    listed.setdefault(inside[number], claim).patient == claim.patient,
                    f"{table}, {place}: {image} has two patients; keep one",
                )
    return listed


def _read(table: Path) -> list[pd.DataFrame]:
    """The `image`, `patient` and `eye` of each sheet."""
    roles = "image", "patient", "eye"

    def is_header(header: list[str]) -> bool:
        image, patient, eye = (columns.matches(header, role, {}) for role in roles)
        return bool(image and (patient or eye))

    sheets = []
    for sheet in tables.read(table, is_header):
        rows = pd.DataFrame(index=sheet.index)
        for role in roles:
            headings = columns.matches(list(sheet), role, {})
            errors.require(len(headings) < 2, f"{table} has two {role} columns; remove one")
            rows[role] = sheet[headings[0]] if headings else ""
        sheets.append(rows[rows["image"] != ""])
    return sheets
