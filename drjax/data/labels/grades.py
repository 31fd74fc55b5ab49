"""Grades as people spell them, in cells and in folder names."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping

import pandas as pd

from drjax import errors, records

# A negative grade is the reason that there is none.
BLANK, UNGRADABLE, CONFLICT = -1, -2, -3
REASONS = {BLANK: "no grade", UNGRADABLE: "ungradable", CONFLICT: "listed with two grades"}
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?", "unknown")

_NPDR = "(npdr|(nonproliferative)?(dr)?)"
_WORDS = {
    "no(apparent|signsof)?dr(signs)?|normal|healthy": 0,
    f"mild(orearly)?{_NPDR}": 1,
    f"moderate{_NPDR}": 2,
    f"(very)?severe{_NPDR}": 3,
    "(advanced|highrisk)?(pdr|proliferat(iv)?e(dr)?)": 4,
    "un(grade?able|readable)": UNGRADABLE,
}
_NUMBER = r"(?:grade|class|level)?[ _]?0?([0-5])(?:[.,]0*)?(?:e\+?0+)?"
SCALE_REMEDY = "state the scale in --columns (or --config.data.columns), as in 'scale=R0:0;R1:1'"
STARTS_AT_ONE = "no grade is 0, and a 5 is read as ungradable"
Scale = Mapping[str, int | None]  # The user's grade for each name; None for one that is refused
_ONE_TO_FIVE: Scale = {"0": None, **{str(grade + 1): grade for grade in range(records.NUM_GRADES)}}


def from_words(text: str) -> int | None:
    """The grade that words give, as in `Moderate NPDR`. They win over a number before them."""
    words = re.sub(r"^\W*\d|[\W_]+", "", text.lower())
    words = re.sub("(diabetic)?retinopathy", "dr", words)
    return next((grade for form, grade in _WORDS.items() if re.fullmatch(form, words)), None)


def from_number(text: str) -> int | None:
    """The grade that a number gives, as in `2`, `2.0` or `grade 2`. DDR's 5 is ungradable."""
    if not (match := re.fullmatch(_NUMBER, unicodedata.normalize("NFKC", text).lower())):
        return None
    return UNGRADABLE if match[1] == "5" else int(match[1])


@functools.lru_cache
def parse(text: str) -> int | None:
    """Any spelling of a grade or of its absence, or None if the text is neither."""
    if text.lower() in MISSING:
        return BLANK
    number = from_number(text)
    return from_words(text) if number is None else number


def parse_scale(text: str) -> Scale:
    """Reads `1-5`, or pairs such as `R0:0;R1:1;laser:-`, where `-` leaves a photograph out."""
    if text.replace(" ", "") == "1-5":
        return _ONE_TO_FIVE
    scale: dict[str, int | None] = {}
    for pair in filter(str.strip, text.split(";")):
        name, _, value = (part.strip() for part in pair.rpartition(":"))
        errors.require(
            name and value in ("-", *map(str, range(records.NUM_GRADES))),
            f"{pair!r} is no part of a scale; write scale=1-5, or NAME:GRADE between semicolons",
        )
        errors.require(_key(name) not in scale, f"the scale has {name!r} twice; keep one")
        scale[_key(name)] = UNGRADABLE if value == "-" else int(value)
    return scale


def on_scale(text: str, scale: Scale) -> int | None:
    """As `parse`, but the user's names come first."""
    return scale[_key(text)] if scale and _key(text) in scale else parse(text)


def is_named(text: str, scale: Scale) -> bool:
    return scale.get(_key(text)) is not None


def parse_column(cells: pd.Series, source: object, scale: Scale | None = None) -> pd.Series:
    by_cell = {cell: on_scale(cell, scale or {}) for cell in set(cells)}
    for place, cell in cells.items():
        if by_cell[cell] is None:
            remedy = "add it to the scale" if scale else "use 0 to 4, or leave it blank"
            more = f", or {SCALE_REMEDY}" if scale == {} else ""
            raise errors.DrjaxError(f"{source}, {place}: {cell!r} is not a grade; {remedy}{more}")
    return pd.Series([by_cell[cell] for cell in cells], cells.index, int)


def doubts(column: Iterable[int]) -> list[str]:
    """Signs that a column of labels holds something other than grades from 0 to 4."""
    values = list(column)
    given = [grade for grade in values if grade >= 0]
    if len(given) > 1 and len(set(given)) == 1:
        return [f"every photograph has grade {given[0]}, so these may not be labels"]
    if len(given) >= 20 and set(given) == {0, 1}:
        return ["the only grades are 0 and 1; if they mean no and yes, they are not ICDR grades"]
    if may_start_at_one(values):
        return [f"{STARTS_AT_ONE}; if the scale is 1 to 5, add scale=1-5 to the columns"]
    return []


def may_start_at_one(values: list[int]) -> bool:
    given = [grade for grade in values if grade >= 0]
    is_enough = len(given) >= 20 or (UNGRADABLE in values and len(set(given)) > 2)
    return is_enough and 0 not in given and len(set(given)) > 1


def _key(name: str) -> str:
    """`R 0` and `r0` are one name, and so are `1` and `1.0`."""
    return re.sub(r"\s+|(?<=\d)[.,]0*$", "", name.strip().casefold())
