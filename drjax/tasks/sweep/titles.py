"""What a sweep's tables call each row."""

from collections.abc import Mapping, Sequence

from drjax import errors
from drjax.config import keys
from drjax.config.recipes import grade
from drjax.report import method_names
from drjax.tasks.sweep import grid

ADAPTATION = "(adaptation)"
ADAPTATION_NOTE = (
    f"A row marked {ADAPTATION} was trained with the target's photographs, without their grades."
)


def given(listed: str, cells: Sequence[grid.Cell]) -> dict[str, str]:
    """The user's titles for methods and adapters, from `NAME=TITLE` between commas."""
    known = {name for cell in cells for name in (cell.row.method, cell.row.listed_adapter) if name}
    titles = {}
    for entry in keys.between_commas(listed):
        name, _, title = (part.strip() for part in entry.partition("="))
        errors.require(title, f"titles has {entry!r}; use NAME=TITLE, as in vrex=V-REx")
        if name not in known:
            raise errors.unknown("name in titles", name, known)
        titles[name] = title
    return titles


def of_rows(cells: Sequence[grid.Cell], titles: Mapping[str, str]) -> dict[grid.Row, str]:
    methods = {}
    for name in dict.fromkeys(cell.row.method for cell in cells):
        runs = [x.run for x in cells if x.row.method == name and not x.row.adapter]
        methods[name] = titles.get(name) or method_names.of_method(name) + _lacking(name, runs[0])
        if any(grade.adapts(run.experiment.config) for run in runs):
            methods[name] += f" {ADAPTATION}"
    by_row = {}
    for row in dict.fromkeys(cell.row for cell in cells):
        by_row[row] = methods[row.method]
        if name := row.listed_adapter:
            size = row.name.removeprefix(f"{row.method} + {name}")
            by_row[row] += f" + {titles.get(name) or method_names.of_adapter(name)}{size}"
    return by_row


def _lacking(name: str, run: grid.Run) -> str:
    """Only the whole pipeline is the paper's DG-ADR."""
    if name.partition("-")[0] != "pipeline":
        return ""
    stages = {need.experiment.name for need in run.needs}
    if run.experiment.config.data.synthetic:
        stages.add("draug")
    absent = [title for x, title in (("simclr", "SimCLR"), ("draug", "DR-Aug")) if x not in stages]
    return f" without {' and '.join(absent)}" if absent else ""
