"""Removes a patient, or one photograph, so that nothing of it is left in the folder."""

from collections.abc import Collection
from typing import Any

from drjax.identity import words
from drjax.screening import results
from drjax.service import judging, log, originals, photographs, refusals, visits
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db

_UNSCRUBBED = (
    "the patient is erased, but traces stay in the database's file until it has been rewritten, "
    "which is tried every minute; that needs twice its size free, and no other program reading it"
)


def erase(clinic: Clinic, actor: str, patient: str, scopes: Collection[str] = ()) -> dict[str, Any]:
    """Also tells which other visits have a photograph that may be this patient's."""
    with clinic.store.writing() as db:
        own = _visits_of(db, patient, scopes)
        numbers = {visit.id for visit in own}
        erased = photographs.of_visits(db, numbers)
        for visit in own:
            visits.delete(db, visit)
        others = judging.group(db, [photograph.result for photograph in erased])
        doubtful = _may_hold_her(db, others, erased)
        judging.recompute(db, clinic, others, is_after_erasure=True)
        files = [photograph.file for photograph in erased]
        originals.condemn(db, files)
        db.execute("REPLACE INTO facts VALUES ('unscrubbed', ?)", [own[0].uid])
        which = ", ".join(map(str, sorted(numbers)))
        log.record(db, actor, f"erased a patient, with the visits numbered {which}")
    originals.delete(clinic.store, files)
    try:
        scrub(clinic)
    except (refusals.NoRoom, refusals.Conflict) as error:
        raise type(error)(_UNSCRUBBED) from error
    return {"visits": len(own), "photographs": len(erased), "look_at": doubtful}


def withdraw(clinic: Clinic, actor: str, number: int, may_remove_a_referral: bool) -> None:
    """Deletes a photograph that was filed wrongly. One that a signature rests on stays."""
    with clinic.store.writing() as db:
        photograph = photographs.get(db, number)
        if visits.rests_on(db, photograph):
            raise refusals.Conflict("a signed reading rests on this photograph, so it stays")
        may_refer = photograph.result.refers or photograph.result.status == results.WAITING
        if may_refer and not may_remove_a_referral:
            raise refusals.Forbidden("a reader must see this photograph, and can withdraw it")
        db.execute("DELETE FROM photographs WHERE id = ?", [number])
        visits.close_if_empty(db, clinic, photograph.visit)
        judging.after_change(db, clinic, photograph)
        originals.condemn(db, [photograph.file])
        log.record(db, actor, f"withdrew photograph {number}", photograph.visit)
    originals.delete(clinic.store, [photograph.file])


def recover(clinic: Clinic) -> None:
    """At the start, removes what a crash has left half stored or half erased."""
    originals.sweep(clinic.store)
    with log.surviving("Finishing an erasure"):
        scrub(clinic)


def scrub(clinic: Clinic) -> None:
    """Rewrites the database, if that has not been done since the last erasure."""
    store = clinic.store
    with store.reading() as db:
        pending = db.execute("SELECT value FROM facts WHERE name = 'unscrubbed'").fetchone()
    if pending:
        store.scrub()
        with store.writing() as db:
            db.execute("DELETE FROM facts WHERE name = 'unscrubbed' AND value = ?", [pending[0]])


def _visits_of(db: Db, patient: str, scopes: Collection[str]) -> list[visits.Visit]:
    found = visits.where(db, "folded = ? AND folded != ''", [words.folded(patient)])
    found = [visit for visit in found if not scopes or visit.scope in scopes]
    if not found:
        raise refusals.NotFound("there is no patient with this id")
    named = sorted({visit.scope for visit in found} - {""})
    if len(named) > 1 and not scopes:
        raise refusals.Conflict(
            f"this id is used in {' and in '.join(named)}, maybe for two people; give each "
            "`scope` that is to be erased"
        )
    return found


def _may_hold_her(db: Db, numbers: Collection[int], erased: Collection[Photograph]) -> list[int]:
    """Returns those of the visits that have a picture of hers, or one that may be hers."""
    digests = {photograph.result.digest for photograph in erased} - {""}
    keys = {key for photograph in erased for key in photograph.result.who.keys}
    found = set()
    for photograph in photographs.of_visits(db, numbers):
        is_candidate = any(key in keys for key, _ in photograph.result.who.candidates)
        if is_candidate or photograph.result.digest in digests:
            found.add(photograph.visit)
    return sorted(found)
