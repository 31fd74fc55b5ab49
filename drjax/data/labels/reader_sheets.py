"""A reader's sheet: grades by patient and eye, with no names of files."""

from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.data.labels import columns, grades, label_tables, panels, tables
from drjax.identity import eyes, patient_tables, words

_KEY = ["patient", "eye", "visit"]


def read(path: Path, user_headings: columns.Headings) -> label_tables.Labels | None:
    """Returns each eye's `patient`, `eye`, `visit` and `grade`, or None for another table."""

    def is_header(header: list[str]) -> bool:
        has_eyes = all(columns.matches(header, role, user_headings) for role in _KEY[:2])
        return has_eyes and panels.has_grades(header, user_headings)

    sheets = tables.read(path, is_header)
    # Beside a patient's id, a column `name` or `id` is no file's.
    images = [
        name for sheet in sheets for name in columns.matches(list(sheet), "image", user_headings)
    ]
    if not sheets or set(images) - ({"name", "id"} - set(user_headings.values())):
        return None
    parts, readings = zip(*(_standard(sheet, user_headings, path) for sheet in sheets), strict=True)
    rows, all_readings = pd.concat(parts), pd.concat(readings)
    errors.require(len(rows), f"{path} lists no eyes; add a row for each")
    rows["grade"], agreement = panels.adjudicate(all_readings, user_headings, path)
    # A blank gives way to a grade.
    rows = rows[(rows["grade"] != grades.BLANK) | ~rows.duplicated(_KEY, keep=False)]
    rows = rows.drop_duplicates([*_KEY, "grade"])
    tables.refuse_rows(rows.duplicated(_KEY), path, "this eye has two grades; keep one")
    headings = frozenset(name for sheet in sheets for name in sheet)
    rows = rows.rename_axis("place").reset_index()
    form, spellings = "patient, eye, grade", list(all_readings["cell"])
    return label_tables.Labels(path, rows, headings, form, spellings, agreement=agreement)


def per_photograph(sheet: label_tables.Labels, photographs: pd.DataFrame) -> pd.DataFrame:
    """Gives each `image` its eye's row. An eye without a photograph keeps one, under its own name.

    `photographs` has their `patient`, `eye` and any `visit`, and `person` where an id may be two
    people's.
    """
    graded, path = sheet.rows, sheet.path
    who = photographs.reindex(columns=["image", "person", *_KEY], fill_value="")
    who = who.assign(
        patient=who["patient"].map(words.folded), eye=who["eye"].map(eyes.USUAL.of_cell)
    )
    key = _KEY if any(graded["visit"]) and any(who["visit"]) else _KEY[:2]
    listed = who[who["patient"].isin(graded["patient"])]
    for table, source in (graded, path), (listed, "the photographs"):
        is_repeated = table.groupby(key)["visit"].nunique() > 1
        if is_repeated.any():
            raise errors.DrjaxError(
                f"there are two visits of patient {is_repeated.idxmax()[0]} in {source}, which "
                "cannot be told apart; give both the sheet and the photographs their visit"
            )
    is_shared = listed.groupby(key)["person"].nunique() > 1
    if is_shared.any():
        raise errors.DrjaxError(
            f"two folders have a patient {is_shared.idxmax()[0]}, and {path} does not say which it "
            "means; add a column with each photograph's path"
        )
    rows = graded.merge(who[["image", *key]], "left", key)
    if "visit" in key and len(listed) and rows["image"].isna().all():
        raise errors.DrjaxError(
            f"no visit in {path} is among the photographs (compare {graded['visit'].iloc[0]} with "
            f"{listed['visit'].iloc[0]}); write its dates as 2025-03-01"
        )
    errors.require(
        rows["image"].notna().any(),
        f"no patient and eye in {path}, such as {graded['patient'].iloc[0]}, is among the "
        "photographs; spell the ids alike, name the files as in 17_left.jpg, or put a table with "
        "image, patient and eye beside them",
    )
    return rows.assign(image=rows["image"].fillna(rows[key].agg(" ".join, axis=1)))


def _standard(
    sheet: pd.DataFrame, user_headings: columns.Headings, path: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the eyes, and their readings."""
    readers = panels.reader_columns(list(sheet), user_headings)
    by_role = columns.of_sheet(sheet.drop(columns=readers), user_headings, path)
    heading = by_role.get("grade", "")
    rows = patient_tables.select(sheet, tuple(_KEY), path, user_headings)
    has_grade = (sheet[[heading] if heading else readers] != "").any(axis=1)
    is_kept = (rows["patient"] != "") | has_grade  # The others are remarks.
    rows, sheet = rows[is_kept], sheet[is_kept]
    rows = rows.assign(
        patient=rows["patient"].map(words.folded), eye=rows["eye"].map(eyes.USUAL.of_cell)
    )
    tables.refuse_rows(rows["patient"] == "", path, "the patient is blank; fill it in")
    tables.refuse_rows(rows["eye"] == "", path, "the eye must be left or right")
    units = rows["patient"] + "\n" + rows["eye"] + "\n" + rows["visit"]
    readings = panels.readings(sheet, heading, units, user_headings, path)
    if "gradable" in by_role:
        is_refused = label_tables.is_ungradable(sheet[by_role["gradable"]])[readings.index]
        readings["cell"] = readings["cell"].mask(is_refused.to_numpy(), "ungradable")
    return rows.join(label_tables.cells(sheet)), readings
