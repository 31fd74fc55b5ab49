"""What sets two photographs of one id apart: another person, another sitting, or a detail.

drjax does not try to understand all that a path or a table says. It removes what it knows to be
harmless, such as the eye, the field and a counter. Whatever is left must agree.
"""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from drjax.data.images import dicom, photographs
from drjax.data.labels import columns
from drjax.identity import dates, eyes, ids, names, words

STUDY, DATE, NAME, BIRTH_DATE = "study", "date", "name", "birth date"
_FOLDER, _FILE_NAME = "folder", "file name"
_HARMLESS_WORDS = re.compile(
    r"(mac(ula|ular)?|makula|fovea|dis[ck]o?|optic|onh|papill[ae]|nasal|temporal|superior|inferior"
    r"|cent(re|er|ral|red|ered)|peripher(y|al)|field|campo|champ|feld|f|retina|colou?r|cfp|rgb"
    r"|redfree|red|free|fa|faf|ir|oct|anterior|external|retake|repeat|redo|again|extra|bis|take|try"
    rf"|shot|copy|of|{'|'.join(eyes.NOUNS)}|{ids.CAMERA_WORDS})s?\d*"
)
_NUMBERED_VISIT = re.compile(
    r"(?<![a-z])(v|t|tp|visit[ae]?|besuch|termin|session|exam|study|round|day|week|month|year)"
    r"[ _-]?\d+"
)
_CAMERAS_COUNTER = re.compile(rf"(?<![a-z])({ids.CAMERA_WORDS})[ _-]?\d+")
_COUNTER = re.compile(r"0*1?\d|[a-e]")  # A larger number may be a year.
_SHORT_DATE = re.compile(
    r"(19|20)\d\d([01]\d)?|\d\d[01]\d[0-3]\d|[0-3]\d[01]\d\d\d|[01]\d[0-3]\d\d\d"
)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_TIME_OF_DAY = re.compile(r"\d\d?[:.h]\d\d([:.,]\d+)*( ?[ap]m)?|0[.,]\d+|\d{6}")
_SPREADSHEETS_DAY = re.compile(r"(4\d{4})([.,]\d+)?")
# Of headings. One is harmless only if the whole of it is known: `time`, but not `timepoint`.
_OF_A_PERSON = re.compile(
    r"(patients?|paciente|patienten|first|last|sur|fore|given|family|full|vor|nach|pre|sobre)*"
    r"(name|nom|nom(br)?e|apellidos?|initials)((of|del?|d[oua])?(patient|paciente))?"
    r"|sex[eo]?|gender|geschlecht"
    r"|(nhs|national|insurance|socialsecurity)(id|no|number)|ssn|cpf|dni"
)
_OF_A_SITTING = re.compile(
    r"[ck]lini|site|hospital|hopital|cent(re|er|ro)$|practice|praxis|location|issuer|accession"
    r"|year|month|week|visit|session|round|encounter|timepoint|followup|appointment|^age"
)
_OF_A_TIME = re.compile("time|hora|heure|zeit")
_OF_A_NOTE = re.compile(r"(note|comment|remark)s?( \d+)?")
_OF_A_PICTURE = re.compile(
    r"((image|photo|picture)(id|no|number|type)?|dr|icdr|retinopathy|macular|o?edema|dme|riskof"
    r"|final|overall|left|right|eye|grade|level|label|diagnosis|quality|gradable|gradability|score"
    r"|field|view|file(name)?|path|width|height|size|split|retake|attempt)+( \d+)?"
)


class Marks(NamedTuple):
    """Each maps what was read, such as `folder`, to its value."""

    person: Mapping[str, str] = {}  # Where two photographs have one of these, it must agree.
    sitting: Mapping[str, str] = {}  # And these, for them to be the two eyes of one visit
    details: Mapping[str, str] = {}  # And all of these, for one to make good the other

    def joined(self, other: "Marks") -> "Marks":
        return Marks(*({**theirs, **ours} for ours, theirs in zip(self, other, strict=True)))


def other_person(a: Marks, b: Marks) -> str:
    """What shows that they are two people's, if anything. A middle name may be left out."""
    for key in a.person.keys() & b.person.keys():
        fewer, more = sorted((set(x.person[key].split()) for x in (a, b)), key=len)
        if not fewer <= more:
            return key
    return ""


def other_sitting(a: Marks, b: Marks, *, in_detail: bool = False) -> str:
    """What sets them apart, if anything. One DICOM study's files may lie anywhere."""
    keys = [key for key, value in a.sitting.items() if b.sitting.get(key, value) != value]
    if in_detail:
        keys += [
            key for key in {**a.details, **b.details} if a.details.get(key) != b.details.get(key)
        ]
    if STUDY in a.details and a.details[STUDY] == b.details.get(STUDY):
        keys = [key for key in keys if key not in (_FOLDER, _FILE_NAME)]
    return keys[0] if keys else ""


def home(image: str, spellings: eyes.Spellings = eyes.USUAL) -> str:
    """A file's folder. One that is named for an eye or a field does not part a patient's files."""
    folders = image.split("/")[:-1]
    return "/".join(x for x in folders if not is_within_a_visit(x, spellings)) or "."


def is_harmless(word: str) -> bool:
    return bool(_HARMLESS_WORDS.fullmatch(word))


@functools.lru_cache(1024)
def is_within_a_visit(folder: str, spellings: eyes.Spellings) -> bool:
    """As `left`, `OD_macula` and `field 2` are."""
    said = re.sub(r"(field|campo|champ|feld)[ _-]?\d", "field", words.plain(folder))
    fields = r"mac(ula|ular)?|makula|dis[ck]o?|papill[ae]|nasal|temporal|field|cent(red|ered)"
    rest = " ".join(x for x in words.split(said) if not re.fullmatch(fields, x))
    return bool(words.split(said) and not rest) or bool(spellings.of_folder(rest))


def of_path(image: str, patient: str, spellings: eyes.Spellings) -> Marks:
    """`patient` is as the path spells it, and is empty if the path names none.

    A name that does not say whose it is may be anything, so there its words are mere details.
    """
    name = words.plain(names.stem(image))
    name = _without(name, words.plain(patient))
    found, name = dates.take(name)
    sure, short = _eye_words(spellings)  # `Li` and `Le` are surnames too.
    name = sure.sub(" ", name) if sure.search(name) else short.sub(" ", name, count=1)
    visits = [match[0] for match in _NUMBERED_VISIT.finditer(name)]
    name = _CAMERAS_COUNTER.sub(" ", _NUMBERED_VISIT.sub(" ", name))
    rest = [x for x in words.split(name) if not is_harmless(x)]
    when = [*(date.text for date in found), *visits]
    when += [x for x in rest if _is_part_of_a_date(x) and not found]
    spoken = [x for x in rest if x.isalpha() and (len(x) > 1 or not x.isascii())]
    initials = [x for x in rest if spoken and x.isalpha() and x not in spoken]
    counters = [x for x in rest if _COUNTER.fullmatch(x) and x not in initials]
    is_own_number = not patient and len(rest) == 1 and not spoken
    if len(counters) == 1 or is_own_number:
        rest.remove(counters[0] if counters else rest[0])
    sitting = {
        _FOLDER: home(image, spellings),
        _FILE_NAME: " ".join(when + (spoken + initials if patient else [])),
    }
    return Marks(sitting=sitting, details={_FILE_NAME: " ".join(rest)})


def of_tags(tags: dicom.Tags) -> Marks:
    """Some cameras begin a study for each eye, so on a known day a study is a detail."""
    name = " ".join(words.split(tags.name))
    person = {NAME: "" if ids.names_nobody(name) else name, BIRTH_DATE: tags.birth_date}
    person["sex"] = tags.sex if tags.sex in ("F", "M") else ""
    sitting = {"issuer": tags.issuer, STUDY: "" if tags.date else tags.study}
    sitting["day of the picture"] = tags.picture_date  # A camera may add to an old study.
    return Marks(*(_filled(x) for x in (person, sitting, {STUDY: tags.study})))


def of_cells(cells: Mapping[str, str]) -> Marks:
    """Of the columns of a row that have no role, by their headings."""
    person, sitting, details = {}, {}, {}
    for heading, cell in _filled(cells).items():
        key, name, (found, rest) = f"column {heading}", words.plain(heading), dates.take(cell)
        value = " ".join([*(date.text for date in found), *words.split(rest)])
        if cell.lower().endswith(photographs.SUFFIXES):
            continue
        if _OF_A_PERSON.fullmatch(name) or columns.OF_BIRTH.search(heading):
            person[key] = value
        elif found:
            sitting[key] = details[key] = " ".join(date.text for date in found)
        elif _OF_A_PICTURE.fullmatch(name):
            continue
        elif day := _SPREADSHEETS_DAY.fullmatch(cell):
            sitting[key] = details[key] = day[1]
        elif _OF_A_SITTING.search(name) or columns.OF_A_DAY.search(heading):
            sitting[key] = details[key] = value
        elif _OF_A_NOTE.fullmatch(name):
            details |= _filled({key: " ".join(_YEAR.findall(cell))})
        elif not (_OF_A_TIME.search(name) and _TIME_OF_DAY.fullmatch(rest)):
            details[key] = value
    return Marks(person, sitting, details)


@functools.cache
def _eye_words(spellings: eyes.Spellings) -> list[re.Pattern[str]]:
    forms = spellings.expression(is_sure=True), spellings.expression()
    return [re.compile(rf"(?<![a-z]){words.plain(form)}(?![a-z])") for form in forms]


def _without(name: str, patient: str) -> str:
    """The id counts where it stands alone: `1` is not taken out of `2021`."""
    start = name.find(patient) if patient else -1
    while start >= 0:
        before, after = name[:start], name[start + len(patient) :]
        if not (before[-1:].isalnum() or after[:1].isalnum()):
            return f"{before} {after}"
        start = name.find(patient, start + 1)
    return name


def _is_part_of_a_date(word: str) -> bool:
    """As `2024`, `010325`, `march` and `mar25` may be."""
    return bool(_SHORT_DATE.fullmatch(word)) or word.strip("0123456789") in dates.MONTHS


def _filled(values: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in values.items() if value}
