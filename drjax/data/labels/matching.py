"""Finds the photograph that a table's row names, however the row spells its path."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from drjax.data.images import photographs


class OwnFiles:
    """As `candidates`, for rows that say whose a file is, and so go to no file but their own.

    The present names are paths from the folder `top`. A row may differ in letter case, leave out
    the extension or the first folders, or begin with the folders that lead to `top`.
    """

    def __init__(self, present: Sequence[str], top: str) -> None:
        self._top = _folded(top)
        self._exact = {name: row for row, name in enumerate(present)}
        self._whole: dict[str, list[int]] = collections.defaultdict(list)
        self._by_ending: dict[str, list[int]] = collections.defaultdict(list)
        for row, name in enumerate(present):
            parts = _folded(name).split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                for spelling in {ending, without_suffix(ending)}:
                    (self._by_ending if start else self._whole)[spelling].append(row)
            if (number := without_suffix(parts[-1])).isdigit():
                self._by_ending[f"/{number.lstrip('0')}"].append(row)

    def find(self, listed: Sequence[str]) -> list[list[int]]:
        fits = list(map(self._by_whole_path, listed))
        claimed = {row for rows in fits for row in rows}
        return [
            rows or [row for row in self._by_its_end(name) if row not in claimed]
            for name, rows in zip(listed, fits, strict=True)
        ]

    def _by_whole_path(self, name: str) -> list[int]:
        if name in self._exact:
            return [self._exact[name]]
        parts = _folded(name).split("/")
        starts = [0, *(place + 1 for place, part in enumerate(parts) if part == self._top)]
        paths = ("/".join(parts[start:]) for start in starts)
        return next((self._whole[path] for path in paths if path in self._whole), [])

    def _by_its_end(self, name: str) -> list[int]:
        """A bare `7` matches `007.jpg`, as spreadsheets drop the zeros."""
        rows = self._by_ending.get(_folded(name), [])
        if not rows and (digits := re.fullmatch(r"(\d+)(\.0)?", name)):
            return self._by_ending.get(f"/{digits[1].lstrip('0')}", [])
        return rows


def candidates(wanted: Sequence[str], present: Sequence[str]) -> list[Sequence[int]]:
    """Returns for each wanted name the positions of the present ones that it may stand for.

    Equal names match alone. Otherwise, ignoring letter case and extension, two match if one
    ends with the other: `images/a.jpg` matches `/x/images/A.JPG` and `a`, but not `test/a.jpg`.
    If that matches nothing at all, a folder was renamed, and the longest common ending decides.
    Last, a bare `7` matches `007.jpg`, as spreadsheets drop the zeros.
    """
    exact = {name: row for row, name in enumerate(present)}
    fits: list[Sequence[int]] = [[exact[name]] if name in exact else [] for name in wanted]
    if all(fits):
        return fits
    whole, ending, number = (collections.defaultdict(list) for _ in range(3))
    for row, name in enumerate(present):
        endings = _endings(name)
        whole[endings[0]].append(row)
        for text in endings:
            ending[text].append(row)
        if re.fullmatch(r"\d+", endings[-1]):
            number[endings[-1].lstrip("0")].append(row)
    claimed = {rows[0] for rows in fits if rows}

    def loosely(name: str) -> Sequence[int]:
        endings = _endings(name)
        shorter = (whole[text] for text in endings if text in whole)
        rows = ending.get(endings[0]) or next(shorter, [])
        if not rows and (digits := re.fullmatch(r"(\d+)(\.0)?", name)):
            return [row for row in number.get(digits[1].lstrip("0"), []) if row not in claimed]
        return rows

    fits = [rows or loosely(name) for name, rows in zip(wanted, fits, strict=True)]
    return fits if any(fits) else _by_longest_ending(wanted, ending)


def renamings(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Returns a warning, if any listed name was matched to a name in another folder."""
    for listed, present in pairs:
        ours, theirs = _endings(listed), _endings(present)
        if min(len(ours), len(theirs)) > 1 and ours[0] not in theirs and theirs[0] not in ours:
            shared = len(set(ours) & set(theirs))
            old, new = (name.rsplit("/", shared)[0] for name in (listed, present))
            return [
                f"the folder {old} is taken for {new}, by the names within; check that they hold "
                "the same photographs"
            ]
    return []


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _by_longest_ending(
    wanted: Sequence[str], ending: Mapping[str, list[int]]
) -> list[Sequence[int]]:
    """A name whose own folder is missing does not get the file that fits another name better."""
    longest = [next((text for text in _endings(name) if text in ending), "") for name in wanted]
    claims: dict[int, int] = {}
    for text in filter(None, longest):
        first = ending[text][0]
        claims[first] = max(claims.get(first, 0), len(text))
    return [
        ending[text] if text and len(text) == claims[ending[text][0]] else [] for text in longest
    ]


def _endings(name: str) -> list[str]:
    """`A/b.JPG` gives `a/b` and `b`."""
    parts = without_suffix(_folded(name)).lstrip("/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def without_suffix(name: str) -> str:
    """`a.dcm.png`, the name of an adapted DICOM file, loses both."""
    while name.lower().endswith(photographs.SUFFIXES):
        name = name.rpartition(".")[0]
    return name
