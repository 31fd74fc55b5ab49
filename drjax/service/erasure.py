"""Removes a patient, or one photograph, so that nothing of it is left in the folder."""

from collections.abc import Collection
from typing import Any

from drjax.service import log, originals, photographs, refusals, settling, verdicts, visits
from drjax.service.accounts import READER, Account
from drjax.service.clinic import Clinic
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
        others = settling.tied_to(db, erased)
        settling.settle(db, clinic, others)
        doubtful = [
            x.visit
            for x in photographs.of_visits(db, others)
            if not x.result.who.patient
            or x.result.digest in {gone.result.digest for gone in erased}
            or own[0].folded in map(str.casefold, x.result.who.rivals)
        ]
        originals.condemn(db, [x.file for x in erased])
        db.execute("REPLACE INTO facts VALUES ('unscrubbed', ?)", [own[0].uid])
        which = ", ".join(map(str, sorted(numbers)))
        log.record(db, actor, f"erased a patient, with the visits numbered {which}")
    originals.delete(clinic.store, [x.file for x in erased])
    try:
        scrub(clinic)
    except (refusals.NoRoom, refusals.Conflict) as error:
        raise type(error)(_UNSCRUBBED) from error
    return {"visits": len(own), "photographs": len(erased), "look_at": sorted(set(doubtful))}


def withdraw(clinic: Clinic, account: Account, number: int) -> None:
    """For a photograph that was filed wrongly. One that a signature rests on stays."""
    with clinic.store.writing() as db:
        photograph = photographs.get(db, number)
        if any(photograph.arrived < (x.signed or 0) for x in visits.readings(db, photograph.visit)):
            raise refusals.Conflict("a signed reading rests on this photograph, so it stays")
        may_refer = photograph.result.refers or photograph.result.status == photographs.WAITING
        if may_refer and not account.may(READER):
            raise refusals.Forbidden("a reader must see this photograph, and can withdraw it")
        db.execute("DELETE FROM photographs WHERE id = ?", [number])
        if not photographs.of_visits(db, [photograph.visit]):
            _close(db, clinic, visits.get(db, photograph.visit))
        settling.after_change(db, clinic, photograph)
        originals.condemn(db, [photograph.file])
        log.record(db, account.name, f"withdrew photograph {number}", photograph.visit)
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
        mark = db.execute("SELECT value FROM facts WHERE name = 'unscrubbed'").fetchone()
    if mark:
        store.scrub()
        with store.writing() as db:
            db.execute("DELETE FROM facts WHERE name = 'unscrubbed' AND value = ?", [mark[0]])


def _visits_of(db: Db, patient: str, scopes: Collection[str]) -> list[visits.Visit]:
    found = visits.where(db, "folded = ? AND folded != ''", [patient.strip().casefold()])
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


def _close(db: Db, clinic: Clinic, visit: visits.Visit) -> None:
    """The archive may have, or be getting, a result from someone else's photographs."""
    if visit.sent or (clinic.archive and visit.patient):
        visits.change(db, clinic, visit._replace(waiting=0, by_grader=verdicts.WITHDRAWN))
    else:
        visits.delete(db, visit)
