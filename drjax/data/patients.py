"""Whose photographs are being graded, and the results of each eye and patient."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.data import columns, dicom, folders, grades, labels, manifest, names, tables

COLUMNS = ["patient", "eye", "eye_grade", "patient_grade", "patient_refer"]


def identify(paths: Sequence[Path], given: Sequence[Path]) -> pd.DataFrame:
    """Each file's `patient` and `eye`, and the `scope` within which that patient is one person.

    They come from a `labels.csv` in a `given` folder, or else from DICOM tags, or else from the
    name. Two folders may well number their patients alike, so a name counts only in its own.
    """
    listed = {path: x for folder in given for path, x in _listed(folder, paths).items()}

    def one(path: Path) -> tuple[str, str, str]:
        claims = [listed.get(path, ("", "", ""))]
        if path.is_file() and folders.is_dicom(path):
            claims.append(("", *dicom.patient_and_eye(path)))
        claims.append((str(path.parent), *names.patient_and_eye(path.name)))
        scope, patient, _ = next((claim for claim in claims if claim[1]), claims[0])
        return scope, patient, next(filter(None, (names.eye(claim[2]) for claim in claims)), "")

    return pd.DataFrame(map(one, paths), columns=["scope", "patient", "eye"], dtype=object)


def results(graded: pd.DataFrame, who: pd.DataFrame) -> pd.DataFrame:
    """The `COLUMNS` for a table with `grade` and `refer`. The worst photograph decides.

    A patient who is not referred, and has an eye with no graded photograph, gets no result.
    """
    rows = who.join(graded[["grade", "refer"]])[who["patient"] != ""]
    by_eye = rows.groupby(["scope", "patient", "eye"])["grade"].transform("max")
    by_patient = rows.assign(is_unseen=by_eye.isna()).groupby(["scope", "patient"])
    worst = by_patient[["grade", "refer", "is_unseen"]].transform("max")
    is_settled = worst["refer"].eq(1).fillna(False) | ~worst["is_unseen"].astype(bool)
    return who.assign(
        eye_grade=by_eye.where(rows["eye"] != ""),
        patient_grade=worst["grade"].where(is_settled),
        patient_refer=worst["refer"].where(is_settled),
    )[COLUMNS]


def _listed(folder: Path, paths: Sequence[Path]) -> dict[Path, tuple[str, str, str]]:
    def is_header(header: list[str]) -> bool:
        image, patient, eye = (columns.matches(header, x, {}) for x in ("image", "patient", "eye"))
        return bool(image and (patient or eye))

    table, listed = folder / manifest.LABELS, dict[Path, tuple[str, str, str]]()
    inside = [path for path in paths if path.is_relative_to(folder)] if table.is_file() else []
    for sheet in tables.read(table, is_header) if inside else ():
        found = {
            role: columns.matches(list(sheet), role, {}) for role in ("image", "patient", "eye")
        }
        for role in (role for role, headings in found.items() if len(headings) > 1):
            raise errors.DrjaxError(f"{table} has two {role} columns; remove one")
        rows = pd.DataFrame({role: sheet[x[0]] if x else "" for role, x in found.items()})
        rows = rows[rows["image"] != ""]
        present = [path.relative_to(folder).as_posix() for path in inside]
        fits = names.candidates(labels.image_names(rows["image"], table), present)
        for (place, image, patient, eye), places in zip(rows.itertuples(), fits, strict=True):
            errors.require(
                len(places) < 2,
                f"{table}, {place}: {image} matches {len(places)} photographs; give its path",
            )
            claim = str(folder), "" if patient.lower() in grades.MISSING else patient, eye
            for path in (inside[number] for number in places):
                errors.require(
                    listed.setdefault(path, claim)[1] == claim[1],
                    f"{table}, {place}: {image} has two patients; keep one",
                )
    return listed
