"""One outcome for each patient and visit, from those of the photographs."""

import collections
import posixpath
import re
from typing import Any

import pandas as pd

from drjax import records
from drjax.data import patients
from drjax.screening import outcomes

KEY = ["scope", "patient", "visit"]
COLUMNS = ["patient", "visit", "outcome", "grade", "reason", "left_grade", "right_grade", "scope"]
_Photograph = Any  # A row with the fields of an `Identity`, and those of the table of grades


def table(rows: pd.DataFrame) -> pd.DataFrame:
    """The `COLUMNS`, and under `members` the visit's places in `rows`.

    `rows` has each photograph's identity, `image`, `status`, `grade`, `outcome` and `reason`. One
    without a patient is a visit of its own.
    """
    visits = collections.defaultdict(list)
    for place, row in enumerate(rows.reset_index(drop=True).itertuples()):
        visits[(row.scope, row.patient, row.visit) if row.patient else place].append(row)
    doubts = _doubts(list(visits.values()))
    summaries = [_summary(visit, doubts[number]) for number, visit in enumerate(visits.values())]
    grades = dict.fromkeys(["grade", "left_grade", "right_grade"], "Int64")
    return pd.DataFrame(summaries, columns=[*COLUMNS, "members"], dtype=object).astype(grades)


def beside_photographs(rows: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    """`eye_grade`, `patient_grade` and `patient_refer`, for each of the `rows` with a patient."""
    own = visits.explode("members").set_index("members").sort_index().set_axis(rows.index)
    eye_grade = own["left_grade"].where(rows["eye"] == "left")
    columns = {
        "eye_grade": eye_grade.fillna(own["right_grade"].where(rows["eye"] == "right")),
        "patient_grade": own["grade"],
        "patient_refer": own["outcome"].map({records.REFER: 1, records.CLEAR: 0}),
    }
    return pd.DataFrame(columns).astype("Int64").where(rows["patient"] != "")


def _summary(visit: list[_Photograph], doubts: list[str]) -> list[Any]:
    first = visit[0]
    referred = [row for row in visit if row.outcome == records.REFER]
    if not first.patient:
        outcome = records.REFER if referred else records.RETAKE
        reasons = [f"{_name(first)} has no patient", first.reason]
    elif referred:
        outcome, reasons = records.REFER, [_about(row) for row in _worst_of_each_eye(referred)]
    else:
        reasons = [*_gaps(visit), *doubts]
        outcome = records.RETAKE if reasons else records.CLEAR
    eyes = [_worst_grade([row for row in visit if row.eye == eye]) for eye in patients.EYES]
    grade = None if outcome == records.RETAKE else _worst_grade(visit)
    reason = "; ".join(dict.fromkeys(filter(None, reasons)))
    members = [row.Index for row in visit]
    return [first.patient, first.visit, outcome, grade, reason, *eyes, first.scope, members]


def _gaps(visit: list[_Photograph]) -> list[str]:
    """Why a visit without a referral cannot be cleared."""
    gaps = [f"{_name(x)}: {x.reason}" for x in visit if outcomes.may_hide_disease(x.status)]
    unplaced = [row for row in visit if not row.eye]
    only_eyes = {row.only_eye for row in visit} - {""}
    for eye in patients.EYES:
        own = [row for row in visit if row.eye == eye]
        if any(row.outcome == records.CLEAR for row in own):
            continue
        if own:
            gaps += [_about(row) for row in own if not outcomes.may_hide_disease(row.status)]
        elif not only_eyes or eye in only_eyes:
            gaps += [f"{_name(row)}: which eye it shows is not known" for row in unplaced]
            gaps += [] if unplaced else [f"{eye} eye: no photograph"]
    return gaps


def _doubts(visits: list[list[_Photograph]]) -> list[list[str]]:
    """For each visit, the photographs outside it that are not clear, and may be that patient's.

    Such a one has the same id, and lies in the same folder or has no date to part it. Or it has no
    patient, and lies in a folder with this patient alone, or has the id in its name.
    """
    by_folder: dict[str, dict[str, set[int]]] = collections.defaultdict(dict)
    by_person = collections.defaultdict(set)
    for number, visit in enumerate(visits):
        for row in visit if visit[0].patient else []:
            by_folder[patients.home(row.image)].setdefault(row.patient.lower(), set()).add(number)
            by_person[row.scope, row.patient].add(number)
    doubts: list[list[str]] = [[] for _ in visits]
    for number, visit in enumerate(visits):
        for row in (row for row in visit if row.outcome != records.CLEAR):
            neighbours = by_folder[patients.home(row.image)]
            if row.patient:
                namesakes = neighbours[row.patient.lower()] | by_person[row.scope, row.patient]
                others = {x for x in namesakes - {number} if _may_be_one(row, visits[x][0])}
            else:
                words = re.split(r"[\W_]+", _name(row).lower())
                owners = neighbours if len(neighbours) == 1 else words
                others = {x for owner in owners for x in neighbours.get(owner, ())}
            for other in others:
                doubts[other].append(f"{_name(row)} may be of this visit, and is not clear")
    return doubts


def _may_be_one(a: _Photograph, b: _Photograph) -> bool:
    have_two_dates = a.visit and b.visit and a.visit != b.visit
    have_two_issuers = a.issuer and b.issuer and a.issuer != b.issuer
    return not have_two_dates and not have_two_issuers


def _worst_of_each_eye(rows: list[_Photograph]) -> list[_Photograph]:
    worst = {row.eye: row for row in sorted(rows, key=lambda row: row.grade)}
    return [worst[eye] for eye in sorted(worst)]


def _worst_grade(rows: list[_Photograph]) -> int | None:
    """A retake's grade says too little to stand for an eye."""
    return max((row.grade for row in rows if row.outcome != records.RETAKE), default=None)


def _about(row: _Photograph) -> str:
    return f"{row.eye} eye: {row.reason}" if row.eye else f"{_name(row)}: {row.reason}"


def _name(row: _Photograph) -> str:
    return posixpath.basename(row.image)
