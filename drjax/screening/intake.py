"""The files that `predict` or the service is given: which of them get a row, and whose they are."""

import collections
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from drjax import errors
from drjax.data import folders
from drjax.data.images import dicom, photographs, signatures
from drjax.data.labels import tables
from drjax.identity import candidates, eyes, names, patient_tables, patterns, record
from drjax.identity import sources as identity_sources
from drjax.identity.record import Identity
from drjax.screening import items, results

HINT = "If the paths name them, say how, as in --names '{patient}/{eye}_*'; or add a labels.csv"
_UNREAD_PICTURE = re.compile(r"\.(hei[cf]|avif|jxl|jp2|j2k|gif|pgm|psd|dng|cr[23]|nef|arw|raw)$")
_DOCUMENTS = [
    ".pdf",
    ".doc",
    ".docx",
    ".rtf",
    ".odt",
    ".xml",
    ".json",
    ".html",
    ".htm",
    ".md",
    ".ini",
    ".log",
    ".db",
    ".xmp",
    ".md5",
]
_OCT_VOLUMES = ".e2e", ".fda", ".fds", ".vol", ".oct"
_NO_PICTURES = *tables.SUFFIXES, *tables.OTHER_SPREADSHEETS, *_DOCUMENTS, *_OCT_VOLUMES


class Photograph(NamedTuple):
    image: str  # Its name in the table
    source: photographs.Source  # A path, or a function that gives a file's bytes
    who: Identity = Identity()
    status: str = ""  # Why it is not to be read


class Intake(NamedTuple):
    photographs: list[Photograph]
    notes: list[str]


class Entry(NamedTuple):
    """A file that was found, or that a table lists."""

    source: photographs.Source
    status: str  # Why `folders.scan` does not take it for a photograph
    root: str  # The folder in which it was found
    name: str  # Its path from there
    stated: list[Identity]


class Resolved(NamedTuple):
    """What is known of a file by itself."""

    file: identity_sources.File
    who: Identity
    status: str


def take(
    inputs: items.Items,
    pattern: str | Sequence[str] | None = None,
    eye_words: str | None = None,
    ignored_columns: str | Sequence[str] | None = None,
) -> Intake:
    """The arguments after the first are those of `--names`, `--eyes` and `--ignore-columns`."""
    options = patterns.options(pattern, eye_words, ignored_columns)
    given, in_memory = items.named(inputs)
    entries: dict[str, Entry] = {}
    notes, headings = [], set()
    for path in given:
        if not path.is_dir():
            entry = Entry(in_memory.get(path, path), "", path.parent.as_posix(), path.name, [])
            entries.setdefault(path.as_posix(), entry)
            continue
        own, said = in_folder(
            path, path.as_posix(), folders.scan(path, keeps_any_name=True), options
        )
        errors.require(not said.faults, "; ".join(said.faults[:1]))
        notes += said.notes
        headings |= said.headings
        for image, entry in own.items():
            entries.setdefault(image, entry._replace(stated=[])).stated.extend(entry.stated)
    for heading in options.ignored_columns:
        if patient_tables.comparable(heading) not in headings:
            errors.require(headings, "no table was read, so --ignore-columns has nothing to ignore")
            raise errors.unknown("column", heading, headings)
    notes += _about_patterns(entries, options)
    resolved = [resolve(image, entry, options) for image, entry in entries.items()]
    taken, skipped = identified(entries, resolved, options)
    errors.require(
        any(not photograph.status for photograph in taken),
        f"no photographs in {', '.join(map(str, given)) or 'an empty list'}; "
        f"drjax reads {', '.join(photographs.SUFFIXES)}",
    )
    if skipped:
        notes.append(f"Skipped: {', '.join(f'{n} {reason}' for reason, n in skipped.items())}.")
    return Intake(taken, notes + _about_patients(taken) + _about_eyes(taken, options.spellings))


def sources(inputs: items.Items) -> list[photographs.Source]:
    """Returns one for each item, in order. A folder stands for the rows that `take` gives it."""
    given, in_memory = items.named(inputs)
    errors.require(given, "no photographs in an empty list")
    found: list[photographs.Source] = []
    for path in given:
        if path.is_dir():
            found += [photograph.source for photograph in take(path).photographs]
        else:
            found.append(in_memory.get(path, path))
    return found


def in_folder(
    folder: Path, root: str, contents: folders.Contents, options: patterns.Options
) -> tuple[dict[str, Entry], patient_tables.Statements]:
    """Returns the files below a folder, and those that its tables list in vain.

    Their names start with `root`, which stands for the folder.
    """
    statuses = dict.fromkeys(contents.photographs, "") | contents.others
    visible = [name for name, status in statuses.items() if status != folders.SYSTEM_FILE]
    pictures = [name for name in visible if not name.lower().endswith(_NO_PICTURES)]
    said = patient_tables.read_all(folder, root, visible, pictures, options)
    for name in said.by_file:
        statuses.setdefault(name, photographs.NOT_FOUND)
    for name in said.tables:
        statuses.pop(name, None)
    prefix = "" if root == "." else posixpath.join(root, "")
    entries = {
        (prefix + name).rstrip("/"): Entry(
            folder / name, status, root, name, said.by_file.get(name, [])
        )
        for name, status in statuses.items()
    }
    return entries, said


def resolve(image: str, entry: Entry, options: patterns.Options) -> Resolved:
    source, status = entry.source, entry.status
    tags = None if status or items.is_decoded(source) else folders.read_tags(source)
    stated = [*entry.stated, *_by_pattern(entry, options).values()]
    file = identity_sources.File(image, stated, tags, entry.root)
    who = identity_sources.resolve(file, options.spellings)
    if tags and tags.refusal == dicom.NO_PHOTOGRAPH:
        status = dicom.NO_PHOTOGRAPH
    elif status.startswith(folders.OTHER_TYPE) and _may_be_picture(entry, who):
        status = results.UNREAD
    return Resolved(file, who, status)


def identified(
    entries: Mapping[str, Entry], resolved: Sequence[Resolved], options: patterns.Options
) -> tuple[list[Photograph], collections.Counter[str]]:
    """Returns the files that get a row, and counts the others by why they are skipped."""
    kept, skipped = [], collections.Counter[str]()
    for item in resolved:
        if item.status in ("", results.UNREAD, photographs.NOT_FOUND, *folders.CLOSED):
            kept.append(item)
        elif not posixpath.basename(item.file.path).startswith(".drjax-"):
            skipped[item.status] += 1
    images = [item.file.path for item in kept]
    identities = identity_sources.spelt_alike(
        [item.file for item in kept], [item.who for item in kept]
    )
    identities = candidates.add(images, identities, options.spellings)
    taken = [
        Photograph(image, entries[image].source, who, item.status)
        for image, who, item in zip(images, identities, kept, strict=True)
    ]
    return taken, skipped


def _may_be_picture(entry: Entry, who: Identity) -> bool:
    """It is one by its patient, its first bytes, or a name such as `a.heic` or `a.jpg.part`."""
    name = posixpath.basename(entry.name).lower()
    if name.endswith(_NO_PICTURES):
        return False
    if (
        who.patient
        or _UNREAD_PICTURE.search(name)
        or any(suffix in name for suffix in photographs.SUFFIXES)
    ):
        return True
    try:
        with photographs.open_source(entry.source) as file:
            return signatures.is_picture(file.read(128)) or dicom.is_dicom(file)
    except OSError:
        return False


def _by_pattern(entry: Entry, options: patterns.Options) -> dict[str, Identity]:
    """Returns what the first pattern to fit the path says, by that pattern's text."""
    for pattern in options.patterns if isinstance(entry.source, Path) else ():
        if claim := pattern.read(entry.name, entry.root):
            return {pattern.text: claim}
    return {}


def _about_patterns(entries: Mapping[str, Entry], options: patterns.Options) -> list[str]:
    counts = dict.fromkeys((pattern.text for pattern in options.patterns), 0)
    for entry in entries.values():
        for text in _by_pattern(entry, options):
            counts[text] += not entry.status
    errors.require(
        not counts or any(counts.values()),
        f"--names {' or '.join(counts)} fits no photograph; it stands for the whole path below "
        "each folder given, without the extension. For an eye's word that is not known, "
        + eyes.HINT,
    )
    return [f"--names {text} was used for {count} photographs." for text, count in counts.items()]


def _about_patients(taken: list[Photograph]) -> list[str]:
    notes, identities = [], [photograph.who for photograph in taken]
    by_source = collections.Counter(who.source for who in identities if who.patient)
    if by_source:
        counts = ", ".join(f"{count} by {source}" for source, count in by_source.items())
        notes.append(f"Photographs whose patient is known: {counts}.")
    if unnamed := [who for who in identities if who.placeholder]:
        shown = ", ".join(list(dict.fromkeys(who.placeholder for who in unnamed))[:3])
        are_several = any(record.other_person(unnamed[0], who) for who in unnamed)
        whose = "stands for two people or more" if are_several else "is a filler, or is damaged"
        notes.append(f"Warning: the id {shown} names nobody, and was not used; it {whose}.")
    has_eyes = any(who.eye for who in identities)
    if not by_source and (has_eyes or len({Path(file.image).parent for file in taken}) > 1):
        notes.append(f"No patient is known. {HINT}.")
    return notes


def _about_eyes(taken: list[Photograph], spellings: eyes.Spellings) -> list[str]:
    """Two words that follow every id in the names may be the eyes'. A person's name follows one."""
    notes = []
    if count := sum(bool(file.who.patient and not file.who.eye) for file in taken):
        notes.append(f"Warning: {count} photographs name no eye, so they can clear no visit.")
    by_id, unknown = collections.defaultdict(set), set()
    for file in taken:
        if match := re.match(r"(.*?\d)[ _-]+([^\W\d_]+)(?![^\W_])", names.stem(file.image)):
            by_id[match[1]].add(match[2])
            if not file.who.eye and not names.parts_a_visit(match[2], spellings):
                unknown.add(match[2])
    pairs = collections.Counter(frozenset(said) for said in by_id.values() if len(said) == 2)
    usual = [word for pair, count in pairs.items() if 2 * count > len(by_id) for word in pair]
    if shown := [repr(word) for word in sorted(unknown) if word in usual]:
        notes.append(
            f"Warning: the word {' and '.join(shown)} in file names is not known. If it is an "
            f"eye's, {eyes.HINT}."
        )
    return notes
