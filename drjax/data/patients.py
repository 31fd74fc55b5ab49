"""Whose photograph this is, of which eye and from which visit: one rule for all commands."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax.data import folders
from drjax.data.images import dicom, photographs
from drjax.data.labels import dates, grades, names

EYES = "left", "right"
_PLACEHOLDER = re.compile(
    r"anon(ym(i[sz]ed|ous))?|de-?identified|removed|none|no[ _-]?id|patient([ _]?id)?|id|x+|\W+",
    re.IGNORECASE,
)


class Identity(NamedTuple):
    patient: str = ""
    eye: str = ""
    scope: str = ""  # The folder or issuer within which this id is one person
    visit: str = ""
    issuer: str = ""
    only_eye: str = ""  # If a table says that no other can be photographed
    placeholder: str = ""  # What stood for the patient, and names nobody


def identify(name: str, source: photographs.Source, *stated: Identity) -> Identity:
    """Each part comes from the first to have it: what the user `stated`, DICOM tags, the name.

    Two folders may well number their patients alike, so a name counts only in its own.
    """
    claims = list(stated)
    if isinstance(source, Path) and source.is_file() and folders.is_dicom(source):
        tags = dicom.tags(source)
        date = dates.normalize([tags.date])[0]
        claims.append(Identity(tags.patient, tags.eye, tags.issuer, date, tags.issuer))
    patient, eye, date = names.claims(name)
    claims.append(Identity(patient, eye, home(name), date))
    ids = [claim.patient for claim in claims if claim.patient.lower() not in grades.MISSING]
    real = [patient for patient in ids if not _PLACEHOLDER.fullmatch(patient)]
    naming = next((claim for claim in claims if claim.patient in real), Identity())
    return naming._replace(
        eye=_first(names.eye(claim.eye) for claim in claims),
        visit=_first(claim.visit for claim in claims),
        placeholder=_first(patient for patient in ids[:1] if patient not in real),
    )


def table(identities: Iterable[Identity]) -> pd.DataFrame:
    """`P12` and `p12` are one patient, who is spelt as at first."""
    who = pd.DataFrame(identities, columns=Identity._fields, dtype=object)
    spellings: dict[str, str] = {}
    patients = [spellings.setdefault(name.casefold(), name) for name in who["patient"]]
    return who.assign(patient=pd.Series(patients, dtype=object))


def home(name: str) -> str:
    """A file's folder. One that is named for an eye does not part a patient's photographs."""
    return "/".join(x for x in posixpath.dirname(name).split("/") if not names.eye(x)) or "."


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


def _first(texts: Iterable[str]) -> str:
    return next(filter(None, texts), "")
