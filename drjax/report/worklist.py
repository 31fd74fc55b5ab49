"""The worklist: one page of visits, the most urgent first, with their photographs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from drjax import records
from drjax.data.images import photographs
from drjax.engines import jax_engine, opening
from drjax.report import page, plots, text
from drjax.runtime import batches, console
from drjax.screening import decision, ledger, lesion_marks, tables
from drjax.screening.engine import Card, Engine
from drjax.screening.results import Result
from drjax.screening.visits import Visit

MAX_PICTURES = 500  # For each outcome, which keeps the page under about 40 MB
_SIDE, _QUALITY = 448, 70


def render(
    engine: Engine,
    results: list[Result],
    by_visit: list[Visit],
    notes: Sequence[str],
    known: ledger.Ledger,
) -> str:
    card = engine.card
    grades = tables.of_results(card, results, by_visit).assign(digest=[x.digest for x in results])
    grades["risk"] = decision.risk(grades[records.PROBABILITY_COLUMNS].to_numpy(float))
    visits = _by_urgency(
        tables.of_visits(by_visit).assign(members=[x.members for x in by_visit]), grades
    )
    members = visits[["outcome", "members"]].explode("members")
    shown = grades.loc[members.groupby("outcome").head(MAX_PICTURES)["members"]]
    shown = shown[shown["digest"] != ""]
    pictures = _pictures(shown, known)
    referred = [results[place] for place in shown.index[shown["outcome"] == records.REFER]]
    marked = _marked(engine, referred, known) if card.lesions or card.folder else {}
    facts = text.screening(card.origin)
    if count := len(card.members):
        facts = [f"The grades are the mean of {count} models. The marks are the first one's."]
    warnings = [x for x in notes if x and not x.startswith("Skipped")]
    return page.template("worklist.html").render(
        title="graded photographs",
        facts=facts,
        warnings=[opening.DEMO, *warnings] if card.is_demo else warnings,
        counts={name: int((visits["outcome"] == name).sum()) for name in records.OUTCOMES},
        has_patients="patient" in grades,
        has_oedema="oedema" in grades,
        lesions=lesion_marks.legend(card.lesions),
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

    new = shown[np.array([known.get(x, "picture") is None for x in shown["digest"]], bool)]
    for digest, url in zip(new["digest"], photographs.in_parallel(draw, new["image"]), strict=True):
        known.put(digest, "picture", url)
    return {x[:16]: url for x in shown["digest"] if (url := known.get(x, "picture"))}


def _marked(engine: Engine, referred: list[Result], known: ledger.Ledger) -> dict[str, str]:
    kind = f"marked {engine.card.digest} {engine.runtime}"
    new = [x for x in referred if known.get(x.digest, kind) is None]
    draw = _outlined if engine.card.lesions else _heated
    for result, pixels in draw(engine.card, new) if new else ():
        picture = Image.fromarray(pixels).resize((_SIDE, _SIDE))
        known.put(result.digest, kind, plots.picture(picture, _QUALITY))
    return {x.digest[:16]: url for x in referred if (url := known.get(x.digest, kind))}


def _outlined(card: Card, referred: list[Result]) -> Iterator[tuple[Result, np.ndarray]]:
    for result, crop in _crops(referred, _SIDE):
        assert result.answer and result.answer.marks is not None
        yield result, lesion_marks.outlined(crop, result.answer.marks, card.lesions)


def _heated(card: Card, referred: list[Result]) -> Iterator[tuple[Result, np.ndarray]]:
    from drjax.graders import explanations, inspection  # Gradients need JAX.

    grader = jax_engine.load(card)
    count = inspection.heat_map_batch_size(grader)
    for batch in batches.of(_crops(referred, card.crop_size), count):
        results, crops = zip(*batch, strict=True)
        yield from zip(results, explanations.draw(grader, crops, of_referral=True), strict=True)


def _crops(results: list[Result], size: int) -> Iterator[tuple[Result, np.ndarray]]:
    read = photographs.in_parallel(lambda x: photographs.read(Path(x.image), size), results)
    shown = console.progress(read, "Marking", len(results), "photograph")
    for result, (_, pixels) in zip(results, shown, strict=True):
        if pixels is not None:
            yield result, pixels
