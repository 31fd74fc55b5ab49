"""Which photographs are judged together, for `predict` and the service alike.

A visit is judged with the photographs outside it that share one of its keys: those of the same id,
those of the same pixels, and those that may be its patient's.
"""

import collections
import itertools
from collections.abc import Sequence

import numpy as np

from drjax import records
from drjax.data.images import duplicates
from drjax.identity import candidates, ids, record
from drjax.identity.record import Identity
from drjax.screening.results import WAITING, Result

_MAX_COMPARED = 500  # Of one patient's photographs, the last so many are compared by their pixels.


def known_by(result: Result) -> set[str]:
    """Returns the keys by which other photographs find this one's visit."""
    of_patient = result.who.keys if result.who.patient else ()
    return {*of_patient, result.digest} - {""}


def bears_on(result: Result) -> set[str]:
    """Returns the keys of the visits whose outcome this photograph can change."""
    of_candidates = (candidate.key for candidate in result.who.candidates)
    return {ids.loose(result.who.patient), *of_candidates, result.digest} - {""}


def encounters(screened: Sequence[Result]) -> list[list[int]]:
    """Returns the places of each visit's photographs. One without a patient stands alone."""
    places: dict[object, list[int]] = collections.defaultdict(list)
    for place, result in enumerate(screened):
        places[result.who.visit_key if result.who.patient else place].append(place)
    return list(places.values())


def outsiders(screened: Sequence[Result], visits: Sequence[Sequence[int]]) -> list[list[int]]:
    """Returns for each visit the photographs outside it that may be its own, and are not clear.

    One without a patient counts whatever it shows.
    """
    by_key = collections.defaultdict(set)
    for number, members in enumerate(visits):
        for place in members:
            if screened[place].who.patient:
                for key in known_by(screened[place]):
                    by_key[key].add(number)
    found: list[list[int]] = [[] for _ in visits]
    for number, members in enumerate(visits):
        has_both_eyes = len({screened[place].who.eye for place in members} - {""}) == 2
        for place in members:
            result = screened[place]
            if result.who.patient and result.is_healthy:
                continue
            near = {other for key in bears_on(result) for other in by_key.get(key, ())}
            for other in near - {number}:
                owners = [screened[member].who for member in visits[other]]
                if _may_belong(result.who, owners, has_both_eyes):
                    found[other].append(place)
    return found


def adopt_copies(screened: Sequence[Result]) -> list[Result]:
    """Gives a spare copy the identity of its original, as a camera's JPEG beside its DICOM file.

    Equal pixels show a copy anywhere, and a fingerprint among the patients whose it may be.
    """
    has_tags = any(result.who.source == record.TAGS for result in screened)
    may_be_spare = {
        place: result
        for place, result in enumerate(screened)
        if result.digest
        and (not result.who.patient or (has_tags and result.who.source == record.NAME))
    }
    adopted = list(screened)
    if not may_be_spare:
        return adopted
    by_key = collections.defaultdict(list)
    for result in sorted(screened, key=lambda result: result.who.source != record.TAGS):
        if result.who.patient and result.digest:
            for key in known_by(result):
                by_key[key].append(result)
    for place, result in may_be_spare.items():
        near = [other for key in sorted(bears_on(result)) for other in by_key.get(key, ())]
        near = [other for other in near if _says_more(other.who, result.who)][-_MAX_COMPARED:]
        equal = (other for other in near if other.digest == result.digest)
        if original := next(equal, None) or _reencoded(result, near):
            adopted[place] = result._replace(who=original.who, digest=original.digest)
    return adopted


def clashing_copies(screened: Sequence[Result], wanted: set[int]) -> dict[int, Result]:
    """Returns the other picture, by the place of each that stands for two eyes, visits or patients.

    Between patients only equal pixels count, and within one also re-encoded or mirrored ones.
    Only the `wanted` places are looked into, though any picture may be their other one.
    """
    by_digest, by_patient = collections.defaultdict(list), collections.defaultdict(list)
    for place, result in enumerate(screened):
        if result.who.patient and result.status in (records.OK, WAITING):
            if result.digest:
                by_digest[result.digest].append(place)
            if result.fingerprint:
                by_patient[result.who.patient_key].append(place)
    found = {}
    for places in by_digest.values():
        if not (sought := sorted(wanted.intersection(places))):
            continue
        copies = [screened[place] for place in places]
        distinct = {(copy.who.visit_key, copy.who.eye): copy for copy in copies}.values()
        for place in sought:
            who = screened[place].who
            if other := next((other for other in distinct if _clash(who, other.who)), None):
                found[place] = other
    for places in by_patient.values():
        recent = places[-_MAX_COMPARED:]
        if not (sought := sorted(wanted.intersection(recent))):
            continue
        these, others = ([screened[place] for place in some] for some in (sought, recent))
        is_one_retina, is_one_picture = _compare(these, others)
        for a, b in zip(*np.nonzero(is_one_retina), strict=True):
            # One retina may well be seen at two visits, but is never both eyes.
            are_two_eyes = _are_two_eyes(these[a].who, others[b].who)
            if are_two_eyes or (is_one_picture[a, b] and _clash(these[a].who, others[b].who)):
                found.setdefault(sought[a], others[b])
    return found


def _may_belong(who: Identity, owners: Sequence[Identity], has_both_eyes: bool) -> bool:
    """`owners` are those of a visit's photographs. `has_both_eyes` is of the outsider's own."""
    owner = owners[0]
    if not who.conflict and not record.may_be_one_visit(who, owner):
        return False
    keys = {key for own in owners for key in own.keys}
    if any(key in keys and scope in (None, owner.scope) for key, scope in who.candidates):
        return True
    id_key, *tag_keys = who.keys
    if not who.patient or id_key not in keys:
        return False
    if who.scope == owner.scope or keys.intersection(filter(None, tag_keys)):
        return True
    # Two issuers may give one id to two people, and so may two folders that lie side by side.
    if who.issuer and owner.issuer:
        return False
    outer, inner = sorted([who.scope, owner.scope], key=len)
    are_nested = outer in ("", ".") or inner.startswith(f"{outer}/")
    return are_nested or not has_both_eyes or any(own.source != who.source for own in owners)


def _says_more(original: Identity, copy: Identity) -> bool:
    """Returns whether the first says whose picture it is better, and the second agrees with it."""
    if copy.conflict or _are_two_eyes(original, copy):
        return False
    if not copy.patient:
        return record.may_be_one_visit(original, copy)
    is_candidate = candidates.of(original) in copy.candidates
    is_same_id = is_candidate or ids.agree(original.patient, copy.patient)
    return original.source == record.TAGS and is_same_id and record.may_be_one_visit(original, copy)


def _reencoded(result: Result, near: Sequence[Result]) -> Result | None:
    others = [other for other in near if other.fingerprint]
    if not (result.fingerprint and others):
        return None
    _, (is_one_picture,) = _compare([result], others)
    return next(itertools.compress(others, is_one_picture), None)


def _compare(these: Sequence[Result], others: Sequence[Result]) -> tuple[np.ndarray, np.ndarray]:
    return duplicates.compare(_fingerprints(these), _fingerprints(others))


def _fingerprints(these: Sequence[Result]) -> np.ndarray:
    return np.array([np.frombuffer(bytes.fromhex(one.fingerprint), np.uint8) for one in these])


def _clash(a: Identity, b: Identity) -> bool:
    are_two_visits = not record.may_be_one_visit(a, b)
    return a.patient_key != b.patient_key or _are_two_eyes(a, b) or are_two_visits


def _are_two_eyes(a: Identity, b: Identity) -> bool:
    return bool(a.eye and b.eye and a.eye != b.eye)
