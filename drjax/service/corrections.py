"""Puts the record right: moves, withdraws, restores and flags photographs, and corrects names.

Nothing is deleted, so each of these can be taken back.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from drjax.identity import dates, ids, record, sources, words
from drjax.identity.record import Identity
from drjax.screening import groups, results
from drjax.screening.results import Result
from drjax.service import judging, log, photographs, readings, refusals, verdicts, visits
from drjax.service.accounts import ADMINISTRATOR, READER, Account
from drjax.service.clinic import Clinic
from drjax.service.photographs import Correction, Filing, Photograph
from drjax.service.store import Db

_ASK = "flag it, so that a reader sees it"


class Change(NamedTuple):
    """What a person states. Whatever is None stays as it is."""

    patient: str | None = None
    scope: str | None = None
    visit: str | None = None
    eye: str | None = None
    only_eye: bool | None = None
    tags: Mapping[str, str] = {}  # Any of PatientName, PatientBirthDate and PatientSex
    confirm: bool = False  # That it is filed rightly, whatever else its name or its tags say

    @property
    def is_move(self) -> bool:
        return any(part is not None for part in (self.patient, self.scope, self.visit, self.eye))


def of_photograph(db: Db, clinic: Clinic, account: Account, number: int, change: Change) -> None:
    """The copies that it has in its visit, such as a JPEG beside its DICOM file, go with it."""
    photograph = photographs.get(db, number)
    if photograph.is_withdrawn:
        raise refusals.Conflict("this photograph is withdrawn; restore it first")
    own = photographs.of_visits(db, [photograph.visit])
    pictures = dict(zip([other.id for other in own], readings.pictures(own), strict=True))
    chosen = [other for other in own if pictures[other.id] == pictures[number]]
    _check(db, account, chosen, change)
    apply(db, clinic, account.name, chosen, change)


def of_visit(db: Db, clinic: Clinic, account: Account, number: int, change: Change) -> int:
    """Returns the number of the visit in which its photographs now are."""
    own = photographs.of_visits(db, [visits.get(db, number).id])
    if not own:
        raise refusals.Conflict("this visit has no photograph, so there is nothing to correct")
    _check(db, account, own, change)
    apply(db, clinic, account.name, own, change)
    return photographs.get(db, own[0].id).visit


def apply(db: Db, clinic: Clinic, actor: str, chosen: Sequence[Photograph], change: Change) -> None:
    """The photographs are of one visit."""
    change = _with_patient(db, visits.get(db, chosen[0].visit), change)
    adopted = groups.adopt_copies([photograph.result for photograph in chosen])
    for photograph, result in zip(chosen, adopted, strict=True):
        _refile(db, actor, photograph, result, change)
    judging.after_change(db, clinic, chosen)


def withdraw(db: Db, clinic: Clinic, account: Account, photograph: Photograph) -> None:
    require_access(account, photograph)
    _check_taking_out(db, account, photograph)
    may_refer = photograph.result.refers or photograph.result.status == results.WAITING
    if may_refer and not account.may(READER):
        raise refusals.Forbidden(f"only a reader can withdraw this photograph; move it, or {_ASK}")
    set_withdrawn(db, clinic, account.name, photograph, True)


def restore(db: Db, clinic: Clinic, account: Account, photograph: Photograph) -> None:
    require_access(account, photograph)
    _check_signature(db, account, photograph)
    set_withdrawn(db, clinic, account.name, photograph, False)


def require_access(account: Account, photograph: Photograph) -> None:
    if not (account.may(READER) or photograph.is_recent):
        raise refusals.Forbidden("a photographer sees only the last day's photographs")


def set_withdrawn(
    db: Db, clinic: Clinic, actor: str, photograph: Photograph, is_withdrawn: bool
) -> None:
    if photograph.is_withdrawn == is_withdrawn:
        return
    query = "UPDATE photographs SET is_withdrawn = ? WHERE id = ?"
    db.execute(query, [is_withdrawn, photograph.id])
    action = "withdrew" if is_withdrawn else "restored"
    log.record(db, actor, f"{action} photograph {photograph.id}", photograph.visit)
    judging.after_change(db, clinic, [photograph])


def set_flag(
    db: Db, clinic: Clinic, account: Account, photograph: Photograph, is_flagged: bool
) -> None:
    """A photographer can take back only her own flag."""
    require_access(account, photograph)
    number, own_flag = photograph.id, f"may be filed wrongly, says {account.name}"
    if bool(photograph.flag) == is_flagged:
        return
    if not (is_flagged or photograph.flag == own_flag or account.may(READER)):
        raise refusals.Forbidden("only a reader can remove this flag")
    photographs.store_flag(db, number, own_flag if is_flagged else "")
    action = "flagged" if is_flagged else "removed the flag of"
    log.record(db, account.name, f"{action} photograph {number}", photograph.visit)
    judging.recompute(db, clinic, [photograph.visit])


def _check(db: Db, account: Account, chosen: Sequence[Photograph], change: Change) -> None:
    if (change.tags or change.confirm) and not account.may(READER):
        raise refusals.Forbidden(f"only a reader can settle whose photograph it is; {_ASK}")
    for photograph in chosen:
        require_access(account, photograph)
    if change.is_move:
        is_whole = len(chosen) == len(photographs.of_visits(db, [chosen[0].visit]))
        for photograph in chosen:
            _check_taking_out(db, account, photograph, is_whole)


def _check_taking_out(
    db: Db, account: Account, photograph: Photograph, is_whole_visit: bool = False
) -> None:
    """With one try less, an eye that is referred as ungradable would only be one to take again."""
    _check_signature(db, account, photograph)
    eye = visits.get(db, photograph.visit).by_grader.eyes.get(photograph.result.who.eye)
    if eye and eye.lack == verdicts.UNGRADABLE and not (is_whole_visit or account.may(READER)):
        raise refusals.Forbidden(f"a reader must look at this eye first; {_ASK}")


def _check_signature(db: Db, account: Account, photograph: Photograph) -> None:
    if readings.rest_on(db, photograph) and not account.may(ADMINISTRATOR):
        raise refusals.Conflict(
            "a signed reading rests on this photograph, so only an administrator can move, "
            "withdraw or restore it; flag it meanwhile"
        )


def _with_patient(db: Db, visit: visits.Visit, change: Change) -> Change:
    """Fills in the patient and her scope, and asks where an id may be of two people."""
    patient = visit.patient if change.patient is None else words.tidy(change.patient)
    if not patient and (change.is_move or change.tags or change.confirm):
        raise refusals.Refusal("say whose photograph it is, in `patient`")
    if change.patient is not None and ids.names_nobody(patient) and not ids.is_zero(patient):
        raise refusals.Refusal(f"the id {patient!r} names nobody; give the patient's own")
    scopes = {other.scope for other in visits.with_id(db, patient)}
    if change.scope is None and scopes and visit.scope not in scopes:
        known = " or ".join(map(repr, sorted(scopes)))
        raise refusals.Conflict(
            f"this id is known only in another issuer or folder; give {known} as `scope` for that "
            f"patient, or {visit.scope!r} for a new one"
        )
    scope = visit.scope if change.scope is None else words.tidy(change.scope)
    return change._replace(patient=patient, scope=scope)


def _refile(db: Db, actor: str, photograph: Photograph, result: Result, change: Change) -> None:
    """`result` is the photograph's own, or has the identity of the original that it copies."""
    correction = photograph.correction or Correction(photograph.result.who)
    old = Filing(result.who, correction.tags, photograph.flag)
    filings = {filing.who.patient_key: filing for filing in (*correction.earlier, old)}
    key = Identity(change.patient or "", scope=change.scope or "").patient_key
    is_as_it_is = not change.patient
    new = filings.pop(old.who.patient_key if is_as_it_is else key, None) or _new_filing(
        db, old, change
    )
    new = _changed(db, new, old.who, change)
    if new == old:
        return
    photographs.store_result(db, photograph.id, result._replace(who=new.who))
    photographs.store_flag(db, photograph.id, new.flag)
    correction = correction._replace(tags=new.tags, earlier=list(filings.values()))
    photographs.store_correction(db, photograph.id, correction)
    visit = photograph.visit
    if new.who.visit_key != old.who.visit_key:
        visit = visits.find_or_open(db, new.who, photograph.camera)
        db.execute("UPDATE photographs SET visit = ? WHERE id = ?", [visit, photograph.id])
        action = f"moved photograph {photograph.id} from visit {photograph.visit} to visit {visit}"
        log.record(db, actor, action, photograph.visit)
        log.record(db, actor, action, visit)
    for action in _actions(old, new, change):
        log.record(db, actor, action.format(f"photograph {photograph.id}"), visit)


def _new_filing(db: Db, old: Filing, change: Change) -> Filing:
    """What was said of the other patient, such as her name or that she has one eye, stays hers."""
    assert change.patient is not None and change.scope is not None
    known = [visit for visit in visits.with_id(db, change.patient) if visit.scope == change.scope]
    issuer = old.who.issuer if change.scope == old.who.scope else ""
    who = Identity(
        patient=known[0].patient if known else change.patient,
        scope=change.scope,
        issuer=known[0].issuer if known else issuer,
        source=record.FORM,
    )
    return Filing(who)


def _changed(db: Db, filing: Filing, before: Identity, change: Change) -> Filing:
    """The eye and the day stay as they were `before`, unless they are stated."""
    eye = before.eye if change.eye is None else change.eye
    who = filing.who._replace(eye=eye, visit=before.visit, file_day=before.file_day)
    if change.visit is not None:
        who = who._replace(visit=dates.normalize([words.tidy(change.visit)])[0], file_day="")
    if not (who.visit or who.file_day):
        who = visits.with_file_day(db, who)
    has_one_eye = bool(who.only_eye) if change.only_eye is None else change.only_eye
    person = {**who.person, **sources.person_of(change.tags)}
    who = who._replace(
        only_eye=eye if has_one_eye else "",
        person={key: value for key, value in person.items() if value},
    )
    if change.confirm:
        who = who._replace(conflict="", details={}, candidates=())
    return Filing(who, {**filing.tags, **change.tags}, "" if change.confirm else filing.flag)


def _actions(old: Filing, new: Filing, change: Change) -> list[str]:
    """Returns lines for the log, which must name nobody."""
    actions = []
    if new.who.eye != old.who.eye:
        actions.append(f"stated that {{}} shows the {new.who.eye} eye")
    if change.only_eye is not None and new.who.only_eye != old.who.only_eye:
        actions.append(
            f"stated that {{}} shows {'the only eye' if change.only_eye else 'one of two eyes'}"
        )
    if change.tags:
        actions.append("corrected the name, birth date or sex of {}")
    if change.confirm:
        actions.append("confirmed that {} is filed rightly")
    return actions
