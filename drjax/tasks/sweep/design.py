"""A sweep's design: its runs, and the rows and cells of the table that they fill."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from drjax import errors
from drjax.config import keys, loading
from drjax.data import protocols
from drjax.evaluation import grade_tables
from drjax.runtime import files, run_folder

FAILURE = "failure.txt"  # In a run's folder: the reason, and then the traceback


class Run(NamedTuple):
    experiment: loading.Experiment
    folder: Path
    needs: tuple["Run", ...] = ()  # Which other runs may share

    @property
    def is_finished(self) -> bool:
        return (self.folder / run_folder.METRICS).exists()  # Every task writes its metrics last.

    @property
    def failure(self) -> str:
        """Why its last attempt failed, if it did."""
        path = self.folder / FAILURE
        return path.read_text(encoding="utf-8").partition("\n")[0] if path.exists() else ""


class Row(NamedTuple):
    name: str  # As in results.csv
    method: str
    adapter: str = ""
    batch_size: int = 0
    listed_adapter: str = ""  # As in the key `adapters`
    is_one_table: bool = False  # Whether another code base's one table stands for all seeds


class Contest(NamedTuple):
    """The trials of a search that are compared with each other."""

    method: str
    split: str
    seed: int


class Cell(NamedTuple):
    """One score of the table, or in a search a candidate for it."""

    row: Row
    case: protocols.Case
    target: str
    seed: int
    run: Run
    values: str = ""  # Those of its trial
    evidence: tuple["Cell", ...] = ()  # The runs by which its trial is judged
    is_undecided: bool = False  # Whether the search has yet to choose

    @property
    def contest(self) -> Contest:
        return Contest(self.row.method, self.case.split.name, self.seed)

    @property
    def predictions(self) -> Path:
        return self.run.folder / run_folder.PREDICTIONS


class OutsideCell(NamedTuple):
    """One score of the table, from predictions that no run of the sweep has made."""

    row: Row
    case: protocols.Case
    target: str
    seed: int
    predictions: Path


def outside_cells(listed: str, cells: Sequence[Cell]) -> list[OutsideCell]:
    """Returns the cells that another code base's predictions fill.

    `listed` has `NAME=FILE` between commas. The rows get the targets and seeds of `cells`.
    """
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
        row = Row(name, name, is_one_table="{seed}" not in pattern)
        for case, seed in itertools.product(cases, seeds):
            for target in case.targets:
                path = _filled(pattern, source=case.split.sources[0], target=target, seed=seed)
                found.append(OutsideCell(row, case, target, seed, path))
    for path, target in dict.fromkeys((cell.predictions, cell.target) for cell in found):
        errors.require(path.is_file(), f"there is no file {path}; check predictions")
        for doubt in grade_tables.doubts(grade_tables.read(path, target)):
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
