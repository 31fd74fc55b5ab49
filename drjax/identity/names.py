"""What a photograph's name says."""

import functools
import re
from typing import NamedTuple

from drjax.data.labels import matching
from drjax.identity import dates, eyes, words

_COPY_MARK = re.compile(r"( ?\(\d+\)|[ _-]+(copy|copia|cópia|copie|kopie)( \d+)?)+$", re.IGNORECASE)


class Named(NamedTuple):
    patient: str = ""
    eye: str = ""


def eye(text: str) -> str:
    return eyes.USUAL.of_cell(text)


def stem(image: str) -> str:
    """A file's name without its folder, its extension, and the mark of a copy."""
    name = image.rpartition("/")[2]
    bare = matching.without_suffix(name)
    return _COPY_MARK.sub("", re.sub(r"\.[a-zA-Z]\w{1,3}$", "", name) if bare == name else bare)


def claims(image: str, spellings: eyes.Spellings = eyes.USUAL) -> Named:
    """The patient and eye in a file's name.

    It reads `10_left` (EyePACS), `10_l2` (DeepDRiD), `Patient010_L` (Rahim), `10_left (2)`,
    `10_OS_20250301` and their like. `OD_macula` gives the eye alone, as does `20250301_OD`: a date
    is no patient.
    """
    name, (sure, at_end) = stem(image), _expressions(spellings)
    found = list(sure.finditer(name))
    if not found and (short := at_end.search(name)):
        is_alone = short["eye"] == name
        found = [short] if is_alone or re.search(r"\d", name[: short.start()]) else []
    sides = {spellings.of_cell(match["eye"]) for match in found}
    if len(sides) != 1:
        return Named()
    before = name[: found[0].start()]
    date = dates.read(before)
    is_date = date and words.split(date.written) == words.split(before)
    is_id = re.fullmatch(r".*\d.*[ _-]", before, re.DOTALL) and not is_date
    return Named(before[:-1] if is_id else "", sides.pop())


@functools.cache
def _expressions(spellings: eyes.Spellings) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a sure word anywhere in a name, and for any word at its end."""
    sure = rf"(?<![^\W\d_])(?P<eye>{spellings.expression(is_sure=True)})(?![^\W\d_])"
    at_end = rf"(?:^|(?<=[ _-]))(?P<eye>{spellings.expression()})[ _-]?\d{{0,2}}$"
    return re.compile(sure, re.IGNORECASE), re.compile(at_end, re.IGNORECASE)
