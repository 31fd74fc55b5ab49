"""The worklist: one page of visits, the most urgent first, with their photographs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from drjax import records
from drjax.data.images import photographs
from drjax.graders import batching, daily, decision, inspection, marks, model, predictor
from drjax.report import page, plots, text
from drjax.runtime import console
from drjax.screening import ledger

MAX_PICTURES = 500  # For each outcome, which keeps the page under about 40 MB
_SIDE, _QUALITY = 448, 70


def render(
    graders: Sequence[daily.SavedGrader],
    screened: daily.Screened,
    notes: Sequence[str],
    known: ledger.Ledger,
) -> str:
    saved = graders[0]
    grades = screened.grades.assign(digest=screened.digests)
    grades["risk"] = decision.risk(grades[records.PROBABILITY_COLUMNS].to_numpy(float))
    visits = _by_urgency(screened.visits, grades)
    members = visits[["outcome", "members"]].explode("members")
    shown = grades.loc[members.groupby("outcome").head(MAX_PICTURES)["members"]]
    shown = shown[shown["digest"] != ""]
    pictures = _pictures(shown, known)
    marked, lesions = {}, {}
    if isinstance(saved.grader, model.Grader):
        referred = shown[shown["outcome"] == records.REFER]
        marked = _marked(saved.grader, saved.digest, referred, known)
        lesions = marks.legend(saved.grader)
    known.drop_unused("picture")
    facts = text.screening(saved.grader.origin)
    if len(graders) > 1:
        facts = [
            f"The grades are the mean of {len(graders)} models. The marks are the first one's."
        ]
    is_demo = any(x.grader.origin.get("demo") for x in graders)
    warnings = [x for x in (*notes, screened.drift) if x and not x.startswith("Skipped")]
    return page.template("worklist.html").render(
        title="graded photographs",
        facts=facts,
        warnings=[predictor.DEMO, *warnings] if is_demo else warnings,
        counts={name: int((visits["outcome"] == name).sum()) for name in records.OUTCOMES},
        has_patients="patient" in grades,
        has_oedema="oedema" in grades,
        lesions=lesions,
        max_pictures=MAX_PICTURES if len(members.groupby("outcome").tail(-MAX_PICTURES)) else 0,
        content={
            "visits": _listed(visits, grades),
            "pictures": pictures,
            "marked": marked,
            "gradeNames": records.GRADE_NAMES,
        },
    )


def _by_urgency(visits: pd.DataFrame, grades: pd.DataFrame) -> pd.DataFrame:
    """Without patients, each photograph stands for itself."""
    if "patient" not in grades:
        visits = visits.assign(**{name: grades[name] for name in ("outcome", "grade", "reason")})
    risks = grades["risk"].fillna(0).to_numpy()
    keys = visits.assign(
        rank=visits["outcome"].map(records.OUTCOMES.index),
        risk=[risks[members].max() for members in visits["members"]],
    )
    return keys.sort_values(["rank", "grade", "risk"], ascending=[True, False, False])


def _listed(visits: pd.DataFrame, grades: pd.DataFrame) -> list[dict[str, Any]]:
    def plain(table: pd.DataFrame) -> list[dict[str, Any]]:
        return table.astype(object).where(table.notna(), None).to_dict("records")

    rows = grades.reindex(columns=["image", "eye", "outcome", "grade", "reason"])
    photos = plain(rows.assign(risk=grades["risk"].round(2), key=grades["digest"].str[:16]))
    listed = plain(visits[["patient", "visit", "scope", "outcome", "grade", "reason", "members"]])
    for visit in listed:
        visit["photos"] = [photos[place] for place in visit.pop("members")]
    return listed


def _pictures(shown: pd.DataFrame, known: ledger.Ledger) -> dict[str, str]:
    """Data URLs by the start of each file's digest."""

    def draw(image: str) -> str | None:
        pixels = photographs.read(Path(image), _SIDE).pixels
        return None if pixels is None else plots.picture(Image.fromarray(pixels), _QUALITY)

    new = shown[np.array([known.get("picture", x) is None for x in shown["digest"]], bool)]
    for digest, url in zip(new["digest"], photographs.in_parallel(draw, new["image"]), strict=True):
        known.put("picture", digest, value=url)
    return {x[:16]: url for x in shown["digest"] if (url := known.get("picture", x))}


def _marked(
    grader: model.Grader, edition: str, shown: pd.DataFrame, known: ledger.Ledger
) -> dict[str, str]:
    key = "picture", edition
    new = shown[np.array([known.get(*key, x) is None for x in shown["digest"]], bool)]
    read = photographs.in_parallel(
        lambda image: photographs.read(Path(image), grader.spec.crop_size), new["image"]
    )
    pairs = zip(
        new["digest"], console.progress(read, "Marking", len(new), "photograph"), strict=True
    )
    crops = ((digest, x.pixels) for digest, x in pairs if x.pixels is not None)
    for batch in map(dict, batching.groups(crops, inspection.heat_map_batch_size(grader))):
        drawn = marks.draw(grader, list(batch.values()), of_referral=True)
        for digest, pixels in zip(batch, drawn, strict=True):
            picture = Image.fromarray(pixels).resize((_SIDE, _SIDE))
            known.put(*key, digest, value=plots.picture(picture, _QUALITY))
    return {x[:16]: url for x in shown["digest"] if (url := known.get(*key, x))}
