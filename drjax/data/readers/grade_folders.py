"""Domains without a table: the folders' names are the grades, or there are none."""

import collections
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.data import folders, manifest, splits
from drjax.data.labels import grades

# Rahim's ten classes cross the grades with maculopathy, and end with advanced eye disease.
_RAHIM = dict(enumerate([0, 1, 1, 2, 2, 3, 3, 4, 4, 4], 1))
_LIKE_GRADES = range(4, 8)  # So many sibling folders may be a scale's.
# The numbered folders in one of these are no grades.
_OF_SOMETHING_ELSE = re.compile(
    r"(.*[\W_])?(patient|subject|visit|fold|batch|quality|o?edema|dme|glaucoma)s?", re.IGNORECASE
)


def read(folder: Path, contents: folders.Contents, scale: grades.Scale) -> manifest.Listing:
    paths = {name: name.split("/")[:-1] for name in contents.photographs}
    names_by_depth = collections.defaultdict(set)
    for parts in paths.values():
        for depth, part in enumerate(parts):
            names_by_depth[depth].add(part)
    by_number = _rahim(set().union(*names_by_depth.values()))
    by_depth = {
        depth: by_number or _grades(siblings, scale) for depth, siblings in names_by_depth.items()
    }
    graded, homes, spellings = {}, {}, []
    for name, parts in paths.items():
        for depth, part in enumerate(parts):  # The outermost folder wins.
            above = [folder.name, *parts][depth]
            is_other = part.isdigit() and not scale and _OF_SOMETHING_ELSE.fullmatch(above)
            if part in by_depth[depth] and not is_other:
                graded[name], homes[name] = by_depth[depth][part], tuple(parts[:depth])
                spellings.append(part)
                break
    _require_all_siblings(
        folder, [parts for name, parts in paths.items() if name not in graded], set(homes.values())
    )
    rows = pd.DataFrame({"image": list(paths), "source": [folder / name for name in paths]})
    if not graded:
        return manifest.Listing(
            "photographs without labels",
            manifest.rows(rows),
            contents.others,
            _maybe_grades(names_by_depth.values()),
            is_labelled=False,
        )
    grades.require_sure_scale(spellings, scale, folder)
    rows["grade"] = [graded.get(name, grades.BLANK) for name in paths]
    layout = "Rahim" if by_number else "folders named for grades"
    return manifest.Listing(layout, manifest.rows(rows), contents.others)


def _maybe_grades(names_by_depth: Iterable[set[str]]) -> list[str]:
    """Returns a note on folders that may stand for grades: numbered ones, or about five."""
    for siblings in names_by_depth:
        is_numbered = all(map(str.isdigit, siblings))
        if is_numbered or (len(siblings) in _LIKE_GRADES and not any(map(splits.named, siblings))):
            shown = ", ".join(sorted(siblings)[:8])
            return [
                f"its folders {shown} are not read as grades; if they are, {grades.SCALE_REMEDY}"
            ]
    return []


def _require_all_siblings(
    folder: Path, ungraded: list[list[str]], homes: set[tuple[str, ...]]
) -> None:
    """Leaving out a folder beside the grades' might leave out every healthy eye.

    A test split often has no grades.
    """
    unknown = {
        posixpath.join(*parts[: depth + 1])
        for parts in ungraded
        for depth in range(len(parts))
        if tuple(parts[:depth]) in homes and not splits.named(parts[depth])
    }
    errors.require(
        not unknown,
        f"in {folder}, some folders name grades, but not {', '.join(sorted(unknown)[:8])}; "
        f"{grades.SCALE_REMEDY}, with NAME:- for a folder to leave out",
    )


def _rahim(folder_names: set[str]) -> dict[str, int]:
    if not any("maculopathy" in name.lower() for name in folder_names):
        return {}
    matches = {name: re.match(r"(10|[1-9]) ?- ?\D", name) for name in folder_names}
    return {name: _RAHIM[int(match[1])] for name, match in matches.items() if match}


def _grades(siblings: set[str], scale: grades.Scale) -> dict[str, int]:
    """Bare numbers may be patients, or a scale from 1, so they must start at 0 and stop by 5."""
    numbers = {name: grades.from_number(name) for name in siblings}
    too_high = any(name.isdigit() and numbers[name] is None for name in siblings)
    if 0 not in numbers.values() or too_high:
        numbers = {}
    by_name = {}
    for name in siblings:
        if grades.is_named(name, scale) or numbers.get(name) is not None:
            by_name[name] = grades.on_scale(name, scale)
        else:
            by_name[name] = grades.from_words(name)
    return {name: grade for name, grade in by_name.items() if grade is not None}
