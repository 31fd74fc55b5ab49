"""Finds the patients to whom a file may belong, by where it lies and by the ids in its path.

A file without a patient may be that of the only patient in its folder, or in the nearest folder
above that has any. Among several patients, it may be theirs whose id it bears.
"""

import collections
import functools
import posixpath
import re
from collections.abc import Sequence

from drjax.identity import dates, eyes, ids, names, record, words
from drjax.identity.record import Candidate, Identity

_MAX_WORDS = 4  # In an id that is looked for in a path


class _Patients:
    """Those of one folder, who are also found by the id in their files' names."""

    def __init__(self) -> None:
        self.all: set[Candidate] = set()
        self.by_id: dict[str, set[Candidate]] = collections.defaultdict(set)

    def with_id_in(self, text: str, by_any_number: bool) -> set[Candidate]:
        keys = _ids_in(text, by_any_number)
        return {patient for key in keys for patient in self.by_id.get(key, ())}


def add(
    paths: Sequence[str], identities: Sequence[Identity], spellings: eyes.Spellings
) -> list[Identity]:
    """Returns the identities with their `candidates`."""
    within: dict[str, _Patients] = collections.defaultdict(_Patients)
    below: dict[str, _Patients] = collections.defaultdict(_Patients)
    by_stem = collections.defaultdict(set)
    upwards = functools.cache(lambda folder: _upwards(names.home(f"{folder}/", spellings)))
    folders = [upwards(path.rpartition("/")[0]) for path in paths]
    for path, who, above in zip(paths, identities, folders, strict=True):
        if not who.patient:
            continue
        patient, is_resident = of(who), not _has_counter_for_id(who)
        by_stem[posixpath.splitext(path)[0]].add(patient)
        for patients in within[above[0]], *(below[folder] for folder in above):
            patients.by_id[patient.key].add(patient)
            if who.id_in_name:
                patients.by_id[ids.loose(who.id_in_name)].add(patient)
            if is_resident:
                patients.all.add(patient)

    def nearby(path: str, who: Identity, above: list[str]) -> set[Candidate]:
        own = {of(who)}
        nearest = next((folder for folder in above if not below[folder].all <= own), above[0])
        found = set(by_stem.get(posixpath.splitext(path)[0], ()))
        # The id may be that of anyone below the nearest folder, or directly in one further up.
        for folder in above:
            patients = below[folder] if folder == nearest else within[folder]
            if patients.by_id:
                text = f"{above[0].removeprefix(folder)} {who.patient or names.stem(path)}"
                found |= patients.with_id_in(text, by_any_number=not who.patient)
        if not who.patient or _has_counter_for_id(who):
            residents = within[nearest].all or below[nearest].all
            # One patient has two scopes if DICOM tags name her in one file, and a name in another.
            if len(residents) <= 2 and len({patient.key for patient in residents}) == 1:
                found |= residents
        return found - own

    completed = []
    for path, who, above in zip(paths, identities, folders, strict=True):
        is_open = not who.patient or who.source == record.NAME
        if is_open and (found := {*nearby(path, who, above), *by_tags(who)}):
            who = who._replace(candidates=tuple(sorted(found.union(who.candidates), key=str)))
        completed.append(who)
    return completed


def by_tags(who: Identity) -> tuple[Candidate, ...]:
    """A DICOM file without an id may be hers who has its study, or its name and birth date."""
    return () if who.patient else tuple(Candidate(key) for key in who.keys if key)


def of(who: Identity) -> Candidate:
    return Candidate(ids.loose(who.patient), who.scope)


def _has_counter_for_id(who: Identity) -> bool:
    return who.source == record.NAME and names.is_cameras_counter(who.patient)


def _upwards(folder: str) -> list[str]:
    parts = folder.split("/")
    return list(dict.fromkeys(["/".join(parts[:end]) for end in range(len(parts), 0, -1)] + ["."]))


@functools.lru_cache(ids.NUM_REMEMBERED)
def _ids_in(text: str, by_any_number: bool) -> tuple[str, ...]:
    """Returns any few words in a row, but for dates. A digit after the first number is a counter.

    With `by_any_number`, the 7 of `scan7` counts too, and so does a number that looks like a date.
    """
    _, undated = dates.take(text)
    said, first_number = words.split(undated), re.findall(r"\d+", undated)[:1]
    found = [*first_number, *re.findall(r"\d{7,}", text)] if by_any_number else []
    found += [number for word in said[:1] for number in re.findall(r"^\d+", word)]  # As in `10b`
    for start, word in enumerate(said):
        is_counter = word.isdecimal() and len(word) == 1 and [word] != first_number
        first_end = start + 2 if is_counter else start + 1
        for end in range(first_end, min(start + _MAX_WORDS, len(said)) + 1):
            found.append(" ".join(said[start:end]))
    return tuple(map(ids.loose, found))
