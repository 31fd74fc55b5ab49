"""Another grader's table of probabilities, as it is and under a site's calibration."""

from pathlib import Path

import numpy as np
import pandas as pd

from drjax import errors, records
from drjax.data.labels import tables as label_sheets
from drjax.engines import calibrated
from drjax.evaluation import grade_tables
from drjax.screening import engine, results, tables
from drjax.screening.decision import Decision
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined

_FINDINGS = engine.OEDEMA, engine.UNUSUAL  # The columns that refer an eye whatever its grade
_WORDS = {"": "0", "no": "0", "false": "0", "yes": "1", "true": "1"}


def read(path: Path) -> pd.DataFrame:
    """Returns the table of `grade_tables.read`, with the `answer` of each row that has a grade."""
    table = grade_tables.read(path, "")
    graded = table[table["grade"] >= 0]
    probabilities = grade_tables.probabilities(graded)
    if probabilities is None or graded.empty:
        raise errors.DrjaxError(f"{path} has no probabilities to calibrate; add p0 to p4")
    findings = grade_tables.cells(graded).filter(_FINDINGS)
    for name, cells in findings.items():
        texts = cells.str.lower().replace(_WORDS).str.replace(",", ".")
        findings[name] = pd.to_numeric(texts, errors="coerce")
        label_sheets.refuse_rows(findings[name].isna(), path, f"{name} must be a number, yes or no")
    answers = map(Answer, probabilities, findings.to_dict("index").values())
    return table.assign(answer=pd.Series(list(answers), graded.index, object))


def decision(table: pd.DataFrame) -> Decision:
    """Returns the rule that gives the most of the table's own grades."""
    graded = table[table["grade"] >= 0]
    probabilities = graded[records.PROBABILITY_COLUMNS].to_numpy()
    rules = Decision("likeliest"), Decision("median")
    return max(rules, key=lambda rule: np.sum(rule.grades(probabilities) == graded["grade"]))


def regrade(path: Path, calibration: calibrated.Calibration) -> pd.DataFrame:
    """Returns the new grades. They have no `outcome`, as nobody has looked at the pictures."""
    errors.require(
        not (len(calibration.kernel) or calibration.dust),
        "this calibration reads the photographs themselves; give drjax predict those, not a table",
    )
    table, screened = read(path), []
    findings = list(grade_tables.cells(table).filter(_FINDINGS))
    metadata = ModelMetadata("", 0, calibration.decision, scores=findings)
    for image, grade, outcome, answer in table[["image", "grade", "outcome", "answer"]].to_numpy():
        if grade >= 0:
            answer = calibration.apply(answer)
            result = results.decide(metadata, Examined(records.OK), answer)
            if outcome == records.REFER and calibrated.ANCHORED in calibration.origin:
                result = _still_referred(result, grade, answer)
            elif outcome == records.RETAKE and result.outcome == records.CLEAR:
                result = result._replace(outcome=records.RETAKE)
        else:
            result = results.decide(metadata, Examined("not graded"), None)
        screened.append(result._replace(image=image))
    regraded = tables.of_results(metadata, screened)
    return regraded.drop(columns=["outcome", "reason", "field", "model"])


def _still_referred(result: results.Result, grade: int, answer: Answer) -> results.Result:
    """Anchoring removes no referral, also where the other grader had a rule of its own for it."""
    urgency = results.urgency(grade, answer)
    return result._replace(
        outcome=records.REFER, refers=True, grade=grade, answer=answer, urgency=urgency
    )
