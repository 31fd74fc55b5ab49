"""Removes a patient, so that nothing of her is left in the folder."""

import io
import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pydicom

from drjax.screening import blockers
from drjax.service import judging, log, originals, photographs, refusals, visits, watched_files
from drjax.service.clinic import Clinic
from drjax.service.photographs import Correction, Photograph
from drjax.service.store import Db
from drjax.service.visits import Visit

_WAS_IN_DOUBT = "was in conflict with the record of a patient who has been erased"
_PATIENT_GROUP = 0x0010  # Of DICOM's tags
_AMONG = "IN (SELECT value FROM json_each(?))"


class Choice(NamedTuple):
    patient: str
    scopes: Collection[str] = ()
    visits: Collection[int] = ()


class Erased(NamedTuple):
    visits: int
    photographs: int
    look_at: list[int]  # Other visits that have a picture of hers, or one that may be hers
    is_scrubbed: bool  # Whether no trace is left in the database's file


def erase(clinic: Clinic, actor: str, choice: Choice) -> Erased:
    with clinic.store.reading() as db:
        moved = _moved_away(db, _visits_of(db, choice))
    for photograph in moved:
        _remove_tags(clinic, photograph)
    with clinic.store.writing() as db:
        own = _visits_of(db, choice)
        numbers = {visit.id for visit in own}
        erased = photographs.of_visits(db, numbers, with_withdrawn=True)
        hers = [photograph for photograph in erased if not photograph.is_withdrawn]
        near = visits.numbered(db, judging.group(db, [one.result for one in hers]) - numbers)
        copies = _withdrawn_copies(db, hers, numbers)
        moved = _moved_away(db, own)
        for photograph in moved:
            _forget_the_wrong_patient(db, photograph, own, erased)
        watched_files.note_erased(db, erased)
        photographs.delete(db, [*erased, *copies])
        files = [photograph.file for photograph in (*erased, *copies)]
        originals.condemn(db, files)
        for visit in own:
            visits.delete(db, visit)
        judging.recompute(db, clinic, {photograph.visit for photograph in moved})
        look_at = _keep_in_doubt(db, clinic, near, hers)
        db.execute("REPLACE INTO facts VALUES ('unscrubbed', ?)", [own[0].uid])
        which = ", ".join(map(str, sorted(numbers)))
        log.record(db, actor, f"erased a patient, with the visits numbered {which}")
    originals.delete(clinic.store, files)
    num_visits = sum(not visit.is_withdrawn for visit in own)
    return Erased(num_visits, len(erased), look_at, scrub(clinic))


def is_unscrubbed(db: Db) -> str:
    """Returns a mark of the last erasure, if the database has not been rewritten since."""
    row = db.execute("SELECT value FROM facts WHERE name = 'unscrubbed'").fetchone()
    return row["value"] if row else ""


def scrub(clinic: Clinic) -> bool:
    """Returns False if the database is still to be rewritten."""
    with clinic.store.reading() as db:
        if not (mark := is_unscrubbed(db)):
            return True
    if not clinic.store.scrub():
        return False
    with clinic.store.writing() as db:
        db.execute("DELETE FROM facts WHERE name = 'unscrubbed' AND value = ?", [mark])
    return True


def _visits_of(db: Db, choice: Choice) -> list[Visit]:
    found = [
        visit
        for visit in visits.with_id(db, choice.patient)
        if (not choice.scopes or visit.scope in choice.scopes)
        and (not choice.visits or visit.id in choice.visits)
    ]
    if not found or set(choice.visits) - {visit.id for visit in found}:
        raise refusals.NotFound("there is no patient with this id, or no such visit of hers")
    if choice.visits:
        return found
    numbers = ", ".join(str(visit.id) for visit in found)
    scopes = sorted({visit.scope for visit in found})
    if len(scopes) > 1 and not choice.scopes:
        places = " and in ".join(scope or "no issuer or folder" for scope in scopes)
        raise refusals.Conflict(
            f"this id is used in {places}, maybe for two people; give each `scope` that is to be "
            f"erased, or each `visit` among {numbers}"
        )
    own = photographs.of_visits(db, [visit.id for visit in found])
    if difference := blockers.two_people([photograph.result for photograph in own]):
        raise refusals.Conflict(
            f"this id has two people, who differ in the {difference}; move one of them to her own "
            f"id, or give each `visit` among {numbers} that is to be erased"
        )
    return found


def _withdrawn_copies(db: Db, hers: Sequence[Photograph], own: set[int]) -> list[Photograph]:
    """Returns her pictures that were filed under someone else, and withdrawn there."""
    query = f"SELECT id FROM photographs WHERE digest {_AMONG} AND is_withdrawn"
    rows = db.execute(query, [json.dumps([photograph.result.digest for photograph in hers])])
    found = photographs.numbered(db, [number for (number,) in rows])
    return [photograph for photograph in found if photograph.visit not in own]


def _moved_away(db: Db, own: Sequence[Visit]) -> list[Photograph]:
    """Returns the photographs of others that were once filed under her."""
    patients, numbers = {visit.patient_key for visit in own}, {visit.id for visit in own}
    return [
        photograph
        for photograph in photographs.corrected(db)
        if photograph.visit not in numbers
        and photograph.correction
        and any(filing.who.patient_key in patients for filing in photograph.correction.earlier)
    ]


def _forget_the_wrong_patient(
    db: Db, photograph: Photograph, own: Sequence[Visit], erased: Sequence[Photograph]
) -> None:
    patients, correction = {visit.patient_key for visit in own}, photograph.correction
    assert correction
    earlier = [filing for filing in correction.earlier if filing.who.patient_key not in patients]
    as_sent = correction.as_sent
    if as_sent.patient_key in patients:
        as_sent, name = photograph.result.who, f"photograph {photograph.id}"
        photographs.store_result(db, photograph.id, photograph.result._replace(image=name))
    photographs.store_correction(db, photograph.id, Correction(as_sent, correction.tags, earlier))
    query = """UPDATE photographs SET row = json_remove(row, '$.image', '$.patient', '$.scope')
        WHERE id = ?"""
    db.execute(query, [photograph.id])
    # A reading of this picture together with hers stays, but its note may be about her.
    query = f"""UPDATE readings SET verdict = json_set(verdict, '$.note', '')
        WHERE id IN (SELECT reading FROM seen WHERE photograph = ?
            INTERSECT SELECT reading FROM seen WHERE photograph {_AMONG})"""
    db.execute(query, [photograph.id, json.dumps([other.id for other in erased])])


def _remove_tags(clinic: Clinic, photograph: Photograph) -> None:
    """Replaces a DICOM file by one that names only the patient under whom it is now filed."""
    path = originals.path(clinic.store, photograph.file)
    is_misnamed = photograph.as_sent.patient_key != photograph.result.who.patient_key
    if not (is_misnamed and photograph.is_dicom and photograph.has_picture):
        return
    if originals.is_lost(clinic.store, photograph):
        path.unlink(missing_ok=True)
        return
    image = pydicom.dcmread(path, force=True)
    del image[_PATIENT_GROUP << 16 : (_PATIENT_GROUP + 1) << 16]
    image.remove_private_tags()
    image.pop("AccessionNumber", None)
    image.save_as(content := io.BytesIO())
    with (
        originals.adding(clinic.store, content.getvalue(), path.suffix) as file,
        clinic.store.writing() as db,
    ):
        originals.replace(db, clinic.store, photograph, file)
    originals.delete(clinic.store, [photograph.file])


def _keep_in_doubt(
    db: Db, clinic: Clinic, near: Sequence[Visit], hers: Sequence[Photograph]
) -> list[int]:
    """Flags the other visits whose conflict with hers would end unsettled.

    Returns those that have a picture of hers, or one that may be hers.
    """
    digests = {photograph.result.digest for photograph in hers} - {""}
    keys = {key for photograph in hers for key in photograph.result.who.keys}
    look_at = set()
    for visit in near:
        own = photographs.of_visits(db, [visit.id])
        copies = [photograph for photograph in own if photograph.result.digest in digests]
        candidates = {key for photograph in own for key, _ in photograph.result.who.candidates}
        if copies or candidates & keys:
            look_at.add(visit.id)
        flagged = copies or (own[:1] if visit.by_grader.conflicts and not visit.is_signed else [])
        for photograph in flagged:
            photographs.store_flag(db, photograph.id, photograph.flag or _WAS_IN_DOUBT)
    judging.recompute(db, clinic, {visit.id for visit in near})
    return sorted(look_at)
