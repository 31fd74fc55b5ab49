"""A sweep's tables for a paper, in Markdown and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drjax import records
from drjax.report import leaderboard
from drjax.report.leaderboard import Board

_MAIN_SCORES = "accuracy", "auc", "f1"
_MAX_METHODS = 10  # Side by side in one table
_TICK = "✓"
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    _TICK: r"$\surd$",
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
    name: str  # Of its file, and its label
    caption: str
    header: Sequence[str]
    groups: Sequence[Sequence[Row]]  # A rule parts one group of rows from the next.
    num_labels: int = 1  # The columns on the left that hold no figures
    spans: Sequence[str] = ()  # Titles over equal groups of the other columns

    @property
    def span_width(self) -> int:
        return (len(self.header) - self.num_labels) // len(self.spans)


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


def markdown(board: Board) -> str:
    def line(row: Row) -> str:
        cells = (
            f"**{escape_markdown(text)}**" if is_bold else escape_markdown(text)
            for text, is_bold in row
        )
        return f"| {' | '.join(cells)} |"

    parts = _notices(board)
    for table in _tables(board):
        titles = list(table.header)
        for number, span in enumerate(table.spans):
            first = table.num_labels + number * table.span_width
            titles[first] = f"{span}: {titles[first]}"
        header = line([Cell(text) for text in titles]), "|---" * len(titles) + "|"
        body = (line(row) for group in table.groups for row in group)
        parts += [escape_markdown(table.caption), "\n".join([*header, *body])]
    return "\n\n".join(parts) + "\n"


def latex(board: Board) -> dict[str, str]:
    """Returns each table by its name, which is also its label after `tab:`."""

    def escape(text: str) -> str:
        signed = "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
        return re.sub(r"(?<![\w)])-(?=\d)", "$-$", signed)

    def line(row: Row) -> str:
        cells = (rf"\textbf{{{escape(text)}}}" if bold else escape(text) for text, bold in row)
        return " & ".join(cells) + r" \\"

    comments = [
        f"% {text}" for text in (r"Needs \usepackage{booktabs,graphicx}.", *_notices(board))
    ]
    found = {}
    for table in _tables(board):
        alignment = "l" * table.num_labels + "r" * (len(table.header) - table.num_labels)
        caption = f"Demo on phantoms. {table.caption}" if board.is_demo else table.caption
        parts = [
            *comments,
            r"\begin{table*}\centering",
            rf"\caption{{{escape(caption)}}}\label{{tab:{table.name}}}\smallskip",
            _SHRINK_TO_FIT,
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
        ]
        if table.spans:
            spans = (
                rf"\multicolumn{{{table.span_width}}}{{c}}{{{escape(s)}}}" for s in table.spans
            )
            parts.append("& " * table.num_labels + " & ".join(spans) + r" \\")
        parts.append(line([Cell(text) for text in table.header]))
        for group in table.groups:
            parts += [r"\midrule", *map(line, group)]
        parts += [r"\bottomrule", r"\end{tabular}}", r"\end{table*}"]
        found[table.name] = "\n".join(parts) + "\n"
    return found


def _notices(board: Board) -> list[str]:
    return [records.DEMO, records.DISCLAIMER] if board.is_demo else [records.DISCLAIMER]


def _tables(board: Board) -> Iterator[Table]:
    yield from _side_by_side(board, "main", "Accuracy, AUC and macro F1", _MAIN_SCORES)
    if board.components:
        yield _ablation(board)
    rates = list(leaderboard.RATES)
    yield from _side_by_side(board, "referral", "Referral of grade 2 or worse", rates)
    for key in leaderboard.TITLES:
        yield from _of_one_score(board, key)
    if board.search:
        rows = [
            [Cell(text) for text in (board.title_of(method), *values)]
            for method, values in board.search.chosen.items()
        ]
        yield Table("search", f"{board.search.caption}.", ["Method", *board.columns], [rows])
    if board.milliseconds:
        times = board.milliseconds.items()
        rows = [[Cell(board.title_of(name)), Cell(f"{time:.1f}")] for name, time in times]
        yield Table("times", f"{leaderboard.TIMES}.", ["Adapter", "Milliseconds"], [rows])


def _ablation(board: Board) -> Table:
    """Returns table 3 of the DG-ADR paper: each row's components, and its scores by target."""
    names, columns = list(next(iter(board.components.values()))), range(len(board.columns))
    groups: dict[bool, list[Row]] = {}
    for line in board.lines:
        if switches := board.components.get(line.name.removesuffix(" (published)")):
            ticks = [Cell(_TICK if switches[name] else "") for name in names]
            scores = [_score(board, line, n, key) for n in columns for key in _MAIN_SCORES]
            groups.setdefault(line.is_measured, []).append([Cell(line.title), *ticks, *scores])
    header = ["Row", *names, *["Acc.", "AUC", "F1"] * len(columns)]
    caption = _caption(board, "Ablation", leaderboard.caption_of_scores(board, "auc"))
    return Table("ablation", caption, header, list(groups.values()), 1 + len(names), board.columns)


def _side_by_side(board: Board, name: str, title: str, keys: Sequence[str]) -> Iterator[Table]:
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
        if first:
            part = f"{name}-{first // _MAX_METHODS + 1}"
            yield Table(part, f"{title}, continued.", header, groups, num_labels=2)
        else:
            yield Table(name, caption, header, groups, num_labels=2)


def _of_one_score(board: Board, key: str) -> Iterator[Table]:
    """Yields the tables of its means and differences, without the lines that show nothing."""
    columns, header = range(len(board.columns)), ["Method", *board.columns]
    scores, differences = [], []
    for line in board.lines:
        scores.append([Cell(line.title), *(_score(board, line, n, key) for n in columns)])
        differences.append(
            [Cell(line.title), *(Cell(leaderboard.difference(line, n, key)) for n in columns)]
        )
    for name, meaning, rows in (
        (key, leaderboard.caption_of_scores(board, key), scores),
        (f"{key}-differences", leaderboard.caption_of_differences(board), differences),
    ):
        if filled := [row for row in rows if any(cell.text for cell in row[1:])]:
            yield Table(name, _caption(board, leaderboard.TITLES[key], meaning), header, [filled])


def _score(board: Board, line: leaderboard.Line, column: int, key: str) -> Cell:
    return Cell(
        leaderboard.score(board, line, column, key), leaderboard.is_best(board, line, column, key)
    )


def _caption(board: Board, title: str, meaning: str) -> str:
    return " ".join([f"{title}: {meaning}.", *board.statements])
