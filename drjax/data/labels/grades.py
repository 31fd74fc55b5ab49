"""Grades as people spell them, in cells and in folder names."""

import functools
import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from drjax import errors, records

# A negative grade is the reason that there is none.
BLANK, UNGRADABLE, CONFLICT = -1, -2, -3
REASONS = {BLANK: "no grade", UNGRADABLE: "ungradable", CONFLICT: "listed with two grades"}
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?", "unknown")

_NPDR = "(npdr|(nonproliferative)?(dr)?)"
_WORDS = {
    "no(apparent)?dr|normal|healthy": 0,
    f"mild{_NPDR}": 1,
    f"moderate{_NPDR}": 2,
    f"severe{_NPDR}": 3,
    "pdr|proliferat(iv)?e(dr)?": 4,
    "un(grade?able|readable)": UNGRADABLE,
}
_NUMBER = r"(?:grade|class|level)?[ _]?0?([0-5])(?:[.,]0*)?(?:e\+?0+)?"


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


def parse_column(cells: pd.Series, source: object) -> pd.Series:
    for place, cell in cells.items():
        if parse(cell) is None:
            raise errors.DrjaxError(
                f"{source}, {place}: {cell!r} is not a grade; use 0 to 4, or leave it blank"
            )
    return pd.Series([parse(cell) for cell in cells], cells.index, int)


def doubts(column: Iterable[int]) -> list[str]:
    """Signs that a column holds something other than grades from 0 to 4."""
    values = list(column)
    given = [grade for grade in values if grade >= 0]
    if len(given) > 1 and len(set(given)) == 1:
        return [f"every photograph has grade {given[0]}, so these may not be labels"]
    if len(given) >= 20 and set(given) == {0, 1}:
        return ["the only grades are 0 and 1; if they mean no and yes, they are not ICDR grades"]
    if UNGRADABLE in values and set(given) == set(range(1, records.NUM_GRADES)):
        return ["no grade is 0, and 5 is read as ungradable; if the scale is 1 to 5, subtract 1"]
    return []
