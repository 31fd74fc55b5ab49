"""A photograph's outcome, and the reason for it in plain words."""

from collections.abc import Sequence

import pandas as pd

from drjax import records
from drjax.data.images import photographs
from drjax.screening import flaws

UNREAD = "file type not read"
_REMEDIES = flaws.REMEDIES | {
    photographs.NOT_FOUND: "add the file, or correct the table",
    photographs.BLANK: "check the flash, and that the eye is open",
    photographs.DAMAGED: "copy or export the file again",
    UNREAD: "export the picture as JPEG, PNG, TIFF or DICOM",
}
_UNFAMILIAR = flaws.GREY, flaws.FILTERED


def of_photographs(grades: pd.DataFrame, found: Sequence[str]) -> pd.DataFrame:
    """The `outcome` and `reason` for a table with `status`, `grade` and `refer`, and its flaws.

    The model's own `poor_quality`, if the table has it, is a flaw too, and its `oedema` a finding.
    """
    flags = grades.reindex(columns=["refer", "poor_quality"]).fillna(0).astype(bool)
    oedemas = grades.reindex(columns=["oedema"])["oedema"] > 0.5
    rows = []
    for status, grade, (refers, is_poor), has_oedema, flaw in zip(
        grades["status"], grades["grade"], flags.to_numpy(), oedemas, found, strict=True
    ):
        flaw = flaw or (flaws.POOR_QUALITY if is_poor else "")
        if status != records.OK:
            rows.append((records.RETAKE, advice(status)))
        elif refers and flaw not in _UNFAMILIAR:
            rows.append(
                (records.REFER, _finding(grade, has_oedema) + (f" ({flaw})" if flaw else ""))
            )
        else:
            rows.append((records.RETAKE, advice(flaw)) if flaw else (records.CLEAR, ""))
    return pd.DataFrame(rows, grades.index, ["outcome", "reason"], object)


def advice(fault: str) -> str:
    return f"{fault}: {_REMEDIES[fault]}" if fault in _REMEDIES else fault


def may_hide_disease(status: str) -> bool:
    """Whether a file may hold a sound photograph that nobody has graded.

    One that was looked at and found wanting is made good by another of the same eye.
    """
    looked_at = {records.OK, photographs.BLANK, *flaws.REMEDIES}
    return status not in looked_at - {flaws.FIELDS, flaws.PAGES, flaws.DISCOLOURED}


def _finding(grade: int, has_oedema: bool) -> str:
    findings = ["signs of macular oedema"] if has_oedema else []
    if grade >= records.REFERABLE_GRADE:
        findings.insert(0, f"{records.GRADE_NAMES[grade].lower()} retinopathy")
    risk = "the risk of referable retinopathy is above the model's threshold"
    return " with ".join(findings) or risk
