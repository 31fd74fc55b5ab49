"""Patients' ids: which name nobody, and which two can be one person's."""

import functools
import re

from drjax.data.labels import grades
from drjax.identity import dates, words

NUM_REMEMBERED = 2**17  # A watched folder's ids are read again whenever a file arrives.
_FILLER = re.compile(
    r"((anon(ym(i[sz]ed|ous|e|o)?|imo)?|de-?identified|removed|none|no|patient|id|test|demo|dummy"
    r"|temp|new|default|missing|pending|tbd|unk(nown)?|unbekannt|inconnu|desconocido|desconhecido"
    r"|emergency|j(ohn|ane)[ _^-]?doe)[ _^-]?)+|x+|\W+|-1"
)
_FILLER_DIGITS = re.compile(r"9{5,}|(\d)\1{6,}|0?12345678(9|90)?")
_MONTH = "|".join(dates.MONTHS)
_DAMAGED_BY_A_SPREADSHEET = re.compile(
    r"\d([.,]\d+)?e\+\d+|\d[.,]\d+e\d+"  # Rounded
    r"|[1-9]\d{14}0+"  # Cut to 15 digits
    r"|#(value!|ref!|name\?|num!|div/0!|null!)"
    rf"|\d\d?[-. ]({_MONTH})|({_MONTH})[-. ]\d\d"  # Made a date
    r"|\d{4}-\d\d-\d\d 00:00:00|\d\d?/\d\d?/\d{4}"
)


def is_blank(text: str) -> bool:
    return text.lower() in grades.MISSING


def names_nobody(text: str) -> bool:
    """Returns whether it is a filler, or what a spreadsheet has left of an id."""
    plain = words.plain(text)
    return bool(
        _FILLER.fullmatch(plain)
        or _FILLER_DIGITS.fullmatch(re.sub(r"[\W_]+", "", plain))
        or _DAMAGED_BY_A_SPREADSHEET.fullmatch(plain)
    )


def is_zero(text: str) -> bool:
    """Zero is the commonest filler, but also where some count from."""
    return set(words.pieces(text)) == {"0"}


@functools.lru_cache(NUM_REMEMBERED)
def loose(text: str) -> str:
    """Returns what ids share that may be one, such as `P-007` and `p7`, or `12 34` and `1234.0`."""
    return " ".join(words.pieces("".join(words.split(text.removesuffix(".0")))))


def agree(a: str, b: str) -> bool:
    """Returns whether they can be one person, as `Patient001` and `1`, but not `A1` and `B1`."""
    ours, theirs = words.pieces(a), words.pieces(b)
    if _have_one_form(ours, theirs):
        return ours == theirs
    our_numbers, their_numbers = set(filter(str.isdigit, ours)), set(filter(str.isdigit, theirs))
    if our_numbers and their_numbers:
        return our_numbers <= their_numbers or their_numbers <= our_numbers
    return set(ours) <= set(theirs) or set(theirs) <= set(ours)


def look_alike(a: str, b: str) -> bool:
    """`P12` and `P13` do, but not the id `4711` and the counter `0001`."""
    ours, theirs = (re.sub(r"\d", "#", re.sub("^0", "o", words.plain(text))) for text in (a, b))
    return ours == theirs


def _have_one_form(ours: list[str], theirs: list[str]) -> bool:
    """Returns whether numbers stand in the same places, and no word is short for the other's."""
    if list(map(str.isdigit, ours)) != list(map(str.isdigit, theirs)):
        return False
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b and not a.isdigit()]
    return not pairs or not all(a.startswith(b) or b.startswith(a) for a, b in pairs)
