"""A stream's checks before grading, and its table of grades and outcomes after."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from drjax import records
from drjax.data.images import photographs
from drjax.evaluation import grade_tables
from drjax.graders import gradebook, model
from drjax.graders.decision import Decision
from drjax.runtime import console
from drjax.screening import examination, flaws, measures, outcomes
from drjax.tasks.adapt import journal


def check(
    table: pd.DataFrame,
    pixels: np.ndarray,
    done: journal.Journal,
    kinds: examination.Kinds,
    white_box: model.Grader | None,
    keeps_spoiled: bool,
) -> pd.DataFrame:
    """Adds each readable photograph's `flaw` and `oedema`. A flaw that spoils it is its status.

    A held-out domain `keeps_spoiled` photographs, as its scores are to be of all of them.
    """
    recorded = {row["sha256"]: row["flaw"] for row in done.rows if "flaw" in row}
    table = table.assign(flaw=[recorded.get(digest, "") for digest in table["sha256"]])
    oedemas = {row["sha256"]: row.get("oedema") for row in done.rows}
    table["oedema"] = pd.Series(map(oedemas.get, table["sha256"]), table.index, object)
    new = table[(table["status"] == records.OK) & ~table["sha256"].isin(recorded)]

    def examine(source: photographs.Source) -> tuple[str, str]:
        return examination.examine(source, measures.SIDE, kinds)[:2]

    examined = photographs.in_parallel(examine, new["source"])
    found = list(console.progress(examined, "Checking", len(new), "photograph"))
    checked = pd.DataFrame(found, new.index, ["status", "flaw"], object)
    if white_box and white_box.check_names:
        scores = white_box.answer(pixels[row] for row in new["row"]).checks
        fails = {name: scores.get(name, np.zeros(len(new))) > 0 for name in model.CHECK_NAMES}
        checked.loc[fails[model.QUALITY] & (checked["flaw"] == ""), "flaw"] = flaws.POOR_QUALITY
        is_other = fails[model.FUNDUS] & (checked["status"] == records.OK)
        checked.loc[is_other, ["status", "flaw"]] = flaws.NO_FUNDUS
        if model.OEDEMA in scores:  # Of the photograph as it came, as no adapter gives it
            table.loc[new.index, "oedema"] = special.expit(scores[model.OEDEMA]).tolist()
    table.loc[new.index, "flaw"] = checked["flaw"]
    if not keeps_spoiled:
        table.loc[new.index, "status"] = checked["status"]
    return table


def predictions(done: journal.Journal, table: pd.DataFrame, decision: Decision) -> pd.DataFrame:
    """Every grade so far in the stream's order, and then the photographs that have none.

    A camera may use a name again. The earlier grade stays, under a name that no label has, if the
    new file has been graded. If that is bad or still waiting, it goes.
    """
    latest = {row["image"]: number for number, row in enumerate(done.rows)}
    present = table[table["status"] != photographs.NOT_FOUND].set_index("image")
    now = dict(zip(present.index, present["sha256"], strict=True))
    stale = {
        image
        for image, number in latest.items()
        if now.get(image, done.rows[number]["sha256"]) != done.rows[number]["sha256"]
    }
    spoiled = set(present.index[present["status"].isin(flaws.REMEDIES)])
    dropped = stale | spoiled
    kept = {n: row for n, row in enumerate(done.rows) if row["image"] not in dropped}
    images = [
        row["image"] + ("" if latest[row["image"]] == number else f" (replaced, row {number + 1})")
        for number, row in kept.items()
    ]
    rest = table[~table["image"].isin(images)]
    statuses = [records.OK] * len(images) + list(rest["status"].replace(records.OK, "waiting"))

    def grades(kind: str) -> pd.DataFrame:
        values = np.array([row[kind] for row in kept.values()]).reshape(-1, records.NUM_GRADES)
        return gradebook.table([*images, *rest["image"]], statuses, values, decision)

    adapted, unadapted = grades("adapted"), grades("unadapted").drop(columns=["image", "status"])
    refers = decision.refers(adapted[records.PROBABILITY_COLUMNS].to_numpy())
    by_digest = dict(zip(table["sha256"], table["flaw"], strict=True))
    found: list[Any] = [
        row.get("flaw", by_digest.get(row["sha256"], "not checked")) for row in kept.values()
    ]
    oedema = np.array([row.get("oedema") for row in kept.values()] + [None] * len(rest), float)
    flagged = adapted.assign(refer=refers | (oedema > 0.5), oedema=oedema)
    decided = outcomes.of_photographs(flagged, found + [""] * len(rest))
    decided.insert(0, "refer", flagged["refer"].astype("Int64").where(adapted["grade"].notna()))
    plain = decision.refers(unadapted[records.PROBABILITY_COLUMNS].to_numpy()) | (oedema > 0.5)
    decided.insert(
        1,
        f"{grade_tables.UNADAPTED}refer",
        pd.Series(plain, dtype="Int64").where(unadapted["grade"].notna()),
    )
    if not np.isnan(oedema).all():
        decided["oedema"] = oedema
    if any(row["grades_only"] for row in done.rows):
        adapted[records.PROBABILITY_COLUMNS] = unadapted[records.PROBABILITY_COLUMNS] = np.nan
    return pd.concat([adapted, unadapted.add_prefix(grade_tables.UNADAPTED), decided], axis=1)
