"""Keeps each visit's result up to date as photographs come, go and are read.

The visits are judged by the code that `predict` uses. It is given only the group of the
photographs in question, however many are stored.
"""

import json
import time
from collections.abc import Collection, Iterable, Sequence

from drjax import records
from drjax.runtime import files
from drjax.screening import blockers, groups, results
from drjax.screening import visits as screening
from drjax.screening.results import Result
from drjax.service import (
    follow_ups,
    lists,
    log,
    outbox,
    photographs,
    readings,
    sampling,
    standing,
    verdicts,
    visits,
)
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db
from drjax.service.visits import Visit

_ENOUGH_COPIES = 20  # Of one picture. They show that it is not one patient's.
_UNDER_WAY = results.WAITING, results.COPYING
_GROUP = """
    WITH sought (key) AS (SELECT value FROM json_each(:sought))
    SELECT visit FROM photographs WHERE id_key IN sought
    UNION SELECT visit FROM photographs WHERE study_key IN sought
    UNION SELECT visit FROM photographs WHERE person_key IN sought
    UNION SELECT visit FROM sought JOIN photographs ON id IN (SELECT id FROM photographs
        WHERE digest = key AND NOT is_withdrawn ORDER BY id LIMIT :enough)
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


def with_copies(db: Db, these: Collection[Photograph]) -> list[Visit]:
    """Returns the other visits that hold one of these very pictures."""
    has_copy = """id IN (SELECT visit FROM photographs
        WHERE digest IN (SELECT value FROM json_each(?)) AND NOT is_withdrawn)
        ORDER BY id LIMIT ?"""
    digests = json.dumps([photograph.result.digest for photograph in these])
    own = {photograph.visit for photograph in these}
    found = visits.where(db, has_copy, [digests, _ENOUGH_COPIES])
    return [visit for visit in found if visit.id not in own]


def foreign_copies(db: Db, visit: Visit, own: Collection[Photograph]) -> list[Visit]:
    """Returns the visits of other patients that hold one of its pictures."""
    others = with_copies(db, own)
    return [other for other in others if other.patient and other.patient_key != visit.patient_key]


def doubts(
    db: Db, visit: Visit, own: Collection[Photograph], passing_conflicts: Collection[str] = ()
) -> set[str]:
    """Returns what a reader must know of for her signature to hold.

    They are digests, as a conflict may name the file of a patient who is later erased.
    """
    texts = set(visit.by_grader.conflicts) - set(passing_conflicts)
    texts |= set(visit.unseen_eyes.split())
    if visit.by_grader.conflicts and foreign_copies(db, visit, own):
        texts.add("a picture is also another patient's")
    return {files.digest_of(text)[:16] for text in texts}


def after_change(db: Db, clinic: Clinic, before: Collection[Photograph]) -> None:
    """Recomputes every visit on which these photographs bore as they were, or bear as they are."""
    changed = [*before, *photographs.numbered(db, [photograph.id for photograph in before])]
    near = group(db, [photograph.result for photograph in changed])
    recompute(db, clinic, near | {photograph.visit for photograph in changed})


def recompute(db: Db, clinic: Clinic, numbers: Collection[int]) -> None:
    """Gives these visits the grader's verdict on what they hold now, and all that follows."""
    stored = photographs.of_visits(db, numbers)
    own = [photograph.result for photograph in stored]
    stored += photographs.of_visits(db, group(db, own) - set(numbers))
    stored.sort(key=lambda photograph: photograph.id)
    screened = [photograph.result for photograph in stored] + clinic.incoming.bearing_on(own)
    screened, emptied = groups.adopt_copies(screened), set(numbers)
    for judged in screening.visits(screened):
        members = [stored[place] for place in judged.members if place < len(stored)]
        if not any(photograph.visit in numbers for photograph in members):
            continue
        of_visit = [screened[place] for place in judged.members]
        outsiders = [screened[place] for place in judged.outsiders]
        visit = _gather(db, of_visit[0], members)
        emptied.discard(visit.id)
        visit = _with_verdict(visit, judged, members, of_visit, outsiders)
        if not visit.chance and visit.by_grader.outcome == records.CLEAR:
            visit = sampling.drawn(db, visit, clinic.sample_share)
        # A file that is still on its way reopens nothing, as it may turn out to be harmless.
        under_way = [result for result in outsiders if result.status in _UNDER_WAY]
        update(db, visit, [blockers.of_outsider(result).reason for result in under_way])
    for visit in visits.numbered(db, emptied):
        update(db, visit._replace(by_grader=verdicts.WITHDRAWN, waiting=0, unseen_eyes=""))


def update(db: Db, visit: Visit, passing_conflicts: Collection[str] = ()) -> None:
    """Stores a visit with what follows from its grader's verdict and its readings."""
    own, stored = photographs.of_visits(db, [visit.id]), visits.get(db, visit.id)
    pictures = readings.pictures(own)
    in_doubt, signed = doubts(db, visit, own, passing_conflicts), readings.of_visit(db, visit.id)
    verdict, review = standing.of(visit.by_grader, set(pictures), in_doubt, signed)
    visit = visit._replace(standing=verdict, review=review, is_withdrawn=not own)
    cited = [(one.id, one.result.who.person, one.correction and one.correction.tags) for one in own]
    report = files.digest_of([verdict.to_json(), visit.is_signed, visit.remarks, pictures, cited])
    visit = visit._replace(
        place=lists.place(visit), report=report, words=lists.words_of(visit, own)
    )
    values = _computed(visit)
    if values == _computed(stored):
        return
    visit = visit._replace(version=visit.version + 1, changed=time.time())
    values |= {"version": visit.version, "changed": visit.changed}
    columns = ", ".join(f"{name} = :{name}" for name in values)
    db.execute(f"UPDATE visits SET {columns} WHERE id = :id", values | {"id": visit.id})
    is_same_reading = review.num_readings == stored.review.num_readings
    if stored.is_signed and visit.state == standing.REOPENED:
        log.record(db, log.SERVICE, "reopened the visit", visit.id)
    elif stored.state == standing.REOPENED and visit.is_signed and is_same_reading:
        log.record(db, log.SERVICE, "closed the visit again", visit.id)
    visits.outdate_audit(db, visit)
    follow_ups.update(db, visit)
    outbox.update(db, visit)


def _with_verdict(
    visit: Visit,
    judged: screening.Visit,
    members: Sequence[Photograph],
    screened: Sequence[Result],
    outsiders: Sequence[Result],
) -> Visit:
    """`screened` has the results of its `members`, and of its files that are being copied."""
    models = {photograph.row["model"] for photograph in members if photograph.row}
    verdict = verdicts.of_grader(judged, screened, sorted(models))
    flags = [f"photograph {member.id} {member.flag}" for member in members if member.flag]
    verdict = verdicts.with_conflicts(verdict, flags)
    waiting = sum(result.status in _UNDER_WAY for result in (*screened, *outsiders))
    if waiting:  # There is nothing to take again yet.
        verdict = verdict._replace(retake="")
    unseen_eyes = " ".join(blockers.unseen_eyes(screened)) if visit.patient else ""
    return visit._replace(by_grader=verdict, waiting=waiting, unseen_eyes=unseen_eyes)


def _computed(visit: Visit) -> dict[str, object]:
    plain = (
        "chance",
        "is_drawn",
        "waiting",
        "is_withdrawn",
        "unseen_eyes",
        "place",
        "report",
        "words",
    )
    as_json = {name: getattr(visit, name) for name in ("by_grader", "standing", "review")}
    return {
        **{name: getattr(visit, name) for name in plain},
        **{name: record and record.to_json() for name, record in as_json.items()},
    }


def _gather(db: Db, first: Result, members: Sequence[Photograph]) -> Visit:
    """Returns the row of a judged visit, to which a spare copy moves as its original arrives."""
    number = members[0].visit
    if first.who.patient or visits.get(db, number).patient:
        number = visits.find_or_open(db, first.who, members[0].camera)
    for photograph in members:
        if photograph.visit != number:
            db.execute("UPDATE photographs SET visit = ? WHERE id = ?", [number, photograph.id])
            visits.delete_if_unused(db, photograph.visit)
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
