"""A stream's checks before grading, and its table of grades and outcomes after."""

from typing import Any

import numpy as np
import pandas as pd

from drjax import records
from drjax.data.images import photographs
from drjax.evaluation import grade_tables
from drjax.runtime import console
from drjax.screening import engine as engines
from drjax.screening import examination, measures, quality, results, tables
from drjax.screening.engine import Answer, Engine, ModelMetadata
from drjax.screening.examination import Examined
from drjax.tasks.adapt import cleaning, journal

_Row = dict[str, Any]  # Of the journal
_AT_ONCE = 16  # Crops


def check(
    table: pd.DataFrame,
    pixels: np.ndarray,
    done: journal.Journal,
    engine: Engine | None,
    keeps_ungradable: bool,
) -> pd.DataFrame:
    """Adds `seen`, the start of the journal's row, for each photograph that was read.

    That has how it was `examined`, and from a grader that gives them, its `scores` and `unadapted`
    probabilities. An ungradable photograph has its defect as its status, unless the stream
    `keeps_ungradable` ones, as a held-out domain does, whose scores are to be of all.
    """
    metadata = engine.metadata if engine else ModelMetadata("", measures.SIDE)
    seen = {row["sha256"]: _seen_in(row) for row in done.rows if {"examined", "flaw"} & set(row)}
    is_read = table["status"] == records.OK
    new = table[is_read & ~table["sha256"].isin(seen)].drop_duplicates("sha256")
    found = examination.examine_all(list(new["source"]), metadata.crop_size, metadata.kinds)
    for digest, examined in zip(new["sha256"], found, strict=True):
        seen[digest] = {"examined": _to_journal(examined)}
    if engine and metadata.scores:  # Of the photograph as it came, as no adapter gives them
        parts = (new[start : start + _AT_ONCE] for start in range(0, len(new), _AT_ONCE))
        crops = (crop for part in parts for crop in cleaning.crops(part, pixels, metadata.dust))
        shown = console.progress(crops, "Grading", len(new), "photograph")
        answers = engines.answer_crops(engine, shown)
        for digest, answer in zip(new["sha256"], answers, strict=True):
            seen[digest] |= {"scores": answer.scores, "unadapted": answer.probabilities.tolist()}
    table = table.assign(seen=[seen.get(digest) for digest in table["sha256"]])
    if not keeps_ungradable:
        table.loc[is_read, "status"] = [_status(known) for known in table["seen"][is_read]]
    return table


def predictions(
    done: journal.Journal, table: pd.DataFrame, metadata: ModelMetadata, keeps_ungradable: bool
) -> pd.DataFrame:
    """Returns every grade so far in the stream's order, and then the photographs without one."""
    graded = _still_true(done.rows, table)
    rest = table[~table["image"].isin(graded)]
    statuses = rest["status"].replace(records.OK, "waiting")
    seen_now = dict(zip(table["sha256"], table["seen"], strict=True))
    decide = results.decide_for_benchmark if keeps_ungradable else results.decide

    def result(image: str, kind: str) -> results.Result:
        row = graded[image]
        seen = seen_now.get(row["sha256"]) or _seen_in(row)
        scores = seen.get("scores", {})
        if kind != "unadapted":
            scores = row.get("cleaned_scores", scores)
        answer = Answer(np.array(row.get(kind, row["unadapted"]), np.float32), scores)
        return decide(metadata, _from_journal(seen["examined"]), answer)._replace(image=image)

    before = [result(image, "unadapted") for image in graded]
    alone = [result(image, "adapted") for image in graded]
    after = [_never_milder(own, result(own.image, "cleaned")) for own in alone]
    ungraded = [
        decide(metadata, Examined(status), None)._replace(image=image)
        for image, status in zip(rest["image"], statuses, strict=True)
    ]

    def grades(screened: list[results.Result]) -> pd.DataFrame:
        found = tables.of_results(metadata, [*screened, *ungraded])
        if any(row["grades_only"] for row in done.rows):
            found[records.PROBABILITY_COLUMNS] = np.nan
        return found

    adapted, unadapted = grades(after), grades(before).add_prefix(grade_tables.UNADAPTED)
    adapted[grade_tables.OWN_REFER] = grades(alone)["refer"]
    own = ["grade", *records.PROBABILITY_COLUMNS]
    theirs = [grade_tables.UNADAPTED + name for name in own]
    first = ["image", "status", *own, *theirs, "refer", f"{grade_tables.UNADAPTED}refer"]
    last = [name for name in ("outcome", "reason", "oedema") if name in adapted]
    order = dict.fromkeys([*first, *last, *adapted])
    return pd.concat([adapted, unadapted], axis=1)[list(order)]


def _never_milder(adapted: results.Result, unadapted: results.Result) -> results.Result:
    """An adapter gives the grade, but it can neither remove a referral nor make it less urgent.

    Nothing vouches for an adapter at a new site, and a wrong `clear` is the worst result. Removing
    dust removes a false lesion, so after `dust`, `unadapted` is the answer for the cleaned picture.
    """

    def concern(result: results.Result) -> tuple[int, int]:
        referred_grade = (result.grade or 0) if result.refers else -1
        return -records.OUTCOMES.index(result.outcome), referred_grade

    if concern(adapted) >= concern(unadapted):
        return adapted
    reason = unadapted.reason
    if unadapted.outcome == records.REFER:
        reason += ", without adaptation"
    return unadapted._replace(grade=adapted.grade, answer=adapted.answer, reason=reason)


def _seen_in(row: _Row) -> _Row:
    """A row from before 0.2.0 has at most its `flaw` and its `oedema`."""
    if "examined" in row:
        return {name: row[name] for name in ("examined", "scores", "unadapted") if name in row}
    examined = Examined(records.OK, row.get("flaw", "not checked"))
    scores = {} if row.get("oedema") is None else {engines.OEDEMA: row["oedema"]}
    return {"examined": _to_journal(examined), "scores": scores}


def _to_journal(examined: Examined) -> _Row:
    return {"status": examined.status, "flaw": examined.defect, "field": examined.field}


def _from_journal(stored: _Row) -> Examined:
    return Examined(stored["status"], stored["flaw"], stored["field"])


def _status(seen: _Row) -> str:
    answer = Answer(np.array(seen.get("unadapted", [])), seen.get("scores", {}))
    return results.status_of(_from_journal(seen["examined"]), answer)


def _still_true(rows: list[_Row], table: pd.DataFrame) -> dict[str, _Row]:
    """Returns the journal's rows that belong in the table, by the name that each has there.

    A camera may use a name again. Once the new file has been graded, the earlier grade stays under
    a name that no label has. While the new file is bad or waiting, that name has no grade at all.
    """
    last_number = {row["image"]: number for number, row in enumerate(rows)}
    outdated = set()
    for image, status, digest in table[["image", "status", "sha256"]].itertuples(index=False):
        if image in last_number and status != photographs.NOT_FOUND:
            is_replaced = digest != rows[last_number[image]]["sha256"]
            if is_replaced or status in quality.REMEDIES:
                outdated.add(image)
    kept = {}
    for number, row in enumerate(rows):
        image = row["image"]
        if image not in outdated:
            is_last = number == last_number[image]
            kept[image if is_last else f"{image} (replaced, row {number + 1})"] = row
    return kept
