"""Grades as people spell them, in cells and in folder names."""

import functools
import itertools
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
    "(advanced|highrisk)?(pdr|pro(life)?dr|proliferat(iv)?e(dr)?)": 4,
    "un(grade?able|readable)": UNGRADABLE,
}
_NUMBER = r"(?:grade|class|level)?[ _]?0?([0-5])(?:[.,]0*)?(?:e\+?0+)?"
SCALE_REMEDY = "state the scale in --columns (or --config.data.columns), as in 'scale=A:0;B:1'"
_STATING = "in --columns (or --config.data.columns), where scale.DOMAIN is one domain's"
MIN_FOR_DOUBT, _MIN_FOR_BINARY = 10, 20  # Fewer grades may lack some by chance.
Scale = Mapping[str, int | None]  # The user's grade for each name; None for one that is refused
_ONE_TO_FIVE: Scale = {"0": None, **{str(grade + 1): grade for grade in range(records.NUM_GRADES)}}
_ZERO_TO_FOUR: Scale = {str(grade): grade for grade in range(records.NUM_GRADES)}
# England's grades say only whether an eye is referred. R1 is not, though it spans ICDR 1 and 2.
R0, R1, ENGLISH_REFERRAL = 0, 1, records.REFERABLE_GRADE
ENGLAND: Scale = {
    separator.join(filter(None, (f"{start}{r}", m, p))): min(
        int(r[0]) + 2 * (m == "m1"), ENGLISH_REFERRAL
    )
    for start, r, m, p, separator in itertools.product(
        ("r", ""),
        ("0", "1", "2", "3", "3a", "3s"),
        ("", "m0", "m1"),
        ("", "p0", "p1"),
        ("", *"/-,"),
    )
} | {"m1": ENGLISH_REFERRAL, "u": UNGRADABLE}
_NAMED_SCALES = {"0-4": _ZERO_TO_FOUR, "1-5": _ONE_TO_FIVE, "england": ENGLAND}


def from_words(text: str) -> int | None:
    """Returns the grade that words give, as `Moderate NPDR`, whatever number precedes them."""
    words = re.sub(r"^\W*\d|[\W_]+", "", text.lower())
    words = re.sub("(diabetic)?retinopathy", "dr", words)
    for form, grade in _WORDS.items():
        # RETFound's folders, from `anodr` to `eproliferativedr`, start with a letter to sort by.
        letter = "abcde"[grade] if grade >= 0 else ""
        if re.fullmatch(f"({letter})?({form})", words):
            return grade
    return None


def from_number(text: str) -> int | None:
    """Reads a number, as in `2`, `2.0` or `grade 2`. DDR's 5 is ungradable."""
    if not (match := re.fullmatch(_NUMBER, unicodedata.normalize("NFKC", text).lower())):
        return None
    return UNGRADABLE if match[1] == "5" else int(match[1])


@functools.lru_cache
def parse(text: str) -> int | None:
    """Reads any spelling of a grade or of its absence. It gives None if the text is neither."""
    if text.lower() in MISSING:
        return BLANK
    number = from_number(text)
    return from_words(text) if number is None else number


def parse_scale(text: str) -> Scale:
    """Reads a scale's name, or pairs such as `A:0;B:1;laser:-`, where `-` leaves one out."""
    if _key(text) in _NAMED_SCALES:
        return _NAMED_SCALES[_key(text)]
    scale: dict[str, int | None] = {}
    for pair in filter(str.strip, text.split(";")):
        name, _, value = (part.strip() for part in pair.rpartition(":"))
        errors.require(
            name and value in ("-", *map(str, range(records.NUM_GRADES))),
            f"{pair!r} is no part of a scale; write {', '.join(_NAMED_SCALES)}, or NAME:GRADE "
            "between semicolons",
        )
        errors.require(_key(name) not in scale, f"the scale has {name!r} twice; keep one")
        scale[_key(name)] = UNGRADABLE if value == "-" else int(value)
    return scale


def on_scale(text: str, scale: Scale) -> int | None:
    """Reads a grade by the user's names, or else as `parse` does."""
    return scale[_key(text)] if scale and _key(text) in scale else parse(text)


def is_named(text: str, scale: Scale) -> bool:
    return scale.get(_key(text)) is not None


def parse_column(cells: pd.Series, source: object, scale: Scale | None = None) -> pd.Series:
    by_cell = {cell: on_scale(cell, scale or {}) for cell in set(cells)}
    for place, cell in cells.items():
        if by_cell[cell] is None:
            remedy = "add it to the scale" if scale else "use 0 to 4, or leave it blank"
            more = f", or {SCALE_REMEDY}" if scale == {} else ""
            if scale is _ONE_TO_FIVE and _key(cell) == "0":
                remedy = "if only one domain is on the scale 1-5, state that as scale.DOMAIN=1-5"
            if not scale and _key(cell) in ENGLAND:
                remedy, more = f"if it is England's, add scale=england {_STATING}", ""
            raise errors.DrjaxError(f"{source}, {place}: {cell!r} is not a grade; {remedy}{more}")
    return pd.Series([by_cell[cell] for cell in cells], cells.index, int)


def doubts(column: Iterable[int], scale: Scale) -> list[str]:
    """Signs that a column of labels does not say what it is taken for."""
    given = [grade for grade in column if grade >= 0]
    if len(given) > 1 and len(set(given)) == 1:
        return [f"every photograph has grade {given[0]}, so these may not be labels"]
    if scale is not ENGLAND and {"r1", "r2"} <= set(scale):
        return ["if R1 and R2 are England's grades, each spans two of ICDR's; use scale=england"]
    return []


def scale_in_doubt(cells: Iterable[str], scale: Scale) -> str:
    """Returns why bare numbers may not be grades from 0 to 4. Words or a scale end the doubt."""
    numbers = []
    for cell in cells:
        grade = on_scale(cell, scale)
        if _key(cell) not in scale and from_number(cell) is not None:
            numbers.append(records.NUM_GRADES if grade == UNGRADABLE else grade)
        elif grade is not None and grade >= 0:
            return ""
    present = set(numbers)
    has_five = records.NUM_GRADES in present
    if present == {0, 1} and len(numbers) >= _MIN_FOR_BINARY:
        return "the only grades are 0 and 1, which may mean no and yes"
    if len(numbers) >= MIN_FOR_DOUBT:
        could_start_at_one = len(present) > 1 and (has_five or 1 in present)
    else:
        could_start_at_one = len(present) > 2 and has_five
    if could_start_at_one and 0 not in present:
        return "no grade is 0, so the scale may be 1 to 5"
    return ""


def require_sure_scale(cells: Iterable[str], scale: Scale, source: object) -> None:
    doubt = scale_in_doubt(cells, scale)
    other = "'scale=0:0;1:2'" if "0 and 1" in doubt else "scale=1-5"
    errors.require(not doubt, f"{source}: {doubt}; state {other} or scale=0-4 {_STATING}")


def _key(name: str) -> str:
    """`R 0` and `r0` are one name, and so are `1` and `1.0`."""
    return re.sub(r"\s+|(?<=\d)[.,]0*$", "", name.strip().casefold())
