"""Turns a sweep's finished runs into its tables. A run that is not finished shows as missing."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys, loading, settings
from drjax.config.recipes import grade, sweep
from drjax.data.labels import tables
from drjax.evaluation import metrics, scoring
from drjax.report import leaderboard, page, paper_tables, published
from drjax.runtime import console, files, run_folder
from drjax.tasks import planning, workdir
from drjax.tasks.sweep import design, illustrate, resamples, search, standings

_ADAPTATION = "(adaptation)"
_ADAPTATION_NOTE = (
    f"A row marked {_ADAPTATION} was trained with the target's photographs, without their grades."
)


def write(
    experiment: loading.Experiment,
    choice: search.Choice,
    outside: Sequence[design.OutsideCell],
    scorer: resamples.Scorer,
    folder: Path,
) -> None:
    config, cells = experiment.config, choice.cells
    rows, scores, overlaps = [], [], []
    times: dict[str, list[float]] = collections.defaultdict(list)
    for cell in cells:
        run = cell.run.folder
        score = scorer(cell) if cell.run.is_finished and not cell.is_undecided else None
        rows.append(_result(cell, score, folder))
        if not score:
            continue
        scores.append(score)
        finished = files.read_json(run / run_folder.METRICS, scoring.FORMAT_VERSION)
        overlaps += [f"{cell.case.title}: {text}" for text in finished.get("overlaps", [])]
        if time := finished.get("stream", {}).get("milliseconds"):
            times[cell.row.name].append(time)
    results = pd.DataFrame(rows)
    board = _board(config, cells, [*scores, *map(scorer, outside)])
    board = board._replace(
        overlaps=list(dict.fromkeys(overlaps)),
        milliseconds={name: float(np.mean(own)) for name, own in times.items()},
    )
    if len(choice.trials):
        board = board._replace(search=_search(config, choice, board.columns))
        results["chosen"] = [cell.values for cell in cells]
        tables.write(folder / run_folder.SEARCH, choice.trials)
    else:
        (folder / run_folder.SEARCH).unlink(missing_ok=True)

    tables.write(folder / run_folder.RESULTS, results)
    files.write_text(folder / run_folder.MARKDOWN, paper_tables.markdown(board))
    _write_latex(paper_tables.latex(board), folder)
    graders = [cell for cell in cells if cell.run.is_finished and not cell.row.adapter]
    curves, shown = illustrate.save(board, graders, folder)
    values = keys.flatten(config.to_dict())
    html = page.render_sweep(experiment.name, board, results, curves, shown, values)
    workdir.finish(folder, config, html, {"sweep": leaderboard.as_json(board)})
    console.say(leaderboard.text(board))


def _write_latex(by_name: Mapping[str, str], folder: Path) -> None:
    """A table that the last command did not make goes, as its figures may be out of date."""
    files.write_text(folder / run_folder.LATEX, "\n".join(by_name.values()))
    for path in (folder / run_folder.TABLES).glob("*.tex"):
        if path.stem not in by_name and f"\\label{{tab:{path.stem}}}".encode() in path.read_bytes():
            path.unlink()
    for name, text in by_name.items():
        files.write_text(folder / run_folder.TABLES / f"{name}.tex", text)


def _board(
    config: ConfigDict, cells: Sequence[design.Cell], scores: Sequence[standings.Score]
) -> leaderboard.Board:
    by_row = _row_titles(cells, given_titles(config.titles, cells))
    own_rows = list(by_row)
    for score in scores:  # Adds the rows from other code bases.
        by_row.setdefault(score.cell.row, score.cell.row.name)
    board = standings.board(cells, scores, by_row, settings.is_demo(config), config.baseline)
    notes = _lacking_photographs(scores, by_row)
    if any(_ADAPTATION in title for title in by_row.values()):
        notes.append(_ADAPTATION_NOTE)
    if board.num_seeds > 1:
        single = (title for row, title in by_row.items() if row.is_one_table)
        notes += [
            f"{title} is one run, whose variation between seeds is unknown." for title in single
        ]
    lines = [*board.lines, *_published(config, own_rows, len(board.columns))]
    ablation = {
        row.name: sweep.ABLATION[row.name] for row in own_rows if row.name in sweep.ABLATION
    }
    components = {
        name: {title: part in parts for part, title in sweep.COMPONENTS.items()}
        for name, parts in ablation.items()
    }
    return board._replace(lines=lines, notes=notes, components=components)


def _lacking_photographs(
    scores: Sequence[standings.Score], by_row: Mapping[design.Row, str]
) -> list[str]:
    """Returns a statement for each row that is scored on fewer photographs than another."""
    most: dict[str, int] = collections.defaultdict(int)
    for score in scores:
        most[score.cell.target] = max(most[score.cell.target], score.num_photographs)
    statements = (
        f"{by_row[cell.row]} grades only {count} of the {most[cell.target]} photographs of "
        f"{cell.target}."
        for cell, count, *_ in scores
        if count < most[cell.target]
    )
    return list(dict.fromkeys(statements))


def _search(
    config: ConfigDict, choice: search.Choice, columns: Sequence[str]
) -> leaderboard.Search:
    chosen: dict[str, dict[str, dict[int, str]]] = {}
    for cell in choice.cells:
        if cell.evidence:
            by_seed = chosen.setdefault(cell.row.method, {}).setdefault(cell.case.title, {})
            by_seed[cell.seed] = cell.values or "undecided"

    def text(by_seed: dict[int, str]) -> str:
        if len(set(by_seed.values())) == 1:
            return next(iter(by_seed.values()))
        return "; ".join(f"seed {seed}: {values}" for seed, values in by_seed.items())

    count = choice.trials.groupby(list(design.Contest._fields)).size().max()
    where = "the sources' validation" if config.choose_on == "validation" else "left-out sources"
    return leaderboard.Search(
        f"Chosen from {count} trials by {metrics.TITLES[config.choose_by]} on {where}",
        {
            method: [text(by_case.get(column, {})) for column in columns]
            for method, by_case in chosen.items()
        },
    )


def _published(
    config: ConfigDict, rows: Sequence[design.Row], num_columns: int
) -> list[leaderboard.Line]:
    """With another budget or other data, a paper's figures would invite a false comparison."""
    is_changed = config.search or config.adapt or config.data.target or ":" in config.methods
    if is_changed or config.preset != "paper":
        return []
    names, of_runs = [row.name for row in rows], keys.flatten(config.run.to_dict())
    if config.protocol == "dgadr" and not of_runs:
        return published.dgadr_lines(names)
    if config.protocol == "gdrbench" and of_runs == {"train.num_epochs": 100}:
        return published.ablation_lines(names)
    of_source = [row for row in rows if row.method == published.GUES_SOURCE]
    if config.protocol == "gues" and of_source and not of_runs:
        adapters = [(row.adapter, row.batch_size) for row in of_source]
        return published.gues_lines(adapters, num_columns)
    return []


def _result(cell: design.Cell, score: standings.Score | None, sweep_folder: Path) -> dict[str, Any]:
    """Returns the cell's row of results.csv."""
    folder, status = cell.run.folder, records.OK if score else "not run"
    if cell.is_undecided:
        status = "not chosen: a trial is not run, or none has a score"
    elif not score and cell.run.failure:
        status = f"failed: {cell.run.failure}"
    history = workdir.read_history(folder) if score and not cell.row.adapter else []
    return {
        "row": cell.row.name,
        "method": cell.row.method,
        "adapter": cell.row.adapter,
        "batch_size": cell.row.batch_size or np.nan,
        "sources": ",".join(cell.case.split.sources),
        "target": cell.target,
        "seed": cell.seed,
        "status": status,
        "count": score.num_photographs if score else np.nan,
        **{
            name: score.samples[name][0] if score else np.nan
            for name in (*metrics.TITLES, *leaderboard.RATES)
        },
        "penalty": pd.Series([row.get("train/penalty") for row in history], dtype=float).mean(),
        "adaptation": int(bool(cell.row.adapter) or grade.adapts(cell.run.experiment.config)),
        "folder": folder.relative_to(sweep_folder).as_posix(),
    }


def given_titles(listed: str, cells: Sequence[design.Cell]) -> dict[str, str]:
    """Returns the user's titles for methods and adapters, from `NAME=TITLE` between commas."""
    known = {name for cell in cells for name in (cell.row.method, cell.row.listed_adapter) if name}
    titles = {}
    for entry in keys.between_commas(listed):
        name, _, title = (part.strip() for part in entry.partition("="))
        errors.require(title, f"titles has {entry!r}; use NAME=TITLE, as in vrex=V-REx")
        if name not in known:
            raise errors.unknown("name in titles", name, known)
        titles[name] = title
    return titles


def _row_titles(cells: Sequence[design.Cell], titles: Mapping[str, str]) -> dict[design.Row, str]:
    methods = {}
    for name in dict.fromkeys(cell.row.method for cell in cells):
        runs = [cell.run for cell in cells if cell.row.method == name and not cell.row.adapter]
        methods[name] = titles.get(name) or published.method_title(name) + _missing_stages(
            name, runs[0]
        )
        if any(grade.adapts(run.experiment.config) for run in runs):
            methods[name] += f" {_ADAPTATION}"
    by_row = {}
    for row in dict.fromkeys(cell.row for cell in cells):
        by_row[row] = methods[row.method]
        if name := row.listed_adapter:
            size = row.name.removeprefix(f"{row.method} + {name}")
            by_row[row] += f" + {titles.get(name) or published.adapter_title(name)}{size}"
    return by_row


def _missing_stages(name: str, run: design.Run) -> str:
    """Names the stages that a pipeline lacks, as only the whole one is the paper's DG-ADR."""
    if name.partition("-")[0] != "pipeline":
        return ""
    stages = {need.experiment.name for need in run.needs}
    if run.experiment.config.data.synthetic:
        stages.add("draug")
    absent = [title for stage, title in planning.STAGE_TITLES.items() if stage not in stages]
    return f" without {' and '.join(absent)}" if absent else ""
