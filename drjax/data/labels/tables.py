"""Tables, as spreadsheets save them and so that spreadsheets can open them safely."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from drjax import errors
from drjax.runtime import files

SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".xlsm", ".ods", ".numbers")
TYPED = "typed"  # Among a sheet's `attrs`: its headings as they stand in the file
_MAX_TITLE_ROWS, _MAX_WITHOUT_HEADING = 50, 3
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = r"'*[=+\-@\t\r]"
_IsHeader = Callable[[list[str]], bool]
_Rows = Iterable[tuple[str, list[str]]]  # Each with its place, such as `line 3`


def heading(text: str) -> str:
    """Returns the form in which headings are compared: `Image name ` and `image_name` are one."""
    return re.sub(r"[\W_]+", "", text.casefold())


def read(path: Path, is_header: _IsHeader) -> list[pd.DataFrame]:
    """Returns each sheet that has a header, as text, indexed by the place that messages name.

    The header is the first row whose headings satisfy `is_header`. In a text file it also
    decides the separator. Empty rows, and repeats of the header, are skipped.
    """
    errors.require(path.is_file(), f"there is no file {path}; check the path")
    errors.require(
        path.suffix.lower() not in OTHER_SPREADSHEETS,
        f"{path} is a kind of spreadsheet that drjax does not read; save it as .xlsx or CSV",
    )
    if path.suffix.lower() == ".xlsx":
        return list(_read_workbook(path, is_header))
    lines = read_lines(path)
    for start, separator in itertools.product(range(len(lines[:_MAX_TITLE_ROWS])), ",;\t|"):
        (cells,) = csv.reader([lines[start][:10_000]], delimiter=separator, skipinitialspace=True)
        if is_header([heading(cell) for cell in cells]):
            return [_table(_split(path, lines, start, separator))]
    return []


def read_lines(path: Path) -> list[str]:
    try:
        return io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError as error:
        raise errors.DrjaxError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error


def refuse_rows(is_faulty: pd.Series, source: object, fault: str) -> None:
    """Names the first faulty row of a sheet, if there is any."""
    if is_faulty.any():
        raise errors.DrjaxError(f"{source}, {is_faulty.idxmax()}: {fault}")


def to_text(table: pd.DataFrame) -> str:
    """Returns the table as CSV in which text stays text. `read` undoes the protection."""
    safe = table.copy()
    for name in table.select_dtypes(exclude="number"):
        cells = [re.sub(f"^(?={_FORMULA})", "'", cell) for cell in table[name]]
        # Some readers end a row at a carriage return, even between quotes.
        safe[name] = pd.Series([cell.replace("\r", "\\r") for cell in cells], table.index, object)
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.7g")


def write(path: Path, table: pd.DataFrame) -> None:
    files.write_text(path, to_text(table))


def _table(rows: _Rows) -> pd.DataFrame:
    (_, typed), *body = rows
    header, kept = [heading(cell) for cell in typed], {}
    for place, row in body:
        cells = [cell.strip() for cell in row[: len(header)]]
        cells += [""] * (len(header) - len(cells))
        if any(cells) and any(heading(a) != b for a, b in zip(cells, header, strict=True)):
            kept[place] = [re.sub(f"^'(?={_FORMULA})", "", cell) for cell in cells]
    sheet = pd.DataFrame(list(kept.values()), index=list(kept), columns=header, dtype=object)
    sheet.attrs[TYPED] = tuple(" ".join(cell.split()) for cell in typed)
    return sheet


def _split(path: Path, lines: list[str], start: int, separator: str) -> _Rows:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    width = 0
    try:
        for cells in reader:
            place, width = f"line {start + reader.line_num}", width or len(cells)
            errors.require(
                not "".join(cells[width:]).strip(),
                f"{path}, {place}: more cells than headings; quote text with {separator!r}",
            )
            yield place, cells
    except csv.Error as error:
        raise errors.DrjaxError(f"{path}: {error}; look for an unclosed quote") from error


def _read_workbook(path: Path, is_header: _IsHeader) -> Iterator[pd.DataFrame]:
    import openpyxl

    # Its warnings are about styles, and a damaged workbook can raise any kind of error.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [list(_sheet_rows(sheet, is_header)) for sheet in workbook.worksheets]
        except Exception as error:
            message = f"{path} is damaged, locked or not a workbook; save it again as .xlsx or CSV"
            raise errors.DrjaxError(message) from error
    return map(_table, filter(None, sheets))


def _sheet_rows(sheet: Any, is_header: _IsHeader) -> _Rows:
    """Yields the rows from the header on, and little wider, as a format can fill 16,384 columns."""
    sheet.reset_dimensions()  # Some programs record them wrongly.
    for start, row in enumerate(sheet.iter_rows(max_row=_MAX_TITLE_ROWS), 1):
        width = max((cell.column for cell in row if cell.value is not None), default=0)
        if is_header([heading(_shown(cell)) for cell in row[:width]]):
            rows = sheet.iter_rows(min_row=start, max_col=width + _MAX_WITHOUT_HEADING)
            filled = [
                (number, cells)
                for number, cells in enumerate(rows, start)
                if any(cell.value is not None for cell in cells)
            ]
            if any(cell.value is not None for _, cells in filled for cell in cells[width:]):
                width += _MAX_WITHOUT_HEADING
            for number, cells in filled:
                yield f"sheet {sheet.title}, row {number}", list(map(_shown, cells[:width]))
            return


def _shown(cell: Any) -> str:
    """Returns the text that the user sees: the number 7 under the format `000` is the id `007`."""
    if type(cell.value) in (int, float) and cell.value % 1 == 0:
        digits = re.fullmatch("0+", cell.number_format or "")
        return str(int(cell.value)).zfill(len(digits[0]) if digits else 0)
    return "" if cell.value is None else str(cell.value)
