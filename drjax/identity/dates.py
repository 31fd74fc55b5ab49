"""The dates of visits, as people, cameras and spreadsheets spell them."""

import datetime
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from drjax.identity import words

_MONTH_NAMES = (  # English, Spanish, Portuguese, French and German
    "jan january ene enero janeiro janv janvier januar",
    "feb february febrero fev fevereiro fevr fevrier februar",
    "mar march marzo marco mars marz maerz mrz",
    "apr april abr abril avr avril",
    "may mayo mai maio",
    "jun june junio junho juin juni",
    "jul july julio julho juil juillet juli",
    "aug august ago agosto aout",
    "sep sept september septiembre set setembro septembre",
    "oct october octubre out outubro octobre okt oktober",
    "nov november noviembre novembro novembre",
    "dec december dic diciembre dez dezembro decembre dezember",
)
MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_YEAR, _SEPARATOR = r"(?P<year>(?:19|20)\d\d)", r"[-_./ ]"
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(MONTHS)})(?![a-z])"
_LOOSE_SEPARATOR = r"(?:st|nd|rd|th|er)?[-_./, ]*(?:de[-_ ]|of[-_ ])?"
_HOUR = r"(?:[01]\d|2[0-3])"
_TIME = (
    rf"(?P<time>[-_t ,]*(?:at )?(?:(?:{_HOUR}|\d)[:.h_-][0-5]\d(?:[:.m_-][0-5]\d)?"
    rf"|{_HOUR}(?:[0-5]\d){{1,2}})(?:\.\d+)?(?:[ _]?[ap]m(?![a-z]))?(?:z|[+-]\d\d:\d\d)?)?"
)
_FORMS = [  # `first` and `second` are the day and the month, in an order that is not known.
    re.compile(rf"(?<!\d){form}{_TIME}(?!\d)")
    for form in (
        rf"{_YEAR}(?P<sep>{_SEPARATOR}|:)(?P<month>\d\d?)(?P=sep)(?P<day>\d\d?)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<first>\d\d?)(?P<sep>{_SEPARATOR})(?P<second>\d\d?)(?P=sep){_YEAR}",
        rf"(?P<first>\d\d)(?P<second>\d\d){_YEAR}",
        rf"{_YEAR}{_SEPARATOR}?{_MONTH}{_SEPARATOR}?(?P<day>\d\d?)",
        rf"{_MONTH}{_LOOSE_SEPARATOR}(?P<day>\d\d?)(?!\d){_LOOSE_SEPARATOR}{_YEAR}",
        rf"(?P<day>\d\d?){_LOOSE_SEPARATOR}{_MONTH}{_LOOSE_SEPARATOR}(?P<year>(?:19|20)?\d\d)",
        r"(?P<first>\d\d?)(?P<sep>[-./])(?P<second>\d\d?)(?P=sep)(?P<year>\d\d)",
    )
]
_SERIAL = re.compile(r"(4\d{4})[.,]\d+")  # A spreadsheet's day, with the time as a fraction


class Date(NamedTuple):
    day_first: str  # As `2025-03-01`, or empty if that order gives no date
    month_first: str
    written: str  # Without a time of day

    @property
    def readings(self) -> set[str]:
        return {self.day_first, self.month_first} - {""}

    @property
    def text(self) -> str:
        """`01/03/2025` stays, as it may be two days."""
        return max(self.readings) if len(self.readings) == 1 else self.written


def take(text: str) -> tuple[list[Date], str]:
    """Returns the dates in a text, and the plain text that is left without them and their times."""
    found, rest = [], words.plain(text)
    for form in _FORMS if re.search(r"\d\d", rest) else ():
        start = 0
        while match := form.search(rest, start):
            start = match.start() + 1
            if (date := _date(match)).readings:
                found.append(date)
                rest = f"{rest[: match.start()]} {rest[match.end() :]}"
    return found, rest


@functools.lru_cache(4096)
def read(text: str) -> Date | None:
    """Returns the date that a text is, if it is nothing more, or a date with a time of day."""
    found, rest = take(text)
    is_whole = not words.split(rest) or re.search(r"\d:\d\d", text)
    return found[0] if len(found) == 1 and is_whole else None


def may_be_one(a: str, b: str) -> bool:
    """Returns whether two visits may be one. One called `baseline` may be on any date."""
    ours, theirs = read(a), read(b)
    if ours and theirs:
        return bool(ours.readings & theirs.readings)
    return bool(ours or theirs) or not (a and b) or words.pieces(a) == words.pieces(b)


def sure_day(text: str) -> str:
    """Returns the text as `2025-03-01` if it is a date that has one reading only, or nothing."""
    date = read(text)
    return date.text if date and len(date.readings) == 1 else ""


def of_camera(text: str) -> datetime.date | None:
    """Reads EXIF's `2025:03:01` and DICOM's `20250301`."""
    date = read(text)
    return datetime.date.fromisoformat(min(date.readings)) if date else None


def normalize(cells: Sequence[str]) -> list[str]:
    """Returns a column's dates as `2025-03-01`, without a time of day. Other text stays.

    So does `01/03/2025`, unless another cell shows whether the day or the month comes first.
    """
    by_cell = {cell: date for cell in set(cells) if (date := read(cell))}
    is_day_first = any(not date.month_first for date in by_cell.values())
    is_month_first = any(not date.day_first for date in by_cell.values())

    def text(cell: str) -> str:
        if cell not in by_cell:
            return serial[1] if (serial := _SERIAL.fullmatch(cell)) else cell
        if is_day_first == is_month_first:
            return by_cell[cell].text
        return by_cell[cell].day_first if is_day_first else by_cell[cell].month_first

    spelt: dict[str, str] = {}  # `1/3/2025` is `01/03/2025`, and `Baseline` is `baseline`.
    forms = {cell: text(cell) for cell in dict.fromkeys(cells)}
    for cell, form in forms.items():
        key = " ".join(words.pieces(form)) if cell in by_cell else words.folded(form)
        forms[cell] = spelt.setdefault(key.removesuffix(".0"), form)
    return [forms[cell] for cell in cells]


def _date(match: re.Match[str]) -> Date:
    parts = match.groupdict()
    year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0)
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        orders = (second, first), (first, second)
    else:
        order = MONTHS.get(parts["month"]) or int(parts["month"]), int(parts["day"])
        orders = order, order
    day_first, month_first = (_iso(year, *order) for order in orders)
    return Date(day_first, month_first, match[0].removesuffix(parts["time"] or ""))


def _iso(year: int, month: int, day: int) -> str:
    try:
        return datetime.date(year, month, day).isoformat()
    except ValueError:
        return ""
