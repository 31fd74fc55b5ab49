"""Keeps the grader's verdicts up to date as photographs come and go.

The visits are judged by the code that `predict` uses. It is given only the group of the
photographs in question, however many are stored.
"""

import json
from collections.abc import Collection, Iterable, Sequence

from drjax.screening import groups, results
from drjax.screening import visits as screening
from drjax.screening.results import Result
from drjax.service import log, photographs, verdicts, visits
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db

_ENOUGH_COPIES = 20  # Of one picture. They show that it is not one patient's.
_GROUP = """
    WITH sought (key) AS (SELECT value FROM json_each(:sought))
    SELECT visit FROM photographs WHERE id_key IN sought
    UNION SELECT visit FROM photographs WHERE study_key IN sought
    UNION SELECT visit FROM photographs WHERE person_key IN sought
    UNION SELECT visit FROM sought JOIN photographs ON id IN
        (SELECT id FROM photographs WHERE digest = key ORDER BY id LIMIT :enough)
    UNION SELECT visit FROM photographs INDEXED BY photographs_in_doubt, json_each(candidates)
        WHERE candidates IS NOT NULL AND value IN (SELECT value FROM json_each(:known))"""


def group(db: Db, these: Collection[Result]) -> set[int]:
    """Returns the numbers of the visits that bear on these photographs, or on which they bear.

    A photograph in doubt among them brings its own group, as it may be a copy of one there.
    """
    near = _sharing_a_key(db, these)
    query = """SELECT result FROM photographs
        WHERE candidates IS NOT NULL AND visit IN (SELECT value FROM json_each(?))"""
    rows = db.execute(query, [json.dumps(list(near))])
    return near | _sharing_a_key(db, [photographs.result_from_json(text) for (text,) in rows])


def with_copies(db: Db, these: Collection[Photograph]) -> list[int]:
    """Returns the numbers of the other visits that hold one of these very pictures."""
    query = """SELECT DISTINCT visit FROM photographs
        WHERE digest IN (SELECT value FROM json_each(?)) ORDER BY visit LIMIT ?"""
    digests = json.dumps([photograph.result.digest for photograph in these])
    own = {photograph.visit for photograph in these}
    return [
        number for (number,) in db.execute(query, [digests, _ENOUGH_COPIES]) if number not in own
    ]


def after_change(db: Db, clinic: Clinic, changed: Photograph) -> None:
    """Call it for a photograph that has arrived, been graded or been withdrawn."""
    recompute(db, clinic, group(db, [changed.result]) | {changed.visit}, changed.visit)


def recompute(
    db: Db,
    clinic: Clinic,
    numbers: Collection[int],
    changed: int | None = None,
    is_after_erasure: bool = False,
) -> None:
    """`changed` is the visit whose own photographs are not as they were."""
    own = [photograph.result for photograph in photographs.of_visits(db, numbers)]
    stored = photographs.of_visits(db, group(db, own) | set(numbers))
    screened = [photograph.result for photograph in stored] + clinic.incoming.bearing_on(own)
    screened = groups.adopt_copies(screened)
    for judged in screening.visits(screened):
        members = {place: stored[place] for place in judged.members if place < len(stored)}
        if not any(photograph.visit in numbers for photograph in members.values()):
            continue
        visit = _gather(db, clinic, screened[judged.members[0]], list(members.values()))
        models = {photograph.row["model"] for photograph in members.values() if photograph.row}
        verdict = verdicts.of_grader(
            judged, [screened[place] for place in judged.members], sorted(models)
        )
        statuses = [screened[place].status for place in judged.members + judged.outsiders]
        waiting = statuses.count(results.WAITING) + statuses.count(results.COPYING)
        if waiting:  # There is nothing to take again yet.
            verdict = verdict._replace(retake="")
        is_same = visit.by_grader and verdict.to_json() == visit.by_grader.to_json()
        if is_same and waiting == visit.waiting and visit.id != changed:
            continue
        # A spare copy of a picture is no news to whoever signed for that picture.
        news = [
            photograph
            for place, photograph in members.items()
            if screened[place].who == photograph.result.who or screened[place].refers
        ]
        state = _state(db, visit, verdict, news, waiting)
        if state is None:
            continue
        if state == visits.SIGNED and is_after_erasure:  # That makes nobody else's result milder.
            state = visit.state
        if state != visit.state:
            log.record(
                db,
                log.SERVICE,
                "reopened the visit" if visit.is_signed else "closed the visit again",
                visit.id,
            )
        visits.change(db, clinic, visit._replace(state=state, waiting=waiting, by_grader=verdict))


def _state(
    db: Db, visit: visits.Visit, verdict: verdicts.Verdict, own: Sequence[Photograph], waiting: int
) -> str | None:
    """Returns the visit's state under a new verdict, or None if a signed one is to wait for more.

    A signature holds until a photograph arrives, and for as long as no new doubt lasts.
    """
    if visit.state not in (visits.SIGNED, visits.REOPENED):
        return visit.state
    last_signed = visits.last_signed_photograph(db, visit.id)
    if any(photograph.id > last_signed for photograph in own):
        return visits.REOPENED
    earlier, conflicts = set(visit.by_grader.conflicts), set(verdict.conflicts)
    if not visit.is_signed:
        return visits.SIGNED if earlier and not conflicts and not waiting else visits.REOPENED
    if waiting:
        return None
    return visits.REOPENED if conflicts - earlier else visits.SIGNED


def _gather(db: Db, clinic: Clinic, first: Result, members: Sequence[Photograph]) -> visits.Visit:
    """Returns the row of a judged visit, to which a spare copy moves as its original arrives."""
    number = members[0].visit
    if first.who.patient or visits.get(db, number).patient:
        number = visits.find_or_open(db, first.who, members[0].camera, clinic.sample_share)
    for photograph in members:
        if photograph.visit != number and not visits.rests_on(db, photograph):
            db.execute("UPDATE photographs SET visit = ? WHERE id = ?", [number, photograph.id])
            visits.close_if_empty(db, clinic, photograph.visit)
    return visits.get(db, number)


def _sharing_a_key(db: Db, these: Iterable[Result]) -> set[int]:
    known, sought = set(), set()
    for result in these:
        known |= groups.known_by(result)
        sought |= groups.bears_on(result)
    if not sought:
        return set()
    values = {"known": json.dumps(list(known)), "sought": json.dumps(list(sought))}
    return {number for (number,) in db.execute(_GROUP, values | {"enough": _ENOUGH_COPIES})}
