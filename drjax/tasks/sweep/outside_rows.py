"""Rows of a sweep's table that come from another code base's predictions."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from drjax import errors
from drjax.config import keys
from drjax.data import protocols
from drjax.evaluation import grade_tables
from drjax.runtime import files
from drjax.tasks.sweep import grid


def expand(listed: str, cells: Sequence[grid.Cell]) -> list[grid.OutsideCell]:
    """`listed` has `NAME=FILE` between commas. The rows get the targets and seeds of `cells`."""
    cases = list(dict.fromkeys(cell.case for cell in cells))
    seeds = list(dict.fromkeys(cell.seed for cell in cells))
    taken, found = {cell.row.name for cell in cells}, []
    for entry in keys.between_commas(listed):
        name, _, pattern = (part.strip() for part in entry.partition("="))
        errors.require(
            name and pattern, f"predictions has {entry!r}; use NAME=FILE, as in SOTA={{target}}.csv"
        )
        errors.require(name not in taken, f"the table has two rows named {name}; rename one")
        taken.add(name)
        _require_a_file_for_each(pattern, cases)
        row = grid.Row(name, name, is_one_table="{seed}" not in pattern)
        for case, seed in itertools.product(cases, seeds):
            for target in case.targets:
                path = _filled(pattern, source=case.split.sources[0], target=target, seed=seed)
                found.append(grid.OutsideCell(row, case, target, seed, path))
    for path, target in dict.fromkeys((cell.predictions, cell.target) for cell in found):
        errors.require(path.is_file(), f"there is no file {path}; check predictions")
        for doubt in grade_tables.doubts(grade_tables.read(path, target), path):
            raise errors.DrjaxError(f"{path}: {doubt}")
    return found


def _require_a_file_for_each(pattern: str, cases: Sequence[protocols.Case]) -> None:
    """Domains may share their photographs' names, so one's table must not pass for another's."""
    targets = [target for case in cases for target in case.targets]
    for word, is_needed in (
        ("target", len(set(targets)) > 1),
        ("source", len(set(targets)) < len(targets)),
    ):
        errors.require(
            f"{{{word}}}" in pattern or not is_needed,
            f"the sweep has several {word}s, so {pattern} needs {{{word}}} where their names go",
        )


def _filled(pattern: str, **values: object) -> Path:
    for word, value in values.items():
        pattern = pattern.replace(f"{{{word}}}", str(value))
    return files.local(pattern).resolve()
