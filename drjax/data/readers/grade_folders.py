"""Domains without a table: the folders' names are the grades, or there are none."""

import collections
import re
from pathlib import Path

import pandas as pd

from drjax.data import folders, manifest
from drjax.data.labels import grades

# Rahim's ten classes cross the grades with maculopathy, and end with advanced eye disease.
_RAHIM = dict(enumerate([0, 1, 1, 2, 2, 3, 3, 4, 4, 4], 1))


def read(folder: Path, contents: folders.Contents) -> manifest.Listing:
    paths = {name: name.split("/")[:-1] for name in contents.photographs}
    levels = collections.defaultdict(set)
    for parts in paths.values():
        for depth, part in enumerate(parts):
            levels[depth].add(part)
    by_number = _rahim(set().union(*levels.values()))
    grades_by_depth = {depth: by_number or _grades(level) for depth, level in levels.items()}
    graded = {
        name: grades_by_depth[depth][part]
        for name, parts in paths.items()
        for depth, part in reversed(list(enumerate(parts)))  # The outermost folder wins.
        if part in grades_by_depth[depth]
    }
    rows = pd.DataFrame({"image": list(paths), "source": [folder / name for name in paths]})
    if not graded:
        has_numbers = any(all(map(str.isdigit, level)) for level in levels.values())
        note = "its numbered folders are not read as grades, which run from 0 to 4"
        return manifest.Listing(
            "photographs without labels",
            manifest.rows(rows),
            contents.others,
            [note] if has_numbers else [],
            is_labelled=False,
        )
    rows["grade"] = [graded.get(name, grades.BLANK) for name in paths]
    layout = "Rahim" if by_number else "folders named for grades"
    return manifest.Listing(layout, manifest.rows(rows), contents.others)


def _rahim(folder_names: set[str]) -> dict[str, int]:
    if not any("maculopathy" in name.lower() for name in folder_names):
        return {}
    matches = {name: re.match(r"(10|[1-9]) ?- ?\D", name) for name in folder_names}
    return {name: _RAHIM[int(match[1])] for name, match in matches.items() if match}


def _grades(level: set[str]) -> dict[str, int]:
    """Bare numbers may be patients, or a scale from 1, so they must start at 0 and stop by 5."""
    numbers = {name: grades.from_number(name) for name in level}
    too_high = any(name.isdigit() and numbers[name] is None for name in level)
    if 0 not in numbers.values() or too_high:
        numbers = {}
    by_name = {
        name: grades.from_words(name) if numbers.get(name) is None else numbers[name]
        for name in level
    }
    return {name: grade for name, grade in by_name.items() if grade is not None}
