"""One label file: a table with a header, or a list of `path grade` lines."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax import errors, records
from drjax.data import splits
from drjax.data.labels import columns, grades, panels, tables

# DeepDRiD fills one of these in each row, and not always that of the eye in the file's name.
EYE_GRADES = ("lefteyedrlevel", "righteyedrlevel")
# The further columns of DeepDRiD and EyePACS
_PUBLISHED = *EYE_GRADES, "patientdrlevel", "clarity", "fielddefinition", "artifact", "usage"
_FREE_ROLES = "weight", "reader"
_RATING = re.compile(r"\d\d?|m[01]|y(es)?|no?|true|false|good|poor|bad|macula|disc|other")
CELL = "_"  # Before a heading, this names a column with the cells as they were typed.
_LIST_LINE = re.compile(r'"?([^,;\t|"]*[^,;|"\s])"?[\s,;|]+"?(-?\d+(?:\.\d*)?)"?[\s,;|]*')


class Labels(NamedTuple):
    path: Path
    rows: pd.DataFrame  # image, grade, patient, eye, split and the `cells`; `place` names the line
    headings: frozenset[str]
    form: str  # Which columns were read, for the user to check
    spellings: Sequence[str]  # Of its grades, as they were typed
    grade_heading: str = "grade"
    agreement: panels.Agreement | None = None


def read(path: Path, user_headings: columns.Headings) -> Labels | None:
    """Returns the file's rows, or None if it has no images with grades."""

    def is_header(header: list[str]) -> bool:
        has_grades = panels.has_grades(header, user_headings) or set(EYE_GRADES) <= set(header)
        return bool(has_grades and columns.matches(header, "image", user_headings))

    sheets = tables.read(path, is_header) or _read_list(path, columns.scale(user_headings))
    if not sheets:
        return None
    standard = (_standard(sheet, user_headings, path) for sheet in sheets)
    parts, readings, roles = zip(*standard, strict=True)
    rows, all_readings = pd.concat(parts), pd.concat(readings)
    errors.require(len(rows), f"{path} lists no photographs; add a row for each")
    headings = frozenset(name for sheet in sheets for name in sheet)
    rows["grade"], agreement = panels.adjudicate(all_readings, user_headings, path)
    rows = rows.rename_axis("place").reset_index()
    spellings = list(all_readings["cell"])
    return Labels(path, rows, headings, form(roles[0]), spellings, roles[0]["grade"], agreement)


def require_sure_scale(label_sets: Sequence[Labels], user_headings: columns.Headings) -> None:
    """Checks a domain's tables together, and each that is long enough to tell alone."""
    scale = columns.scale(user_headings)
    spellings = [cell for table in label_sets for cell in table.spellings]
    grades.require_sure_scale(spellings, scale, label_sets[0].path)
    for table in label_sets:
        if len(label_sets) > 1 and len(table.spellings) >= grades.MIN_FOR_DOUBT:
            grades.require_sure_scale(table.spellings, scale, table.path)


def require(path: Path, user_headings: columns.Headings) -> Labels:
    if (labels := read(path, user_headings)) is None:
        raise errors.DrjaxError(no_header(path))
    return labels


def lists_images_only(path: Path) -> bool:
    """Returns whether every heading is understood and none is a grade, as in APTOS's `test.csv`."""

    def is_header(header: list[str]) -> bool:
        images, *others = (
            columns.matches(header, role, {}) for role in ("image", "patient", "eye", "split")
        )
        return bool(images) and set(header) <= {"", *images, *itertools.chain(*others)}

    return bool(tables.read(path, is_header))


def is_deepdrid(sheet: pd.DataFrame) -> bool:
    """DeepDRiD's paths leave out a folder, so its column `imageid` names the photographs."""
    return {"imageid", *EYE_GRADES} <= set(sheet)


def holds_labels(heading: str, cells: Sequence[str]) -> bool:
    """Returns whether it is one of the columns that drjax reads in a label table.

    Under a heading such as `stage`, the cells must be labels too.
    """
    if heading == "weight" and not any(re.fullmatch(r"1([.,]0*)?", cell) for cell in cells):
        return False  # It may be the patient's.
    if heading in _PUBLISHED or any(columns.matches([heading], role, {}) for role in _FREE_ROLES):
        return True
    has_role = any(columns.matches([heading], role, {}) for role in ("grade", "gradable", "split"))
    is_a_rating = heading in (*columns.QUALITY, *columns.OEDEMA, "field")
    return (has_role or is_a_rating or panels.is_heading(heading)) and all(
        _RATING.fullmatch(cell.lower())
        or grades.on_scale(cell, grades.ENGLAND) is not None
        or splits.named(cell)
        for cell in set(cells)
    )


def no_header(path: Path) -> str:
    return f"{path} has no header row with image and grade columns; {columns.REMEDY}"


def is_prediction(labels: Labels) -> bool:
    """Returns whether this is a grader's output, which must never pass for labels."""
    signs = records.PROBABILITY_COLUMNS, ["status", "refer"], ["status", "outcome"]
    # A doctor's column may have been added to one.
    is_its_own = labels.grade_heading.removeprefix("unadapted") in ("grade", "eyegrade")
    return is_its_own and any(labels.headings >= set(sign) for sign in signs)


def form(by_role: Mapping[str, str]) -> str:
    return ", ".join(role if role == name else f"{role}={name}" for role, name in by_role.items())


def is_ungradable(gradable: pd.Series) -> pd.Series:
    refused = gradable.str.fullmatch(r"0([.,]0*)?|no|n|false|un(grade?able|readable)", case=False)
    return refused.astype(bool)


def cells(sheet: pd.DataFrame) -> pd.DataFrame:
    """Returns the sheet's own columns, for weights and groups."""
    return sheet.loc[:, ~sheet.columns.duplicated()].add_prefix(CELL)


def merge(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Returns one row per image, and a message that names those listed with two grades.

    A blank gives way to a grade, and so does ungradable in another `table`, which has then been
    regraded. Two grades become `grades.CONFLICT`.
    """
    given = rows[rows["grade"] != grades.BLANK].drop_duplicates(["image", "grade"])
    notes = []
    if "table" in rows:
        graded_in = given[given["grade"] >= 0].groupby("image")["table"].first()
        elsewhere = given["image"].map(graded_in).fillna(given["table"]) != given["table"]
        is_regraded = (given["grade"] == grades.UNGRADABLE) & elsewhere
        given = given[~is_regraded]
        if count := is_regraded.sum():
            notes.append(
                f"{count} photographs are ungradable in one table, and regraded in another"
            )
    clashes = given[given["image"].duplicated(keep=False)]
    rows = pd.concat([given, rows]).drop_duplicates("image").sort_index()
    rows.loc[rows["image"].isin(clashes["image"]), "grade"] = grades.CONFLICT
    examples = [
        f"{image} ({' and '.join(group['place'][:2])})"
        for image, group in itertools.islice(clashes.groupby("image"), 5)
    ]
    more = clashes["image"].nunique() - len(examples)
    message = f"listed with two grades, so neither is used: {', '.join(examples)}"
    if examples:
        notes.append(message + (f" and {more} more" if more else ""))
    return rows, notes


def image_names(cells: pd.Series, source: object) -> list[str]:
    tables.refuse_rows(cells == "", source, "the image is blank; name it or drop the row")
    return [name.replace("\\", "/").removeprefix("./") for name in cells]


def _standard(
    sheet: pd.DataFrame, user_headings: columns.Headings, path: Path
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """Returns the photographs, their readings, and the heading of each role."""
    readers = panels.reader_columns(list(sheet), user_headings)
    by_role = columns.of_sheet(sheet.drop(columns=readers), user_headings, path)
    if set(EYE_GRADES) <= set(sheet) and by_role.get("grade") != user_headings.get(
        "grade", "grade"
    ):
        left, right = (sheet[name] for name in EYE_GRADES)
        has_two = (left != "") & (right != "") & (left != right)
        tables.refuse_rows(has_two, path, "both eyes have a grade; keep this image's")
        by_role["grade"] = " or ".join(EYE_GRADES)
        sheet = sheet.assign(**{by_role["grade"]: left.where(left != "", right)})
        if is_deepdrid(sheet) and "image" not in user_headings:
            by_role["image"] = "imageid"
    heading = by_role.get("grade", "")
    needed = [by_role["image"], *([heading] if heading else readers)]
    sheet = sheet[(sheet[needed] != "").any(axis=1)]  # The other rows are remarks.
    rows = pd.DataFrame({role: sheet[name] for role, name in by_role.items()})
    rows = rows.reindex(columns=["image", "patient", "eye", "split"], fill_value="")
    rows["image"] = image_names(rows["image"], path)
    readings = panels.readings(sheet, heading, rows["image"], user_headings, path)
    if "gradable" in by_role:
        is_refused = is_ungradable(sheet[by_role["gradable"]])[readings.index]
        readings["cell"] = readings["cell"].mask(is_refused.to_numpy(), "ungradable")
    by_role.setdefault("grade", " and ".join(readers))
    return rows.join(cells(sheet)), readings, by_role


def _read_list(path: Path, scale: grades.Scale) -> list[pd.DataFrame]:
    """Reads a file in which most lines are a name and a grade. Lines above those are a title."""
    if path.suffix.lower() == ".xlsx":
        return []
    lines = {
        f"line {number}": line.strip()
        for number, line in enumerate(tables.read_lines(path), 1)
        if re.search(r"\w", line)
    }
    matches = {place: _LIST_LINE.fullmatch(line[:1000]) for place, line in lines.items()}
    rows = {
        at: m.groups()
        for at, m in matches.items()
        if m and grades.on_scale(m[2], scale) is not None
    }
    title = list(itertools.takewhile(lambda place: place not in rows, lines))
    # Under headings that are not understood, the numbers could be anything.
    has_headings = title and _is_another_header(lines[title[-1]])
    if not rows or 2 * len(rows) < len(lines) or has_headings:
        return []
    for place in list(lines)[len(title) :]:
        errors.require(
            place in rows,
            f"{path}, {place}: {lines[place]!r} is not a path and a grade from 0 to 4",
        )
    return [pd.DataFrame(list(rows.values()), list(rows), ["image", "grade"], object)]


def _is_another_header(line: str) -> bool:
    """Returns whether a line is headings, such as `image quality`, rather than a title."""
    if re.search(r"\w.*[,;\t|].*\w", line):
        return True
    first, *rest = map(tables.heading, line.split())
    names_grades = columns.matches(["".join(rest), *rest[-1:]], "grade", {})
    return bool(rest and columns.matches([first], "image", {}) and not names_grades)
