"""A sweep's tables as text, Markdown, LaTeX and JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from drjax import records
from drjax.evaluation import metrics

TITLES = {**metrics.TITLES, "mean": "Mean of accuracy and QWK"}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{
        character: f"{{{character}}}" for character in "[]*"
    },  # After a line's end they are options.
}


class Entry(NamedTuple):
    mean: float | None  # Over seeds; None if the score is undefined
    deviation: float | None
    num_seeds: int
    difference: Mapping[str, float | None] | None = None  # From `bootstrap.interval`


class Line(NamedTuple):
    title: str
    entries: Sequence[Mapping[str, Entry]]  # For each column, by score; empty if it is missing
    is_measured: bool = True  # By this sweep's runs


class Search(NamedTuple):
    caption: str
    chosen: Mapping[str, Sequence[str]]  # For each method, the values in each column


class Board(NamedTuple):
    columns: Sequence[str]
    lines: Sequence[Line]
    baseline: str
    num_seeds: int
    is_demo: bool
    overlaps: Sequence[str] = ()  # Statements of the published overlap of domains
    search: Search | None = None


def score(board: Board, line: Line, column: int, key: str) -> str:
    entry = line.entries[column].get(key)
    if entry is None:
        return "missing" if line.is_measured else ""
    deviation = "" if entry.deviation is None else f" ± {metrics.percent(entry.deviation)}"
    is_partial = line.is_measured and entry.num_seeds < board.num_seeds
    count = f" ({entry.num_seeds} of {board.num_seeds} seeds)" if is_partial else ""
    return metrics.percent(entry.mean) + deviation + count


def difference(line: Line, column: int, key: str) -> str:
    entry = line.entries[column].get(key)
    numbers = [
        f"{100 * x:+.1f}" for x in ((entry and entry.difference) or {}).values() if x is not None
    ]
    return "{} [{}, {}]".format(*numbers) if len(numbers) == 3 else "".join(numbers[:1])


def captions(board: Board) -> tuple[str, str]:
    """Of the scores, and of the differences."""
    seeds = f"mean ± standard deviation over {board.num_seeds} seeds"
    covered = "patients and seeds"
    if board.num_seeds == 1:
        covered = "patients. It does not cover the variation between seeds"
    return (
        f"percent, {seeds if board.num_seeds > 1 else 'one seed'}",
        f"points above {board.baseline}, or for an adapter above its own grader, with a paired 95% "
        f"interval over {covered}",
    )


def text(board: Board) -> str:
    """The last column, which is the average if there are several."""
    cells = [[score(board, line, -1, key) for key in metrics.TITLES] for line in board.lines]
    table = pd.DataFrame(cells, [line.title for line in board.lines], list(metrics.TITLES.values()))
    title = f"{board.columns[-1]}: {captions(board)[0]}"
    lines = [title, table.to_string(), *board.overlaps]
    if board.search:
        lines.append(f"{board.search.caption}:")
        for method, values in board.search.chosen.items():
            lines += [
                f"  {method}, {x}: {y}" for x, y in zip(board.columns, values, strict=True) if y
            ]
    return "\n".join([*lines, records.DISCLAIMER])


def markdown(board: Board) -> str:
    def escape(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(cell.split()))

    parts = _notices(board)
    for caption, rows in _tables(board):
        header, *body = (f"| {' | '.join(map(escape, row))} |" for row in rows)
        parts += [escape(caption), "\n".join([header, "|---" * len(rows[0]) + "|", *body])]
    return "\n\n".join(parts) + "\n"


def latex(board: Board) -> str:
    def escape(cell: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(cell.split()))

    parts = [f"% {line}" for line in (r"Needs \usepackage{booktabs,adjustbox}.", *_notices(board))]
    for caption, rows in _tables(board):
        header, *body = (" & ".join(map(escape, row)) + r" \\" for row in rows)
        parts += [
            "",
            r"\begin{table*}\centering",
            rf"\caption{{{'Demo on phantoms. ' * board.is_demo}{escape(caption)}}}",
            r"\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{l{'r' * len(board.columns)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}\end{adjustbox}\end{table*}",
        ]
    return "\n".join(parts) + "\n"


def as_json(board: Board) -> dict[str, Any]:
    rows = {
        line.title: [{key: x._asdict() for key, x in column.items()} for column in line.entries]
        for line in board.lines
    }
    return {
        "columns": board.columns,
        "baseline": board.baseline,
        "rows": rows,
        "overlaps": board.overlaps,
        "chosen": board.search.chosen if board.search else {},
    }


def _notices(board: Board) -> list[str]:
    return [records.DEMO, records.DISCLAIMER] if board.is_demo else [records.DISCLAIMER]


def _tables(board: Board) -> Iterator[tuple[str, list[list[str]]]]:
    """Captions with their rows, header first. A line with nothing to show is left out."""
    columns, (of_scores, of_differences) = range(len(board.columns)), captions(board)
    for key, title in TITLES.items():
        scores = [[x.title, *(score(board, x, n, key) for n in columns)] for x in board.lines]
        differences = [[x.title, *(difference(x, n, key) for n in columns)] for x in board.lines]
        for caption, rows in (of_scores, scores), (of_differences, differences):
            if filled := [row for row in rows if any(row[1:])]:
                whole = " ".join([f"{title}: {caption}.", *board.overlaps])
                yield whole, [["Method", *board.columns], *filled]
    if board.search:
        chosen = [[method, *values] for method, values in board.search.chosen.items()]
        yield f"{board.search.caption}.", [["Method", *board.columns], *chosen]
