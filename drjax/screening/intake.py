"""The files that `predict` was given: which of them get a row, and whose they are."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from drjax import errors
from drjax.data import folders, patients, sittings, splits
from drjax.data.images import dicom, photographs
from drjax.identity import eyes, names, patterns, words
from drjax.screening import items, listings, results

HINT = "If the paths name them, say how, as in --names '{patient}/{eye}_*'; or add a labels.csv"
UNREAD_PICTURES = re.compile(
    r"\.(hei[cf]|avif|jxl|jp2|j2k|gif|pgm|psd|dng|cr[23]|nef|arw|raw)", re.I
)


class Photograph(NamedTuple):
    image: str  # Its name in the table
    source: photographs.Source  # A path, or a function that gives a file's bytes
    who: patients.Identity = patients.Identity()
    status: str = ""  # Why it is not to be read


class Intake(NamedTuple):
    photographs: list[Photograph]
    notes: list[str]


class _File(NamedTuple):
    status: str
    root: Path  # The folder in which it was found
    stated: list[patients.Identity]


def take(
    inputs: items.Items, pattern: str | Sequence[str] | None = None, eye_words: str | None = None
) -> Intake:
    """`pattern` is as for `--names`, once or several times, and `eye_words` as for `--eyes`."""
    given, in_memory = items.named(inputs)
    spellings = eyes.parse(eye_words)
    texts = [pattern] if isinstance(pattern, str) else pattern or []
    forms = [patterns.parse(text, spellings) for text in texts if text]
    notes: list[str] = []
    found: dict[Path, _File] = {}
    for path in given:
        for file, entry in _files(path, spellings, notes).items():
            found.setdefault(file, entry._replace(stated=[])).stated.extend(entry.stated)
    notes += _apply(forms, {x: entry for x, entry in found.items() if x not in in_memory})
    taken, skipped = [], collections.Counter[str]()
    for path, (status, root, stated) in found.items():
        source = in_memory.get(path, path)
        tags = None if status or items.is_decoded(source) else patients.read_tags(source)
        name = path.as_posix()
        who = patients.resolve(name, tags, *stated, root=f"{root.as_posix()}/", spellings=spellings)
        if tags and tags.refusal == dicom.NO_PHOTOGRAPH:
            skipped[dicom.NO_PHOTOGRAPH] += 1
        elif status in ("", photographs.NOT_FOUND, folders.FORBIDDEN):
            taken.append(Photograph(name, source, who, status))
        elif status.startswith(folders.OTHER_TYPE) and _may_be_picture(path, who):
            taken.append(Photograph(name, source, who, results.UNREAD))
        elif not path.name.startswith(".drjax-"):
            skipped[status] += 1
    errors.require(
        any(not x.status for x in taken),
        f"no photographs in {', '.join(map(str, given)) or 'an empty list'}; "
        f"drjax reads {', '.join(photographs.SUFFIXES)}",
    )
    if skipped:
        notes.append(f"Skipped: {', '.join(f'{n} {reason}' for reason, n in skipped.items())}.")
    owners = patients.spelt_alike(x.who for x in taken)
    taken = [x._replace(who=who) for x, who in zip(taken, owners, strict=True)]
    return Intake(taken, notes + _about_patients(taken) + _about_eyes(taken))


def sources(inputs: items.Items) -> list[photographs.Source]:
    """One for each item, in order. A folder stands for the rows that `take` gives it."""
    given, in_memory = items.named(inputs)
    errors.require(given, "no photographs in an empty list")
    found: list[photographs.Source] = []
    for path in given:
        if path.is_dir():
            found += [photograph.source for photograph in take(path).photographs]
        else:
            found.append(in_memory.get(path, path))
    return found


def _files(path: Path, spellings: eyes.Spellings, notes: list[str]) -> dict[Path, _File]:
    """A file itself; or those below a folder, and those that its tables list in vain."""
    if not path.is_dir():
        return {path: _File("", path.parent, [])}
    contents = folders.scan(path, keeps_any_name=True)
    below = dict.fromkeys(contents.photographs, "") | contents.others
    statuses = {path / name: status for name, status in below.items()}
    listing = listings.read(path, list(statuses), spellings)
    notes += listing.notes
    for file in listing.claims:
        statuses.setdefault(file, photographs.NOT_FOUND)
    return {
        file: _File(status, path, listing.claims.get(file, []))
        for file, status in statuses.items()
        if file not in listing.tables
    }


def _apply(forms: list[patterns.Pattern], found: dict[Path, _File]) -> list[str]:
    """Adds to each file's claims that of the first pattern to fit it."""
    counts = dict.fromkeys((form.text for form in forms), 0)
    for path, (status, root, stated) in found.items():
        for form in forms if path.is_relative_to(root) else ():
            if claim := form.read(path.relative_to(root).as_posix(), root.as_posix()):
                stated.append(claim)
                counts[form.text] += not status
                break
    errors.require(
        not forms or any(counts.values()),
        f"--names {' or '.join(counts)} fits no photograph; it stands for the whole path below "
        "each folder given, without the extension. For an eye's word that is not known, "
        + eyes.HINT,
    )
    return [f"--names {text} was used for {count} photographs." for text, count in counts.items()]


def _may_be_picture(path: Path, who: patients.Identity) -> bool:
    is_a_patients = who.patient and path.suffix.lower() not in listings.NO_PICTURES
    return bool(is_a_patients or UNREAD_PICTURES.fullmatch(path.suffix))


def _about_patients(taken: list[Photograph]) -> list[str]:
    notes = []
    sources = collections.Counter(x.who.source for x in taken if x.who.patient)
    if sources:
        counts = ", ".join(f"{count} by {source}" for source, count in sources.items())
        notes.append(f"Photographs whose patient is known: {counts}.")
    unnamed = [x.who for x in taken if x.who.placeholder]
    if unnamed:
        ids = ", ".join(list(dict.fromkeys(x.placeholder for x in unnamed))[:3])
        are_several = any(sittings.other_person(unnamed[0].marks, x.marks) for x in unnamed)
        whose = "stands for two people or more" if are_several else "is a filler, or is damaged"
        notes.append(f"Warning: the id {ids} names nobody, and was not used; it {whose}.")
    strays = [x for x in taken if not x.who.patient]
    if strays and sources:
        first = strays[0].image
        notes.append(f"Warning: {len(strays)} photographs have no patient, such as {first}.")
    elif any(x.who.eye for x in strays) or len({Path(x.image).parent for x in strays}) > 1:
        notes.append(f"No patient is known. {HINT}.")
    return notes


def _about_eyes(taken: list[Photograph]) -> list[str]:
    """A word that follows the number in names that show no eye may be an eye's."""
    notes = []
    if count := sum(bool(x.who.patient and not x.who.eye) for x in taken):
        notes.append(f"Warning: {count} photographs name no eye, so they can clear no visit.")
    stems = (names.stem(x.image) for x in taken if not x.who.eye)
    after = (re.search(r"\d[ _-]+([^\W\d_]+)(?![^\W_])", stem) for stem in stems)
    said = collections.Counter(match[1] for match in after if match)
    unknown = [x for x in said if not (sittings.is_harmless(words.plain(x)) or splits.named(x))]
    if 0 < len(unknown) <= 2:
        which = " and ".join(map(repr, unknown))
        notes.append(
            f"Warning: the word {which} in file names is not known. If it is an eye's, {eyes.HINT}."
        )
    return notes
