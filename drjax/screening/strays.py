"""The photographs outside a visit that are not clear, and may yet be that patient's."""

import collections
import re
from collections.abc import Iterator, Sequence

from drjax.data import patients, sittings
from drjax.identity import dates, names, words
from drjax.screening import evidence
from drjax.screening.evidence import Gap
from drjax.screening.results import Result

_MAX_WORDS = 4  # In an id that is looked for in a path
_Id = tuple[str, ...]  # Its `words.pieces`, so that `P-007` and `p7` are one


def gaps(groups: Sequence[Sequence[Result]]) -> list[list[Gap]]:
    """For each of the visits."""
    register = _Register(groups)
    found: list[list[Gap]] = [[] for _ in groups]
    for number, visit in enumerate(groups):
        is_whole = {x.who.eye for x in visit} >= set(patients.EYES)
        for result in (x for x in visit if not x.is_gradable):
            reason = f"{evidence.name(result)} may be of this visit, and is not clear"
            remedy = f"say whose {evidence.name(result)} is, and of which day"
            for other in sorted(register.possible_visits(result, is_whole) - {number}):
                found[other].append(Gap(reason, result.who.eye or evidence.name(result), remedy))
    return found


def ties(result: Result) -> tuple[set[object], set[object]]:
    """What is known of whose it is, and what is guessed, as keys for a store of many visits.

    It can be a stray only for visits that are known by one of these, or that share its folder.
    """
    who = result.who
    known, guessed = [_study(result), _person(result)], list(map(_id, who.rivals))
    if not who.patient:
        path = f"{result.image.rpartition('/')[0]}/{names.stem(result.image)}"
        return set(), set(filter(None, [*known, *guessed, *_ids_in(path)]))
    if who.source == patients.NAME:
        guessed += _shorter_ids(who.patient)
    return {_id(who.patient), *filter(None, known)}, set(filter(None, guessed))


class _Register:
    """The numbers of the visits that have a patient, by where a stray could belong."""

    def __init__(self, groups: Sequence[Sequence[Result]]) -> None:
        self._firsts = [visit[0] for visit in groups]
        self._by_id: dict[_Id, set[int]] = collections.defaultdict(set)
        self._by_study: dict[str, set[int]] = collections.defaultdict(set)
        self._by_person: dict[tuple[str, str], set[int]] = collections.defaultdict(set)
        self._below: dict[str, dict[_Id, set[int]]] = collections.defaultdict(dict)
        for number, visit in enumerate(groups):
            for result in visit if visit[0].who.patient else ():
                own = _id(result.who.patient)
                self._by_id[own].add(number)
                if study := _study(result):
                    self._by_study[study].add(number)
                if person := _person(result):
                    self._by_person[person].add(number)
                for folder in _folders_above(result):
                    self._below[folder].setdefault(own, set()).add(number)

    def possible_visits(self, result: Result, is_whole: bool) -> set[int]:
        """`is_whole` says whether its own visit has both eyes."""
        who = result.who
        found = {x for rival in who.rivals for x in self._by_id.get(_id(rival), ())}
        if who.patient:
            namesakes = self._by_id[_id(who.patient)]
            found |= {x for x in namesakes if _may_be_one(result, self._firsts[x], is_whole)}
            found |= self._of_shorter_ids(result)
        else:
            found |= self._of_neighbours(result) | self._by_study.get(_study(result), set())
            found |= self._by_person.get(_person(result) or ("", ""), set())
        if who.conflict:  # Its day is in doubt too.
            return found
        return {x for x in found if dates.may_be_one(who.visit, self._firsts[x].who.visit)}

    def _of_shorter_ids(self, result: Result) -> set[int]:
        if result.who.source != patients.NAME:
            return set()
        nearby = self._below[_folders_above(result)[0]]
        return {x for shorter in _shorter_ids(result.who.patient) for x in nearby.get(shorter, ())}

    def _of_neighbours(self, result: Result) -> set[int]:
        """In the nearest folder with patients: its only one, or those whose id is in the path."""
        folder = next((x for x in _folders_above(result) if x in self._below), None)
        if folder is None:
            return set()
        nearby = self._below[folder]
        path = result.image.removeprefix(f"{folder}/").rpartition("/")[0]
        possible = nearby if len(nearby) == 1 else _ids_in(f"{path}/{names.stem(result.image)}")
        return {number for patient in possible for number in nearby.get(patient, ())}


def _may_be_one(stray: Result, other: Result, is_whole: bool) -> bool:
    """Two issuers may give one id to two people, and so may two folders that lie side by side."""
    ours, theirs = stray.who, other.who
    if ours.scope == theirs.scope or any(
        f(stray) and f(stray) == f(other) for f in (_study, _person)
    ):
        return True
    if ours.issuer and theirs.issuer:
        return False
    a, b = _folders_above(stray), _folders_above(other)
    return not is_whole or ours.source != theirs.source or a[0] in b or b[0] in a


def _shorter_ids(patient: str) -> list[_Id]:
    """`10_again_left` and `Copy of 10_left` may be patient 10's."""
    said, undated = words.split(patient), words.split(dates.take(patient)[1])
    shorter = [said[:end] for end in range(1, len(said))]
    shorter += [undated, [x for x in undated if not x.isalpha()]]
    return [_id(" ".join(part)) for part in shorter if part != said]


def _ids_in(path: str) -> Iterator[_Id]:
    """Any few words in a row. A small number after the first is a counter."""
    said, numbers = words.split(path), re.findall(r"\d+", path)
    yield _id("".join(numbers[:1]))
    for start, word in enumerate(said):
        is_counter = word.isdigit() and len(word) == 1 and word != numbers[0]
        for end in range(start + 1 + is_counter, min(start + _MAX_WORDS, len(said)) + 1):
            yield _id(" ".join(said[start:end]))


def _folders_above(result: Result) -> list[str]:
    """From its own upwards."""
    parts = sittings.home(result.image).split("/")
    return [*("/".join(parts[:end]) for end in range(len(parts), 0, -1)), "."]


def _id(patient: str) -> _Id:
    return tuple(words.pieces(patient))


def _study(result: Result) -> str:
    return result.who.marks.details.get(sittings.STUDY, "")


def _person(result: Result) -> tuple[str, str] | None:
    name, born = (result.who.marks.person.get(x) for x in (sittings.NAME, sittings.BIRTH_DATE))
    return (name, born) if name and born else None
