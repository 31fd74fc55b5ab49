"""What a photograph's name says, and which other names stand for the same photograph."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from drjax.data.images import photographs

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_SPLITS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "crossval"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}
EYES = dict.fromkeys(["left", "l", "os", "le"], "left")
EYES |= dict.fromkeys(["right", "r", "od", "re"], "right")
_SURE_SIDES = "left|right|od|os"  # No other word in a name is spelt like these.
_PATIENT_AND_EYE = (
    re.compile(rf"(.*\d.*?)[ _-]({'|'.join(EYES)})[ _-]?\d?()", re.IGNORECASE),
    re.compile(rf"(.*?\d.*?)[ _-]({_SURE_SIDES})[ _.-](.*)", re.IGNORECASE),
)
_COPY_MARK = re.compile(r"( ?\(\d+\)|[ _-]+copy( \d+)?)+$", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0\d|1[0-2])[-_.]?([0-3]\d)(?!\d)")


def split(text: str) -> str:
    """The one split that words name, as in `a. Training Set` and `trainLabels`, or nothing."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", text)
    splits = {_SPLITS[word.lower()] for word in words if word.lower() in _SPLITS}
    return splits.pop() if len(splits) == 1 else ""


def eye(text: str) -> str:
    return EYES.get(text.lower().removesuffix(" eye"), "")


def claims(image: str) -> tuple[str, str, str]:
    """The patient, eye and date in a file's name.

    It reads `10_left` (EyePACS), `10_l2` (DeepDRiD), `Patient010_L` (Rahim), `10_left (2)`,
    `10_OS_20250301` and their like. `OD_macula`, or a folder `right`, gives the eye alone.
    """
    folder, _, name = image.rpartition("/")
    stem = _without_suffix(name)
    stem = _COPY_MARK.sub("", re.sub(r"\.[a-zA-Z]\w{1,3}$", "", name) if stem == name else stem)
    sides = {eye(x) for x in re.split(r"[\W_\d]+", stem) if re.fullmatch(_SURE_SIDES, x.lower())}
    if len(sides) > 1:
        return "", "", ""
    for pattern in _PATIENT_AND_EYE:
        if match := pattern.fullmatch(stem):
            date = _DATE.search(match[3])
            return match[1], eye(match[2]), "-".join(date.groups()) if date else ""
    return "", sides.pop() if sides else eye(stem) or eye(folder.rpartition("/")[2]), ""


def candidates(wanted: Sequence[str], present: Sequence[str]) -> list[Sequence[int]]:
    """For each wanted name, the positions of the present ones that it may stand for.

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
    """A warning, if any listed name was matched to a name in another folder."""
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


def _by_longest_ending(
    wanted: Sequence[str], ending: Mapping[str, list[int]]
) -> list[Sequence[int]]:
    """A name whose own folder is missing does not get the file that fits another name better."""
    longest = [next((text for text in _endings(name) if text in ending), "") for name in wanted]
    claims: dict[int, int] = {}
    for text in filter(None, longest):
        first = ending[text][0]
        claims[first] = max(claims.get(first, 0), len(text))
    return [ending[x] if x and len(x) == claims[ending[x][0]] else [] for x in longest]


def _endings(name: str) -> list[str]:
    """`A/b.JPG` gives `a/b` and `b`."""
    parts = _without_suffix(unicodedata.normalize("NFC", name).lower()).lstrip("/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _without_suffix(name: str) -> str:
    """`a.dcm.png`, the name of an adapted DICOM file, loses both."""
    while name.lower().endswith(photographs.SUFFIXES):
        name = name.rpartition(".")[0]
    return name
