"""Finds the domains in a folder, and the reader for each."""

import functools
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.data import folders, manifest, splits
from drjax.data.images import photographs
from drjax.data.labels import columns, grades, label_tables, reader_sheets, tables
from drjax.data.readers import grade_folders, label_files, layouts, tfds
from drjax.identity import ids, patient_tables, patterns, sources
from drjax.identity.record import Identity

_LIST_NAME = re.compile(r"(.+)_(train|crossval)\.txt", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|tar|gz|tgz|7z|rar)(\.\d+)?$", re.IGNORECASE)


def find(root: Path) -> dict[str, manifest.Domain]:
    """Returns one domain per folder. GDRBench, as the root or within it, gives each of its own."""
    candidates = _gdrbench(root) or [
        domain
        for folder in folders.children(root)
        if folder.is_dir() and not folder.name.startswith("__")
        for domain in _gdrbench(folder) or [manifest.Domain(folder.name, folder)]
    ]
    domains: dict[str, manifest.Domain] = {}
    for domain in sorted(candidates, key=lambda domain: domain.name):
        other = domains.setdefault(domain.name, domain)
        errors.require(
            other is domain, f"{other.folder} and {domain.folder} share a name; move one away"
        )
    return domains


def other_files(root: Path, domains: Iterable[manifest.Domain]) -> list[str]:
    """Returns the files and folders under `root` that belong to no domain."""
    owned = {path for domain in domains for path in (domain.folder, *domain.lists)}
    above = {parent for path in owned for parent in path.parents if parent.is_relative_to(root)}
    beside = {path for folder in above for path in folders.children(folder)} - owned - above
    return sorted(path.relative_to(root).as_posix() for path in beside)


def is_one_domain(folder: Path, user_headings: columns.Headings) -> bool:
    """Returns whether a folder is a data set, rather than a folder of them."""
    entries = folders.children(folder)
    inside = [path.name for path in entries if path.is_dir()]
    loose = [path for path in entries if not path.is_dir()]
    if _gdrbench(folder):
        return False
    if not inside:
        return bool(loose)
    if len(inside) > 1 and all((folder / name / manifest.LABELS).exists() for name in inside):
        return False
    scale = columns.scale(columns.for_domain(user_headings, folder.name))
    parts = r"images?|photos?|\d+\.\d+\.\d+|\d+ - .*|.*10 classes|[0-5]"
    if all(
        re.fullmatch(parts, name.lower())
        or grades.from_words(name) is not None
        or _is_split(name)
        or grades.is_named(name, scale)
        for name in inside
    ):
        return True
    tabular = (path for path in loose if path.suffix.lower() in tables.SUFFIXES[:3])
    for path in tabular:
        table = label_tables.read(path, columns.for_domain(user_headings, folder.name))
        table = table or reader_sheets.read(path, columns.for_domain(user_headings, folder.name))
        if table and not label_tables.is_prediction(table):
            return True
    return False


def choose(
    domains: dict[str, manifest.Domain], sources: str, targets: str, key: str = "data.sources"
) -> tuple[list[manifest.Domain], list[manifest.Domain]]:
    """Returns sources and targets, by names between commas. Sources default to the rest."""
    held_out = spell(domains, targets)
    trained_on = spell(domains, sources) or set(domains) - held_out
    errors.require(trained_on, "every domain is a target; leave at least one to train on")
    if both := trained_on & held_out:
        raise errors.DrjaxError(f"{min(both)} is both a source and a target; take it out of {key}")
    return [domains[n] for n in sorted(trained_on)], [domains[n] for n in sorted(held_out)]


def spell(domains: dict[str, manifest.Domain], listed: str) -> set[str]:
    """Returns the domains' own names for those between commas, in any letter case."""

    def one(name: str) -> str:
        matches = [name] if name in domains else [d for d in domains if d.lower() == name.lower()]
        if len(matches) != 1:
            raise errors.unknown("domain", name, domains)
        return matches[0]

    return {one(name.strip().rstrip("/")) for name in listed.split(",") if name.strip()}


def read(domain: manifest.Domain, user_headings: columns.Headings) -> manifest.Listing:
    """Lists a domain's photographs with their grades, and decodes none."""
    folder, contents = domain.folder, folders.scan(domain.folder)
    user_headings = columns.for_domain(user_headings, domain.name)
    if tfds.find(contents) and not contents.photographs:
        listing = tfds.read(folder, contents, user_headings)
    elif label_sets := label_files.find(domain, contents, user_headings):
        label_tables.require_sure_scale(label_sets, user_headings)
        label_sets = [
            table if "image" in table.rows else _by_eye(table, folder, contents)
            for table in label_sets
        ]
        listing = label_files.read(folder, contents, label_sets)
        listing = listing._replace(wrong_scale=layouts.wrong_scale(label_sets, user_headings))
    else:
        _require_photographs(folder, contents)
        listing = grade_folders.read(folder, contents, columns.scale(user_headings))
        if not listing.is_labelled:
            _refuse_unread_tables(folder, contents)
    if (listing.rows["status"] != "").all():
        _require_photographs(folder, contents)
    rows = describe(listing.rows)
    unread = [name for name, why in listing.others.items() if why == label_files.NO_LABELS]
    notes = [*listing.notes, *grades.doubts(rows["grade"], columns.scale(user_headings))]
    if listing.agreement:
        notes.append(listing.agreement.sentence())
    if unread and (rows["status"] == manifest.UNLISTED).any():
        notes.append(label_tables.no_header(Path(unread[0])))
    return listing._replace(rows=rows, notes=notes)


def read_grades(domain: manifest.Domain, user_headings: columns.Headings) -> manifest.Listing:
    """Reads a domain for work that needs the five ICDR grades."""
    listing = read(domain, user_headings)
    errors.require(not listing.wrong_scale, f"{domain.name}: {listing.wrong_scale}")
    columns.require_five_grades(user_headings, domain.name)
    return listing


def read_unlabelled(domain: manifest.Domain) -> manifest.Listing:
    """Lists all of a domain's photographs, and opens no label file."""
    contents = folders.scan(domain.folder)
    if tfds.find(contents) and not contents.photographs:
        listing = tfds.read(domain.folder, contents, {})
        return listing._replace(rows=listing.rows.assign(grade=grades.BLANK))
    _require_photographs(domain.folder, contents)
    paths = [domain.folder / name for name in contents.photographs]
    rows = manifest.rows(pd.DataFrame({"image": contents.photographs, "source": paths}))
    return manifest.Listing("unlabelled", rows, contents.others, is_labelled=False)


def describe(rows: pd.DataFrame) -> pd.DataFrame:
    """Completes `patient`, `eye` and `published`, and adds `person`, `visit` and `id_in_name`.

    For splitting, a `patient` counts in all the domain's folders, which is the safe side. For
    scoring, a `person` counts within her scope, as in `predict`.
    """
    stated = [
        [Identity(patient, eye, ".")]
        for patient, eye in zip(rows["patient"], rows["eye"], strict=True)
    ]
    return _identified(rows, stated)


def _identified(rows: pd.DataFrame, stated: Sequence[Sequence[Identity]]) -> pd.DataFrame:
    """A data set may count its patients from 0. Its records are not read for tags."""
    files = [
        sources.File(image, claims, folders.read_tags(source) if isinstance(source, Path) else None)
        for image, source, claims in zip(rows["image"], rows["source"], stated, strict=True)
    ]
    identities = [
        who._replace(patient=who.placeholder, scope=".")
        if ids.is_zero(who.placeholder) and not file.tags
        else who
        for who, file in zip(sources.identify(files), files, strict=True)
    ]
    who = pd.DataFrame(identities, rows.index, Identity._fields, object)
    patient = persons(who["issuer"], who["patient"])
    by_folder = [splits.named(posixpath.dirname(image)) for image in rows["image"]]
    return rows.assign(
        patient=patient,
        person=persons(who["scope"].where(who["issuer"] == "", "").map(_site), patient),
        eye=who["eye"],
        visit=who["visit"],
        id_in_name=who["id_in_name"],
        published=rows["published"].where(rows["published"] != "", by_folder),
    )


def persons(scopes: pd.Series, patients: pd.Series) -> pd.Series:
    """Returns one text for each person: the id, after its scope where two scopes use it."""
    is_shared = (scopes.groupby(patients).transform("nunique") > 1) & (patients != "")
    return patients.mask(is_shared & (scopes != ""), scopes + "/" + patients)


def _by_eye(
    sheet: label_tables.Labels, folder: Path, contents: folders.Contents
) -> label_tables.Labels:
    """Returns a reader's sheet as a table of photographs, identified as in `predict`."""
    unread = (label_files.NO_LABELS, label_files.NO_GRADES)
    others = [name for name, reason in contents.others.items() if reason in unread]
    said = patient_tables.read_all(folder, ".", others, contents.photographs, patterns.Options())
    errors.require(not said.faults, "; ".join(said.faults[:1]))
    contents.others.update(dict.fromkeys(said.tables, manifest.LABEL_FILE))
    images = contents.photographs
    rows = pd.DataFrame(
        {"image": images, "source": [folder / name for name in images], "published": ""}
    )
    found = _identified(rows, [said.by_file.get(name, []) for name in images])
    return sheet._replace(rows=reader_sheets.per_photograph(sheet, found).assign(split=""))


@functools.lru_cache
def _site(scope: str) -> str:
    """A labelled data set's folders of grades and splits part a patient's two eyes."""
    parts = [part for part in scope.split("/") if part != "."]
    return "/".join(part for part in parts if grades.parse(part) is None and not splits.named(part))


def _require_photographs(folder: Path, contents: folders.Contents) -> None:
    archives = [name for name in contents.others if _ARCHIVE.search(name)]
    remedy = (
        f"unpack {archives[0]}" if archives else f"drjax reads {', '.join(photographs.SUFFIXES)}"
    )
    errors.require(contents.photographs, f"there are no photographs in {folder}; {remedy}")


def _refuse_unread_tables(folder: Path, contents: folders.Contents) -> None:
    """A folder with a spreadsheet that was not understood must not pass for unlabelled."""
    for name, reason in contents.others.items():
        if reason == label_files.NO_LABELS or name.lower().endswith(tables.OTHER_SPREADSHEETS):
            label_tables.require(folder / name, {})


def _is_split(name: str) -> bool:
    """`train` and `train_images`, but not `test_hospital`."""
    return bool(splits.named(name)) and bool(re.fullmatch(r"[a-z]+([ _]images)?", name.lower()))


def _gdrbench(folder: Path) -> list[manifest.Domain]:
    """GDRBench is `images/<DOMAIN>/<grade>/`, and maybe `splits/<DOMAIN>_{train,crossval}.txt`."""
    parts = {path.name.lower(): path for path in folders.children(folder) if path.is_dir()}
    if "images" not in parts:
        return []
    lists = folders.children(parts["splits"]) if "splits" in parts else []
    owners = {
        path: match[1].lower() for path in lists if (match := _LIST_NAME.fullmatch(path.name))
    }
    domains = [
        manifest.Domain(
            path.name, path, [file for file in owners if owners[file] == path.name.lower()]
        )
        for path in folders.children(parts["images"])
        if path.is_dir()
    ]
    is_bench = any(
        d.lists or ((d.folder / "nodr").is_dir() and not _is_split(d.name)) for d in domains
    )
    return domains if is_bench else []
