"""The worklist: one page of visits, the most urgent first, with their photographs."""

import collections
from collections.abc import Sequence
from typing import Any

from drjax import records
from drjax.engines import opening
from drjax.report import page, text, worklist_pictures
from drjax.screening import decision, lesion_overlays, result_cache, results
from drjax.screening import engine as engines
from drjax.screening.results import Result
from drjax.screening.visits import Visit

MAX_PICTURES = 500  # For each outcome, which keeps the page under about 60 MB


def render(
    engine: engines.Engine,
    screened: list[Result],
    by_visit: list[Visit],
    notes: Sequence[str],
    known: result_cache.ResultCache,
) -> str:
    metadata, has_patients = engine.metadata, any(x.patient for x in by_visit)
    if not has_patients:
        by_visit = [_as_its_photograph(x, screened[x.members[0]]) for x in by_visit]
    by_visit = sorted(by_visit, key=lambda visit: rank(visit, screened))
    by_outcome: dict[str, list[Result]] = collections.defaultdict(list)
    for visit in by_visit:
        by_outcome[visit.outcome] += [screened[x] for x in visit.members if screened[x].file_hash]
    shown = [result for own in by_outcome.values() for result in own[:MAX_PICTURES]]
    facts = text.screening(metadata.origin)
    if count := len(metadata.members):
        facts = [f"The grades are the mean of {count} models. The marks are the first one's."]
    return page.template("worklist.html").render(
        title="graded photographs",
        facts=facts,
        demo=opening.DEMO if metadata.is_demo else "",
        warnings=[x for x in notes if x.startswith(("Warning", "Drift", "No patient"))],
        counts={name: sum(x.outcome == name for x in by_visit) for name in records.OUTCOMES},
        num_urgent=sum(x.urgency == records.URGENT for x in by_visit),
        has_patients=has_patients,
        has_oedema=engines.OEDEMA in metadata.scores,
        not_cleared=records.NOT_CLEARED,
        lesions=lesion_overlays.legend(metadata.lesions),
        max_pictures=MAX_PICTURES if len(shown) < sum(map(len, by_outcome.values())) else 0,
        content={
            "visits": [describe(visit, screened) for visit in by_visit],
            "pictures": worklist_pictures.plain(shown, known),
            "marked": worklist_pictures.marked(engine, shown, known),
            "gradeNames": records.GRADE_NAMES,
        },
    )


def rank(visit: Visit, screened: Sequence[Result]) -> tuple[float, ...]:
    """Sorts the most urgent first: by outcome, urgency, grade, oedema and risk."""
    own = [screened[place] for place in visit.members]
    return (
        records.OUTCOMES.index(visit.outcome),
        visit.urgency != records.URGENT,
        -(visit.grade or 0),
        not any(x.answer and results.has_oedema(x.answer) for x in own),
        -max(_risk(x) or 0 for x in own),
    )


def describe(visit: Visit, screened: Sequence[Result]) -> dict[str, Any]:
    """A visit as the page's script reads it. A photograph's `key` names its pictures."""
    wanted = "patient", "visit", "scope", "outcome", "urgency", "grade", "reason", "remedies"
    photos = [
        {
            **{
                name: getattr(x, name)
                for name in ("image", "outcome", "urgency", "grade", "reason")
            },
            **{"eye": x.who.eye, "field": x.field, "fault": x.fault, "isSound": x.is_gradable},
            **{"risk": _risk(x), "key": worklist_pictures.key(x)},
        }
        for x in (screened[place] for place in visit.members)
    ]
    return {name: getattr(visit, name) for name in wanted} | {"photos": photos}


def _as_its_photograph(visit: Visit, result: Result) -> Visit:
    """Without patients, each photograph stands for itself."""
    remedies = visit.remedies if result.outcome == records.RETAKE else {}
    return visit._replace(
        outcome=result.outcome, grade=result.grade, reason=result.reason, remedies=remedies
    )


def _risk(result: Result) -> float | None:
    if result.answer is None:
        return None
    return round(float(decision.risk(result.answer.probabilities[None])[0]), 3)
