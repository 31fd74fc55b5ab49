"""What a visit's own photographs leave unproved. A visit is clear only if that is nothing."""

import itertools
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from drjax import records
from drjax.data import sittings
from drjax.data.images import photographs
from drjax.identity import eyes
from drjax.screening import fields, quality, results
from drjax.screening.results import Result

MAX_PHOTOGRAPHS = 100  # More under one id and day are not one person's.
_TRIES = 3  # So many spoiled pictures of an eye, and no sound one, refer it.
CHECK = "correct the names or the table, or take it again"


class Gap(NamedTuple):
    reason: str
    eye: str = ""  # The one to take again, or else the file to see to
    remedy: str = ""
    is_conflict: bool = False  # Whether the records are at fault, which the user is warned of


def gaps(visit: Sequence[Result]) -> list[Gap]:
    """For the photographs of one patient and visit."""
    if len(visit) > MAX_PHOTOGRAPHS:
        return of_both(f"{len(visit)} photographs are too many for one visit")
    found = [
        Gap(f"{name(x)}: {x.who.conflict}", _subject(x), CHECK, is_conflict=True)
        for x in visit
        if x.who.conflict
    ]
    for result in visit:
        if _cannot_be_made_good(result) or not (result.who.eye or _is_settled(result)):
            reason = f"{name(result)}: {result.reason}"
            found.append(Gap(reason, _subject(result), results.remedy(result.fault)))
    only_eyes = {x.who.only_eye for x in visit} - {""}
    for eye in eyes.BOTH:
        if not only_eyes or eye in only_eyes or any(x.who.eye == eye for x in visit):
            found += _of_eye(visit, eye)
    return found


def ungradable_eyes(visit: Sequence[Result]) -> list[str]:
    """Cataract and vitreous haemorrhage spoil picture after picture."""

    def is_ungradable(own: list[Result]) -> bool:
        spoiled = [x for x in own if x.fault in (*quality.OF_THE_EYE, photographs.BLANK)]
        return (
            not any(map(_is_settled, own)) and len({x.digest or id(x) for x in spoiled}) >= _TRIES
        )

    return [eye for eye in eyes.BOTH if is_ungradable([x for x in visit if x.who.eye == eye])]


def two_people(photographed: Sequence[Result]) -> str:
    """What shows that they are not all of one person, if anything."""
    distinct = {tuple(x.who.marks.person.items()): x.who.marks for x in photographed}
    pairs = itertools.combinations(distinct.values(), 2)
    return next(filter(None, itertools.starmap(sittings.other_person, pairs)), "")


def of_both(conflict: str) -> list[Gap]:
    return [Gap(conflict, eye, CHECK, is_conflict=True) for eye in eyes.BOTH]


def name(result: Result) -> str:
    return posixpath.basename(result.image)


def _of_eye(visit: Sequence[Result], eye: str) -> list[Gap]:
    """Each photograph needs a clear one of this eye from its own sitting."""
    own = [x for x in visit if x.who.eye == eye]
    clear = [x for x in own if x.outcome == records.CLEAR and x.field == fields.MACULA]
    spoiled = [x for x in own if not _is_settled(x) and not _cannot_be_made_good(x)]
    if not own:
        unplaced = [f"{name(x)}: which eye it shows is not known" for x in visit if not x.who.eye]
        remedy = CHECK if unplaced else "take a photograph"
        return [Gap(x, eye, remedy) for x in unplaced or [f"{eye} eye: no photograph"]]
    if not clear:  # An eye that is referred, or has only an unread file, is told of elsewhere.
        faults = [x.fault or results.NOT_MACULAR[fields.OTHER] for x in own if x.is_gradable]
        faults = [x.fault for x in spoiled] + faults
        return [Gap(f"{eye} eye: {results.advice(x)}", eye, results.remedy(x)) for x in faults]
    found: list[Gap] = []
    for result in visit:
        is_spoiled = any(result is x for x in spoiled)
        apart = [
            sittings.other_sitting(_marks(result), _marks(x), in_detail=is_spoiled) for x in clear
        ]
        if not all(apart):
            continue
        why = f"{name(clear[0])} may be of another person or sitting, as the {apart[0]} differs"
        if is_spoiled:
            reason = f"{eye} eye: {name(result)} is not clear ({result.fault}), and {why}"
            found.insert(0, Gap(reason, eye, results.remedy(result.fault)))
        elif result.is_gradable:
            found.append(
                Gap(f"{eye} eye: none is known to go with {name(result)}; {why}", eye, CHECK)
            )
    return found[:1]


def _cannot_be_made_good(result: Result) -> bool:
    """It was not read, or the model saw disease in a kind of picture that it may not know."""
    is_doubtful = result.refers and result.outcome != records.REFER
    return bool(is_doubtful) or results.may_hide_disease(result.status)


def _is_settled(result: Result) -> bool:
    """Whether it needs no other picture to make it good."""
    return result.is_gradable or result.outcome == records.REFER


def _marks(result: Result) -> sittings.Marks:
    by_camera = sittings.Marks(sitting={"camera's date": result.day} if result.day else {})
    return result.who.marks.joined(by_camera)


def _subject(result: Result) -> str:
    return result.who.eye or name(result)
