"""A sweep's tables for a paper, in Markdown and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drjax import records
from drjax.report import leaderboard
from drjax.report.leaderboard import Board

_MAX_METHODS = 10  # Side by side in one table
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a line's end these would be options.
    **{character: f"{{{character}}}" for character in "[]*"},
}
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


class Cell(NamedTuple):
    text: str
    is_bold: bool = False


Row = list[Cell]


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    groups: Sequence[Sequence[Row]]  # A rule parts one group of rows from the next.
    num_labels: int = 1  # The columns on the left that hold no figures


def markdown(board: Board) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))

    def line(row: Row) -> str:
        cells = (f"**{escape(text)}**" if is_bold else escape(text) for text, is_bold in row)
        return f"| {' | '.join(cells)} |"

    parts = _notices(board)
    for table in _tables(board):
        header = line([Cell(text) for text in table.header]), "|---" * len(table.header) + "|"
        body = (line(row) for group in table.groups for row in group)
        parts += [escape(table.caption), "\n".join([*header, *body])]
    return "\n\n".join(parts) + "\n"


def latex(board: Board) -> str:
    def escape(text: str) -> str:
        signed = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
        return re.sub(r"(?<![\w)])-(?=\d)", "$-$", signed)

    def line(row: Row) -> str:
        cells = (rf"\textbf{{{escape(text)}}}" if bold else escape(text) for text, bold in row)
        return " & ".join(cells) + r" \\"

    parts = [f"% {text}" for text in (r"Needs \usepackage{booktabs,graphicx}.", *_notices(board))]
    for table in _tables(board):
        alignment = "l" * table.num_labels + "r" * (len(table.header) - table.num_labels)
        caption = f"Demo on phantoms. {table.caption}" if board.is_demo else table.caption
        parts += [
            "",
            r"\begin{table*}\centering",
            rf"\caption{{{escape(caption)}}}\smallskip",
            _SHRINK_TO_FIT,
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line([Cell(text) for text in table.header]),
        ]
        for group in table.groups:
            parts += [r"\midrule", *map(line, group)]
        parts += [r"\bottomrule", r"\end{tabular}}", r"\end{table*}"]
    return "\n".join(parts) + "\n"


def _notices(board: Board) -> list[str]:
    return [records.DEMO, records.DISCLAIMER] if board.is_demo else [records.DISCLAIMER]


def _tables(board: Board) -> Iterator[Table]:
    yield from _side_by_side(board, "Accuracy, AUC and macro F1", ["accuracy", "auc", "f1"])
    yield from _side_by_side(board, "Referral of grade 2 or worse", list(leaderboard.RATES))
    for key in leaderboard.TITLES:
        yield from _of_one_score(board, key)
    if board.search:
        rows = [
            [Cell(text) for text in (board.title_of(method), *values)]
            for method, values in board.search.chosen.items()
        ]
        yield Table(f"{board.search.caption}.", ["Method", *board.columns], [rows])


def _side_by_side(board: Board, title: str, keys: Sequence[str]) -> Iterator[Table]:
    """Yields table 1 of the DG-ADR paper: a column for each method, and rows for each target."""
    lines = [line for line in board.lines if line.is_measured or keys[0] in line.entries[0]]
    caption = _caption(board, title, leaderboard.caption_of_scores(board, keys[0]))
    for first in range(0, len(lines), _MAX_METHODS):
        shown = lines[first : first + _MAX_METHODS]
        groups = [
            [
                [
                    Cell(target if key == keys[0] else ""),
                    Cell(leaderboard.TITLES[key]),
                    *(_score(board, line, column, key) for line in shown),
                ]
                for key in keys
            ]
            for column, target in enumerate(board.columns)
        ]
        header = ["Target", "Score", *(line.title for line in shown)]
        yield Table(f"{title}, continued." if first else caption, header, groups, num_labels=2)


def _of_one_score(board: Board, key: str) -> Iterator[Table]:
    """Yields the tables of its means and differences, without the lines that show nothing."""
    columns, header = range(len(board.columns)), ["Method", *board.columns]
    scores, differences = [], []
    for line in board.lines:
        scores.append([Cell(line.title), *(_score(board, line, n, key) for n in columns)])
        differences.append(
            [Cell(line.title), *(Cell(leaderboard.difference(line, n, key)) for n in columns)]
        )
    for meaning, rows in (
        (leaderboard.caption_of_scores(board, key), scores),
        (leaderboard.caption_of_differences(board), differences),
    ):
        if filled := [row for row in rows if any(cell.text for cell in row[1:])]:
            yield Table(_caption(board, leaderboard.TITLES[key], meaning), header, [filled])


def _score(board: Board, line: leaderboard.Line, column: int, key: str) -> Cell:
    return Cell(
        leaderboard.score(board, line, column, key), leaderboard.is_best(board, line, column, key)
    )


def _caption(board: Board, title: str, meaning: str) -> str:
    return " ".join([f"{title}: {meaning}.", *board.statements])
