"""Brings a service's database from an earlier version to the present one.

The grader's verdicts and the readings stay as they are.
"""

import hashlib
import json
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from drjax.data.images import photographs as reading
from drjax.identity import candidates, eyes, ids, names, record, words
from drjax.identity.record import Candidate, Identity
from drjax.runtime import console, files
from drjax.screening import blockers, groups
from drjax.screening.results import Result
from drjax.service import arrivals, judging, photographs, readings, standing, visits
from drjax.service.store import PHOTOGRAPHS, Db
from drjax.service.verdicts import Verdict

_TO_VERSION_2 = """
DROP TABLE ties;
ALTER TABLE litter RENAME TO pending_deletes;
ALTER TABLE visits ADD issuer TEXT NOT NULL DEFAULT '';
ALTER TABLE photographs RENAME is_spoiled TO is_ungradable;
ALTER TABLE photographs RENAME sketch TO projection;
ALTER TABLE photographs RENAME marks TO overlay;
ALTER TABLE photographs ADD digest TEXT;
ALTER TABLE photographs ADD id_key TEXT;
ALTER TABLE photographs ADD study_key TEXT;
ALTER TABLE photographs ADD person_key TEXT;
ALTER TABLE photographs ADD candidates TEXT;
ALTER TABLE readings ADD last_photograph INTEGER NOT NULL DEFAULT 0;
UPDATE readings SET last_photograph = (SELECT coalesce(max(id), 0) FROM photographs
    WHERE visit = readings.visit AND arrived < json_extract(verdict, '$.signed'));
UPDATE photographs SET unadjusted = json_remove(json_set(unadjusted, '$.examined.defect',
    json_extract(unadjusted, '$.examined.flaw')), '$.examined.flaw')"""
_TO_VERSION_3 = """
CREATE TABLE old_visits AS SELECT id, state, sent, version, changed,
    id IN (SELECT visit FROM outbox) AS is_unsent FROM visits;
CREATE TABLE old_readings AS SELECT * FROM readings;
CREATE INDEX old_readings_by_visit ON old_readings (visit);
DROP TABLE readings;
DELETE FROM audits;
ALTER TABLE visits DROP state;
ALTER TABLE visits DROP sent;
ALTER TABLE visits ADD day TEXT NOT NULL DEFAULT '';
ALTER TABLE visits ADD review TEXT;
ALTER TABLE visits ADD is_withdrawn INTEGER NOT NULL DEFAULT 0;
ALTER TABLE visits ADD unseen_eyes TEXT NOT NULL DEFAULT '';
ALTER TABLE visits ADD report TEXT NOT NULL DEFAULT '';
ALTER TABLE visits ADD words TEXT NOT NULL DEFAULT '';
ALTER TABLE photographs ADD is_withdrawn INTEGER NOT NULL DEFAULT 0;
ALTER TABLE photographs ADD flag TEXT NOT NULL DEFAULT '';
ALTER TABLE photographs ADD correction TEXT;
ALTER TABLE photographs ADD size INTEGER NOT NULL DEFAULT 0;
ALTER TABLE adjustments ADD moves TEXT"""


def upgrade(db: Db, folder: Path, version: int, schema: Sequence[str]) -> None:
    """`schema` has the statements that make a new database."""
    for statement in ";".join([_TO_VERSION_2, _TO_VERSION_3][version - 1 :]).split(";"):
        db.execute(statement)
    for statement in schema:
        db.execute(re.sub("CREATE (TABLE|INDEX)", r"\g<0> IF NOT EXISTS", statement))
    if version == 1:
        _state_identities(db, folder)
    for number, file in db.execute("SELECT id, file FROM photographs").fetchall():
        if (path := folder / PHOTOGRAPHS / file).is_file():
            query = "UPDATE photographs SET size = ? WHERE id = ?"
            db.execute(query, [path.stat().st_size, number])
    old = db.execute("SELECT * FROM old_visits").fetchall()
    for row in console.progress(old, "Upgrading", len(old), "visit"):
        _compute_standing(db, row)
    db.execute("DROP TABLE old_visits")
    db.execute("DROP TABLE old_readings")


def _compute_standing(db: Db, old: sqlite3.Row) -> None:
    visit, own = visits.get(db, old["id"]), photographs.of_visits(db, [old["id"]])
    day = visits.day_of(visit.visit, visit.arrived)
    db.execute(
        "UPDATE visits SET day = ?1, month = substr(?1, 1, 7) WHERE id = ?2", [day, visit.id]
    )
    screened = groups.adopt_copies([photograph.result for photograph in own])
    unseen_eyes = " ".join(blockers.unseen_eyes(screened)) if own and visit.patient else ""
    visit = visits.get(db, visit.id)._replace(unseen_eyes=unseen_eyes)
    query = "SELECT * FROM old_readings WHERE visit = ? ORDER BY id"
    signed = db.execute(query, [visit.id]).fetchall()
    for row in signed:
        state = old["state"] if row is signed[-1] else ""
        holds = state and state != standing.REOPENED
        seen = [one for one in own if holds or one.id <= row["last_photograph"]]
        reading = standing.Reading(
            verdict=Verdict.from_json(row["verdict"]),
            pictures=set(readings.pictures(seen)),
            doubts=judging.doubts(db, visit, own) if holds else set(),
            is_second=state == standing.DISPUTED,
            wants_second=state == standing.SECOND_READING,
        )
        readings.add(db, reading, seen)
    if old["sent"] or old["is_unsent"]:
        query = "INSERT INTO reports VALUES (NULL, ?, ?, '', ?, ?)"
        db.execute(query, [visit.id, old["version"] - 1, old["sent"], bool(old["sent"])])
    judging.update(db, visit)
    query = "UPDATE visits SET version = ?, changed = ? WHERE id = ?"
    db.execute(query, [old["version"], old["changed"], visit.id])
    is_latest = visit.dicom_uid(f"version {visit.version}") in (old["sent"] or "")
    now = visits.get(db, visit.id)
    if is_latest and (now.standing, now.state) == (visit.standing, old["state"]):
        db.execute("UPDATE reports SET digest = ? WHERE visit = ?", [now.report, visit.id])
        db.execute("DELETE FROM outbox WHERE visit = ?", [visit.id])


def _state_identities(db: Db, folder: Path) -> None:
    """Every photograph is decoded once, for its digest."""
    db.execute("INSERT INTO watched (stamp) SELECT stamp FROM taken")
    db.execute("DROP TABLE taken")
    for number, patient in db.execute("SELECT id, patient FROM visits").fetchall():
        db.execute("UPDATE visits SET folded = ? WHERE id = ?", [words.folded(patient), number])
    rows = db.execute("SELECT id, visit, file, sameness, result FROM photographs").fetchall()
    screened = _with_candidates([_result(row["result"], row["sameness"]) for row in rows])
    hashes = reading.in_parallel(_digests, (folder / PHOTOGRAPHS / row["file"] for row in rows))
    shown = console.progress(hashes, "Upgrading", len(rows), "photograph")
    for row, result, (digest, file_hash) in zip(rows, screened, shown, strict=True):
        result = result._replace(digest=digest, file_hash=file_hash)
        photographs.store_result(db, row["id"], result)
        # One picture that was stored twice, from two kinds of file, stays so.
        query = "UPDATE OR IGNORE photographs SET sameness = ? WHERE id = ?"
        db.execute(query, [photographs.sameness(result), row["id"]])
        if issuer := result.who.issuer:
            db.execute("UPDATE visits SET issuer = ? WHERE id = ?", [issuer, row["visit"]])


def _result(text: str, sameness: str) -> Result:
    stored = json.loads(text)
    stored["who"] = _identity(stored["who"], stored["digest"], sameness)._asdict()
    stored["defect"] = stored.pop("flaw")
    return photographs.result_from_json(json.dumps(stored))


def _identity(stored: list[Any], digest: str, sameness: str) -> Identity:
    patient, eye, scope, visit, issuer, only_eye, placeholder, source, conflict, *rest = stored
    other_ids, (person, of_visit, of_picture) = rest
    # Only this digest shows whether the visit was stated, or is the day of the file's arrival.
    said = [digest, scope, patient.casefold(), "", eye, only_eye, list(person.values())]
    is_stated = files.digest_of(said) != sameness
    kept = record.FILE_NAME, record.FOLDER_NAME, "issuer", "study"
    return Identity(
        patient=patient,
        eye=eye,
        scope=scope,
        visit=visit if is_stated else "",
        only_eye=only_eye,
        issuer=issuer,
        study=of_picture.get("study", ""),
        person=person,
        details={key: value for key, value in of_visit.items() if key in kept},
        conflict=conflict,
        candidates=tuple(Candidate(ids.loose(other)) for other in other_ids),
        source=source,
        placeholder=placeholder,
        file_day=visit if patient and not is_stated else "",
    )


def _with_candidates(screened: list[Result]) -> list[Result]:
    """The files from the watched folder are those that have a folder among their details."""
    watched = [result for result in screened if record.FOLDER_NAME in result.who.details]
    identities = [
        result.who._replace(id_in_name=names.read(result.image).patient) for result in watched
    ]
    found = iter(candidates.add([result.image for result in watched], identities, eyes.USUAL))
    completed = []
    for result in screened:
        who = result.who
        if record.FOLDER_NAME in who.details:
            who = next(found)
        else:
            who = who._replace(candidates=(*who.candidates, *candidates.by_tags(who)))
        completed.append(result._replace(who=who))
    return completed


def _digests(path: Path) -> tuple[str, str]:
    """A lost file must not keep the others from being opened."""
    if not path.is_file():
        return "", ""
    content = path.read_bytes()
    return arrivals.decode(content)[0], hashlib.sha256(content).hexdigest()
