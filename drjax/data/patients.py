"""Whose photograph this is, of which eye and from which visit: one rule for all commands."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from drjax.data import folders, sittings
from drjax.data.images import dicom, photographs
from drjax.data.labels import grades
from drjax.identity import dates, eyes, ids, names

EYES = eyes.BOTH
TABLE, PATTERN, TAGS, NAME, FOLDER = "the table", "--names", "DICOM", "the name", "the folder"
_UID = re.compile(r"\d+(\.\d+){4,}")  # DICOM's, whose numbers can look like dates
_FIRST_VISIT = "1995"  # An earlier date in a name is that of a birth.


class Identity(NamedTuple):
    """What one source says of a photograph, or what `resolve` makes of them all."""

    patient: str = ""
    eye: str = ""
    scope: str = ""  # The folder or issuer within which this id is one person
    visit: str = ""
    issuer: str = ""
    only_eye: str = ""  # If a table says that no other can be photographed
    placeholder: str = ""  # What stood for the patient, and names nobody
    source: str = TABLE  # Of the patient
    conflict: str = ""  # How its sources contradict each other
    rivals: Sequence[str] = ()  # Other patients whose it may be
    marks: sittings.Marks = sittings.Marks()

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Identity":
        """Undoes `json.dumps`."""
        identity = cls(*stored)
        return identity._replace(
            rivals=tuple(identity.rivals), marks=sittings.Marks(*identity.marks)
        )


def identify(name: str, source: photographs.Source | None, listed: Identity) -> Identity:
    """For a data set, whose records are not read for tags, and which may count patients from 0."""
    identity = resolve(name, read_tags(source) if isinstance(source, Path) else None, listed)
    if ids.is_zero(listed.patient):
        return identity._replace(patient=listed.patient, scope=listed.scope)
    return identity


def read_tags(source: photographs.Source) -> dicom.Tags | None:
    """None unless it is a DICOM file."""
    if isinstance(source, Path) and not folders.is_dicom(source):
        return None
    try:
        with photographs.open_source(source) as file:
            return dicom.tags(file) if dicom.is_dicom(file) else None
    except OSError:
        return None


def resolve(
    name: str,
    tags: dicom.Tags | None,
    *stated: Identity,
    root: str = "",
    spellings: eyes.Spellings = eyes.USUAL,
) -> Identity:
    """Each part comes from the first to have it: what the user `stated`, DICOM tags, the path.

    Any source that says otherwise is a `conflict`. Two folders may well number their patients
    alike, so a name counts only in its own. The folders down to `root` name no eye and no day.
    """
    claims = [*stated, *(_of_tags(tags) if tags else ())]
    of_name, of_folder = _of_path(name, root, _first(x.patient for x in claims), spellings)
    claims.append(of_name)
    given = [x for x in claims if not ids.is_blank(x.patient)]
    real = [x for x in given if not _is_placeholder(x, of_name)]
    naming = real[0] if real else Identity(source="")
    rivals = [x for x in real if _names_another(x, naming, stated)]
    sides = [x._replace(eye=spellings.of_cell(x.eye)) for x in (*claims, of_folder)]
    days = [x for x in claims if dates.read(x.visit)]
    conflicts = [
        _contradiction("patient", [naming, *rivals], lambda a, b: False),
        _contradiction("eye", sides, str.__eq__),
        _contradiction("visit", days, dates.may_be_one),
        _contradiction("visit", [x for x in stated if x.source == TABLE], dates.may_be_one),
    ]
    in_path = _first(x.patient for x in real if x.source in (PATTERN, NAME) and _is_sure(x))
    marks = sittings.of_path(name, in_path, spellings)
    marks = marks.joined(sittings.Marks(sitting={sittings.DATE: days[0].visit} if days else {}))
    for claim in claims:
        if key := sittings.other_person(marks, claim.marks):
            conflicts.append(f"two rows differ in the {key}")
        marks = marks.joined(claim.marks)
    return naming._replace(
        eye=_first(x.eye for x in sides),
        visit=_first(x.visit for x in (*claims, of_folder)),
        placeholder=_first(x.patient for x in given[:1] if x not in real),
        conflict="; ".join(dict.fromkeys(filter(None, conflicts))),
        rivals=tuple([x.patient for x in rivals] + [x for claim in stated for x in claim.rivals]),
        marks=marks,
    )


def spelt_alike(identities: Iterable[Identity]) -> list[Identity]:
    """`P12` and `p12` are one patient, who is spelt as at first."""
    spellings: dict[str, str] = {}
    return [
        x._replace(patient=spellings.setdefault(x.patient.casefold(), x.patient))
        for x in identities
    ]


def table(identities: Iterable[Identity]) -> pd.DataFrame:
    return pd.DataFrame(spelt_alike(identities), columns=Identity._fields, dtype=object)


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


def _of_tags(tags: dicom.Tags) -> list[Identity]:
    date = dates.normalize([tags.date])[0]
    of_image = Identity(tags.patient, tags.eye, tags.issuer, date, tags.issuer, source=TAGS)
    of_series = Identity(eye=tags.eye_of_series, source="DICOM's series")
    return [of_image._replace(marks=sittings.of_tags(tags)), of_series]


def _of_path(
    name: str, root: str, known_id: str, spellings: eyes.Spellings
) -> tuple[Identity, Identity]:
    """What the name says, and what its folders do. Their date may be an export's, and so yields."""
    *above, _ = name.removeprefix(root).split("/")

    def day(text: str) -> str:
        text = text.replace(known_id, " ") if dates.take(known_id)[0] else text
        return _latest_day(_UID.sub(" ", text))

    patient, eye = names.claims(name, spellings)
    scope, eye_of_folder = sittings.home(name, spellings), spellings.of_folder("".join(above[-1:]))
    return (
        Identity(patient, eye, scope, day(names.stem(name)), source=NAME),
        Identity(eye=eye_of_folder, visit=day("/".join(above)), source=FOLDER),
    )


def _latest_day(text: str) -> str:
    found = sorted(dates.take(text)[0], key=lambda date: max(date.readings))
    return found[-1].text if found and max(found[-1].readings) >= _FIRST_VISIT else ""


def _is_placeholder(claim: Identity, of_name: Identity) -> bool:
    """Zero is a patient where the file's own name says so."""
    if ids.is_zero(claim.patient):
        return claim.source != PATTERN and not ids.is_zero(of_name.patient)
    return ids.names_nobody(claim.patient)


def _is_sure(claim: Identity) -> bool:
    """Whether its patient is not just the camera's number for the file."""
    return claim.source != NAME or not ids.is_cameras_number(claim.patient)


def _names_another(claim: Identity, naming: Identity, stated: Sequence[Identity]) -> bool:
    """A pattern has the last word on a name, unless that holds an id just like the patient's."""
    if claim is naming or not _is_sure(claim):
        return False
    if claim.source == naming.source:
        return claim.patient.casefold() != naming.patient.casefold()
    is_overruled = claim.source == NAME and any(x.source == PATTERN for x in stated)
    if is_overruled and not ids.are_of_one_kind(claim.patient, naming.patient):
        return False
    return not ids.agree(claim.patient, naming.patient)


def _contradiction(part: str, claims: list[Identity], agree: Callable[[str, str], bool]) -> str:
    said = [(claim.source, getattr(claim, part)) for claim in claims if getattr(claim, part)]
    for (source, value), (other, rival) in itertools.combinations(dict.fromkeys(said), 2):
        if not agree(value, rival):
            return f"its {part} is {value} by {source}, but {rival} by {other}"
    return ""


def _first(texts: Iterable[str]) -> str:
    return next(filter(None, texts), "")
