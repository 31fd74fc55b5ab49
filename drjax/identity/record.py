"""The one record of whose photograph it is, and how two such records compare."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from drjax.identity import dates, ids, words

# The sources of an identity, as messages name them
TABLE, PATTERN, FORM, TAGS = "the table", "--names", "the form", "DICOM"
NAME, FOLDER = "the name", "the folder"
# Keys of `Identity.person` and `Identity.details`. A column's key starts with COLUMN.
PERSON_NAME, BIRTH_DATE, SEX = "name", "birth date", "sex"
FILE_NAME, FOLDER_NAME, ID_IN_NAME, YEAR = "file name", "folder", "id in the name", "path's year"
OF_THE_PATH = FILE_NAME, FOLDER_NAME, ID_IN_NAME, YEAR
SECTION, COLUMN = "table, sheet or section", "column "
UNREAD_TABLE = "a table that may say whose it is cannot be read"  # A `conflict`


class Candidate(NamedTuple):
    """A patient to whom a photograph may belong, though it is not filed under her."""

    key: str  # One of her `Identity.keys`
    scope: str | None = None  # None stands for any.


class Identity(NamedTuple):
    """What one source says of a photograph, or what `sources.identify` makes of them all.

    `(scope, patient)` is a person, and with `visit` an encounter.
    """

    patient: str = ""
    eye: str = ""
    scope: str = ""  # The folder or issuer within which this id is one person
    visit: str = ""
    only_eye: str = ""  # The eye, if the other is stated to be one that cannot be photographed
    issuer: str = ""
    study: str = ""
    person: Mapping[str, str] = {}  # These must agree in all of a patient's photographs.
    details: Mapping[str, str] = {}  # These are not understood, and must agree within a visit.
    conflict: str = ""  # How its sources contradict each other
    candidates: Sequence[Candidate] = ()
    source: str = TABLE  # Of the patient
    id_in_name: str = ""
    placeholder: str = ""  # What stood for the patient, and names nobody
    file_day: str = ""  # When a watched file was written, which is its visit if nothing names one

    @property
    def patient_key(self) -> tuple[str, str]:
        return self.scope, words.folded(self.patient)

    @property
    def visit_key(self) -> tuple[str, str, str]:
        return *self.patient_key, self.visit or self.file_day

    @property
    def keys(self) -> tuple[str, str, str]:
        """Returns the id, the study, and the name with the birth date, or "" for each unknown."""
        name, born = self.person.get(PERSON_NAME), self.person.get(BIRTH_DATE)
        return (
            ids.loose(self.patient),
            f"study:{self.study}" if self.study else "",
            f"person:{name}:{born}" if name and born else "",
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Identity":
        identity = cls(**stored)
        return identity._replace(candidates=tuple(Candidate(*pair) for pair in identity.candidates))


def other_person(a: Identity, b: Identity) -> str:
    """Returns what shows that they are two people, if anything. A middle name may be left out."""
    for key in sorted(a.person.keys() & b.person.keys()):
        fewer, more = sorted([set(a.person[key].split()), set(b.person[key].split())], key=len)
        if not fewer <= more:
            return key
    return ""


def differences(a: Identity, b: Identity) -> list[str]:
    """Returns the details in which they differ.

    The files of one DICOM study, or of one named person on one day, may lie anywhere.
    """
    keys = [key for key, value in a.details.items() if b.details.get(key, value) != value]
    is_one_study = a.study and a.study == b.study
    is_named_and_dated = all(PERSON_NAME in who.person and who.visit for who in (a, b))
    if is_one_study or is_named_and_dated:
        return [key for key in keys if key not in OF_THE_PATH]
    return keys


def may_be_one_visit(a: Identity, b: Identity) -> bool:
    """The day on which a file was written parts it from no visit that another file states."""
    is_either_stated = a.file_day and b.file_day and (a.visit or b.visit)
    if is_either_stated or not (a.patient and b.patient):
        return dates.may_be_one(a.visit, b.visit)
    return dates.may_be_one(a.visit or a.file_day, b.visit or b.file_day)
