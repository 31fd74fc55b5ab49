"""A reader's sheet: grades by patient and eye, with no names of files."""

from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.data.labels import columns, grades, names, patient_tables, tables

_KEY = ["patient", "eye", "visit"]


def read(path: Path, user_headings: columns.Headings) -> pd.DataFrame | None:
    """The `patient`, `eye`, `visit` and `grade` of each eye, or None for another kind of table."""

    def is_header(header: list[str]) -> bool:
        has = {role: columns.matches(header, role, user_headings) for role in ("grade", *_KEY)}
        return bool(has["patient"] and has["eye"] and has["grade"])

    sheets = tables.read(path, is_header)
    # Beside a patient's id, a column `name` or `id` is no file's.
    images = [x for sheet in sheets for x in columns.matches(list(sheet), "image", user_headings)]
    if not sheets or set(images) - ({"name", "id"} - set(user_headings.values())):
        return None
    parts = [patient_tables.select(x, (*_KEY, "grade"), path, user_headings) for x in sheets]
    rows = pd.concat(parts).query("patient != '' or grade != ''")
    rows = rows.assign(eye=rows["eye"].map(names.eye))
    tables.refuse_rows(rows["patient"] == "", path, "the patient is blank; fill it in")
    tables.refuse_rows(rows["eye"] == "", path, "the eye must be left or right")
    rows = rows.assign(grade=grades.parse_column(rows["grade"], path, columns.scale(user_headings)))
    rows = rows.assign(patient=rows["patient"].str.casefold()).drop_duplicates()
    tables.refuse_rows(rows.duplicated(_KEY), path, "this eye has two grades; keep one")
    return rows


def per_photograph(sheet: pd.DataFrame, graded: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Gives each `image` in a table of grades its eye's label. An eye without one keeps a row."""
    who = graded.reindex(columns=["image", *_KEY], fill_value="")
    who = who.assign(patient=who["patient"].str.casefold(), eye=who["eye"].map(names.eye))
    has_visits = any(sheet["visit"]) and any(who["visit"])
    key = _KEY if has_visits else _KEY[:2]
    for table, source in (sheet, path), (who[who["patient"] != ""], "the table of grades"):
        is_repeated = table.groupby(key)["visit"].nunique() > 1
        if is_repeated.any():
            raise errors.DrjaxError(
                f"{source} has two visits of patient {is_repeated.idxmax()[0]}, and the other "
                "table names none; give both a visit column"
            )
    rows = sheet[[*key, "grade"]].merge(who[["image", *key]], "left", key)
    errors.require(
        rows["image"].notna().any(),
        f"no patient and eye in {path} is in the table of grades; give drjax predict the ids",
    )
    return rows.assign(image=rows["image"].fillna(rows[key].agg(" ".join, axis=1)))
