"""What keeps a visit from being clear. It is clear only if that is nothing."""

import itertools
import posixpath
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from drjax.identity import dates, eyes, record
from drjax.screening import fields, results
from drjax.screening.results import Result

MAX_PHOTOGRAPHS = 100  # More under one id and day are not one person's.
TRIES = 3  # An eye that is not seen well in so many pictures is referred.
DIFFER = "its photographs may be of two people or visits"
TWO_PEOPLE = "the id has two people, who differ in the"
_CHECK = "correct the names or the table, or take it again"
_SAME_EYE = "the pictures of both eyes have the disc on the same side, so they show one eye"


class Blocker(NamedTuple):
    reason: str
    subject: str  # The eye to take again, or else the file to see to
    remedy: str
    is_conflict: bool = False  # Whether the records are at fault, which someone must look into


def of_visit(visit: Sequence[Result]) -> list[Blocker]:
    """Returns what the photographs of one patient and visit leave unproved by themselves."""
    if len(visit) > MAX_PHOTOGRAPHS:
        return of_both_eyes(f"{len(visit)} photographs are too many for one visit")
    found = []
    for result in visit:
        subject = result.who.eye or name(result)
        if result.who.conflict:
            reason = f"{name(result)}: {result.who.conflict}"
            found.append(Blocker(reason, subject, _CHECK, is_conflict=True))
        if _may_hide_disease(result) or not (result.who.eye or result.is_gradable):
            reason = f"{name(result)}: {result.reason}"
            found.append(Blocker(reason, subject, results.remedy(result.fault)))
    if differing := differences(visit):
        reason = f"{DIFFER}, as {question(differing)}"
        found.append(Blocker(reason, "", "", is_conflict=True))
    only_eyes = {result.who.only_eye for result in visit} - {""}
    for eye in eyes.BOTH:
        if not only_eyes or eye in only_eyes or of_eye(visit, eye):
            found += _of_eye(visit, eye)
    return found


def of_both_eyes(conflict: str) -> list[Blocker]:
    return [Blocker(conflict, eye, _CHECK, is_conflict=True) for eye in eyes.BOTH]


def of_copy(result: Result, other: Result) -> Blocker:
    theirs = other.image if name(other) == name(result) else name(other)
    if other.image == result.image:
        theirs = "one that is filed under another patient, eye or day"
    reason = f"{name(result)} is the same picture as {theirs}"
    remedy = "take a new photograph, as this one is a copy"
    return Blocker(reason, result.who.eye, remedy, is_conflict=True)


def of_outsider(result: Result) -> Blocker:
    doubt = "is not clear" if result.who.patient else "has no patient"
    reason = f"{name(result)} may be of this visit, and {doubt}"
    return Blocker(reason, name(result), "say whose it is, and of which day", is_conflict=True)


def differences(visit: Sequence[Result]) -> list[str]:
    """Returns the details, such as a table's columns, in which a visit's photographs differ."""
    pairs = itertools.combinations(visit[:MAX_PHOTOGRAPHS], 2)
    found = [key for a, b in pairs for key in record.differences(a.who, b.who)]
    days = [day for result in visit if (day := dates.of_camera(result.day))]
    if days and (max(days) - min(days)).days > 1:  # A visit may run over midnight.
        found.append("camera's date")
    return list(dict.fromkeys(found))


def question(differing: Sequence[str]) -> str:
    """Returns words that name the details, and the flags that say what they mean."""
    prefix = record.COLUMN
    headings = [key.removeprefix(prefix) for key in differing if key.startswith(prefix)]
    text = f"they differ in the {' and the '.join(differing)}"
    if headings:
        flag = shlex.quote(",".join(heading.replace(",", " ") for heading in headings))
        text += f"; if a column says nothing of who or when, add --ignore-columns {flag}"
    if record.SECTION in differing:
        text += "; give each row its day in a column `date`"
    if set(differing) & set(record.OF_THE_PATH):
        text += (
            "; say what the paths mean with --names, as in '{patient}_{eye}_{visit}', with * for "
            "what does not matter"
        )
    return text


def exhausted_eyes(visit: Sequence[Result]) -> list[str]:
    """Returns the eyes that are not seen well after all their tries, whatever the cause."""
    exhausted = []
    for eye in eyes.BOTH:
        tries = {
            result.digest or result.file_hash or place
            for place, result in enumerate(of_eye(visit, eye))
            if result.status not in results.NOT_LOOKED_AT
        }
        if len(tries) >= TRIES and not _is_seen_well(visit, eye):
            exhausted.append(eye)
    return exhausted


def unseen_eyes(visit: Sequence[Result]) -> list[str]:
    """Returns the eyes for which another photograph would help."""
    only_eyes, exhausted = {result.who.only_eye for result in visit} - {""}, exhausted_eyes(visit)
    unseen = []
    for eye in eyes.BOTH:
        own = of_eye(visit, eye)
        is_absent = only_eyes and eye not in only_eyes and not own
        if not (is_absent or eye in exhausted or _is_seen_well(visit, eye)):
            unseen.append(eye)
    return unseen


def two_people(photographed: Sequence[Result]) -> str:
    """Returns what shows that they are not all of one person, if anything."""
    distinct = {tuple(result.who.person.items()): result.who for result in photographed}
    pairs = itertools.combinations(distinct.values(), 2)
    return next(filter(None, itertools.starmap(record.other_person, pairs)), "")


def of_eye(visit: Sequence[Result], eye: str) -> list[Result]:
    return [result for result in visit if result.who.eye == eye]


def name(result: Result) -> str:
    return posixpath.basename(result.image)


def _of_eye(visit: Sequence[Result], eye: str) -> list[Blocker]:
    """An eye must be seen well, whether or not it shows disease."""
    own = of_eye(visit, eye)
    if not own:
        if unplaced := of_eye(visit, ""):
            return [Blocker(f"{name(unplaced[0])}: which eye it shows is not known", eye, _CHECK)]
        return [Blocker(f"{eye} eye: no photograph", eye, "take a photograph")]
    if _show_one_eye(visit):
        return [Blocker(_SAME_EYE, eye, "check which eye is at the camera, and take it again")]
    seen_well = [result for result in own if result.is_seen_well]
    faults = []
    for result in sorted(own, key=lambda result: result.is_gradable):
        if _may_hide_disease(result) or (seen_well and result.is_gradable):
            continue
        if not any(_supersedes(good, result) for good in seen_well):
            faults.append(result.fault or results.NOT_MACULAR[fields.OTHER])
    return [
        Blocker(f"{eye} eye: {results.advice(fault)}", eye, results.remedy(fault))
        for fault in faults
    ]


def _is_seen_well(visit: Sequence[Result], eye: str) -> bool:
    return any(result.is_seen_well for result in of_eye(visit, eye)) and not _show_one_eye(visit)


def _supersedes(good: Result, defective: Result) -> bool:
    """Without a name, a second DICOM study under one id may be another person's."""
    studies = {good.who.study, defective.who.study} - {""}
    return len(studies) < 2 or record.PERSON_NAME in good.who.person


def _show_one_eye(visit: Sequence[Result]) -> bool:
    """Which of the two is mistaken is not known, as some cameras invert their pictures."""
    seen_well = [result for result in visit if result.is_seen_well and result.who.eye]
    sides = {result.disc_side for result in seen_well}
    return len({result.who.eye for result in seen_well}) == 2 and sides in ({-1}, {1})


def _may_hide_disease(result: Result) -> bool:
    """It was not read, or the model saw disease in a kind of picture that it may not know."""
    return result.is_doubtful or results.may_hide_disease(result.status)
