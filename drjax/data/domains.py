"""Finds the domains in a folder, and the reader for each."""

import functools
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from drjax import errors
from drjax.data import folders, manifest, patients, splits
from drjax.data.images import photographs
from drjax.data.labels import columns, grades, label_tables, matching, reader_sheets, tables
from drjax.data.readers import grade_folders, label_files, layouts, tfds
from drjax.identity import patient_tables

_LIST_NAME = re.compile(r"(.+)_(train|crossval)\.txt", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(zip|tar|gz|tgz|7z|rar)(\.\d+)?$", re.IGNORECASE)


def find(root: Path) -> dict[str, manifest.Domain]:
    """One domain per folder, but GDRBench, as the root or within it, gives each of its own."""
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


def strays(root: Path, domains: Iterable[manifest.Domain]) -> list[str]:
    """The files and folders under `root` that belong to no domain."""
    owned = {path for domain in domains for path in (domain.folder, *domain.lists)}
    above = {parent for path in owned for parent in path.parents if parent.is_relative_to(root)}
    beside = {path for folder in above for path in folders.children(folder)} - owned - above
    return sorted(path.relative_to(root).as_posix() for path in beside)


def is_one_domain(folder: Path, user_headings: columns.Headings) -> bool:
    """Whether a folder is a data set, rather than a folder of them."""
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
    """Sources and targets, from names between commas. With no source named, all others are."""
    held_out = spell(domains, targets)
    trained_on = spell(domains, sources) or set(domains) - held_out
    errors.require(trained_on, "every domain is a target; leave at least one to train on")
    if both := trained_on & held_out:
        raise errors.DrjaxError(f"{min(both)} is both a source and a target; take it out of {key}")
    return [domains[n] for n in sorted(trained_on)], [domains[n] for n in sorted(held_out)]


def spell(domains: dict[str, manifest.Domain], listed: str) -> set[str]:
    """The domains' own names for those between commas, in any letter case."""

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
        label_sets = [x if "image" in x.rows else _by_eye(x, folder, contents) for x in label_sets]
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
    """As `read`, for work that needs the five ICDR grades."""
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
    sources = [domain.folder / name for name in contents.photographs]
    rows = manifest.rows(pd.DataFrame({"image": contents.photographs, "source": sources}))
    return manifest.Listing("unlabelled", rows, contents.others, is_labelled=False)


def describe(rows: pd.DataFrame) -> pd.DataFrame:
    """Completes `patient`, `eye` and `published`, and adds `person` and `visit`.

    For splitting, a `patient` counts in all the domain's folders, which is the safe side. For
    scoring, a `person` known only by file names counts in one folder, as in `predict`.
    """
    listed = map(patients.Identity, rows["patient"], rows["eye"])
    who = patients.table(map(patients.identify, rows["image"], rows["source"], listed))
    who = who.set_axis(rows.index)
    has_namesake = who.groupby("patient")["issuer"].transform("nunique") > 1
    is_qualified = has_namesake & (who["issuer"] != "")
    qualified = who["patient"].mask(is_qualified, who["issuer"] + "/" + who["patient"])
    rows = rows.assign(patient=qualified, eye=who["eye"], visit=who["visit"])
    site = who["scope"].where(who["issuer"] == "", "").map(_site)
    is_in_two = (site.groupby(qualified).transform("nunique") > 1) & (qualified != "")
    rows["person"] = qualified.mask(is_in_two, site + "/" + qualified)
    by_folder = [splits.named(posixpath.dirname(image)) for image in rows["image"]]
    return rows.assign(published=rows["published"].where(rows["published"] != "", by_folder))


def _by_eye(
    sheet: label_tables.Labels, folder: Path, contents: folders.Contents
) -> label_tables.Labels:
    """A reader's sheet as a table of photographs.

    Whose they are is in a table beside them, or else in their DICOM tags or their names.
    """
    who = pd.DataFrame({"image": contents.photographs, "patient": "", "eye": "", "visit": ""})
    for name, reason in contents.others.items():
        is_table = "/" not in name and reason in (label_files.NO_LABELS, label_files.NO_GRADES)
        if is_table and (stated := patient_tables.read(folder / name)) is not None:
            fits = matching.candidates(contents.photographs, list(stated["image"]))
            rows = {row: places[0] for row, places in enumerate(fits) if len(places) == 1}
            for column in "patient", "eye", "visit":
                who.loc[list(rows), column] = stated[column].to_numpy()[list(rows.values())]
            contents.others[name] = manifest.LABEL_FILE
    found = describe(who.assign(source=[folder / x for x in who["image"]], published=""))
    found["visit"] = who["visit"].where(who["visit"] != "", found["visit"])
    return sheet._replace(rows=reader_sheets.per_photograph(sheet, found).assign(split=""))


@functools.lru_cache
def _site(folder: str) -> str:
    """Without the folders of grades and splits, which part a patient's two eyes."""
    parts = folder.split("/")
    is_sorting = r"(\d{1,2} ?[-.] ?\D.*)"  # As in `3 - Mild DR with maculopathy`
    return "/".join(
        x
        for x in parts
        if x != "."
        and grades.parse(x) is None
        and not splits.named(x)
        and not re.fullmatch(is_sorting, x)
    )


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
