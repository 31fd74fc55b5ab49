"""The dates of visits, as people and spreadsheets spell them."""

import contextlib
import datetime
import re
from collections.abc import Sequence

_TIME = re.compile(r"[ T]\d\d?:\d\d.*")
_PLAIN = "%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%d-%B-%Y", "%d-%b-%y", "%b-%d-%Y", "%B-%d-%Y"
_ORDERS = ("%d-%m-%Y", "%d-%m-%y"), ("%m-%d-%Y", "%m-%d-%y")


def normalize(cells: Sequence[str]) -> list[str]:
    """A column's dates as `2025-03-01`, without a time of day. Other text stays.

    So does `01/03/2025`, unless another cell shows whether the day or the month comes first.
    """
    texts = [_TIME.sub("", cell) for cell in cells]
    readings = [{x: _read(x, (*_PLAIN, *order)) for x in set(texts)} for order in _ORDERS]
    most = max(sum(map(bool, reading.values())) for reading in readings)
    best = [reading for reading in readings if sum(map(bool, reading.values())) == most]
    return [(best[0][x] if best[0][x] == best[-1][x] else "") or x for x in texts]


def _read(text: str, forms: Sequence[str]) -> str:
    if len(text) < 6 or (text.isdigit() and len(text) != 8):  # A visit's number
        return ""
    for form in forms:
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(re.sub(r"[\W_]+", "-", text), form).date().isoformat()
    return ""
