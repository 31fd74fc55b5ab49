"""Patients' ids: which name nobody, and which two can be one person's."""

import re

from drjax.data.labels import grades
from drjax.identity import dates, words

CAMERA_WORDS = "img|image|imagen|imagem|im|dsc[nf]?|pxl|photo|foto|pic|bild|scan|capture|fundus"
_FILLER = re.compile(
    r"((anon(ym(i[sz]ed|ous|e|o)?|imo)?|de-?identified|removed|none|no|patient|id|test|demo|dummy"
    r"|temp|new|default|missing|pending|tbd|unk(nown)?|unbekannt|inconnu|desconocido|desconhecido"
    r"|emergency|j(ohn|ane)[ _^-]?doe)[ _^-]?)+|x+|\W+|-1"
)
_FILLER_DIGITS = re.compile(r"9{5,}|(\d)\1{6,}|0?12345678(9|90)?")
_DAMAGED = re.compile(  # By a spreadsheet
    r"\d([.,]\d+)?e\+\d+|\d[.,]\d+e\d+"  # Rounded
    r"|[1-9]\d{14}0+"  # Cut to 15 digits
    r"|#(value!|ref!|name\?|num!|div/0!|null!)"
    rf"|\d\d?[-. ]({'|'.join(dates.MONTHS)})|({'|'.join(dates.MONTHS)})[-. ]\d\d"  # Made a date
    r"|\d{4}-\d\d-\d\d 00:00:00|\d\d?/\d\d?/\d{4}"
)


def is_blank(text: str) -> bool:
    return text.lower() in grades.MISSING


def names_nobody(text: str) -> bool:
    """A filler, or what a spreadsheet has left of an id."""
    plain = words.plain(text)
    digits = re.sub(r"[\W_]+", "", plain)
    return any(
        [_FILLER.fullmatch(plain), _FILLER_DIGITS.fullmatch(digits), _DAMAGED.fullmatch(plain)]
    )


def is_zero(text: str) -> bool:
    """The commonest filler, but also where some count from."""
    return set(words.pieces(text)) == {"0"}


def is_cameras_number(text: str) -> bool:
    return bool(re.fullmatch(rf"({CAMERA_WORDS})[\d _-]+", words.plain(text)))


def agree(a: str, b: str) -> bool:
    """Whether two sources can mean one person: `Patient001` and `1`, but not `A1` and `B1`."""
    ours, theirs = words.pieces(a), words.pieces(b)
    if _is_alike(ours, theirs):
        return ours == theirs
    numbers = [{x for x in pieces if x.isdigit()} for pieces in (ours, theirs)]
    fewer, more = sorted(numbers if all(numbers) else map(set, (ours, theirs)), key=len)
    return fewer <= more


def are_of_one_kind(a: str, b: str) -> bool:
    """As `P12` and `P13` are."""
    return re.sub(r"\d", "0", words.plain(a)) == re.sub(r"\d", "0", words.plain(b))


def _is_alike(ours: list[str], theirs: list[str]) -> bool:
    """Numbers stand in the same places, and no word is short for the other's."""
    if [x.isdigit() for x in ours] != [x.isdigit() for x in theirs]:
        return False
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b and not a.isdigit()]
    return not pairs or not all(a.startswith(b) or b.startswith(a) for a, b in pairs)
