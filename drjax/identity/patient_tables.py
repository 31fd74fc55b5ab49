"""What the tables in a folder say of whose its photographs are. They need no grades."""

import collections
import functools
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from drjax import errors, records
from drjax.data.images import photographs
from drjax.data.labels import columns, label_tables, matching, tables
from drjax.data.readers import layouts
from drjax.identity import dates, eyes, ids, names, patterns, record, words
from drjax.identity.record import Candidate, Identity

_ROLES = "image", "patient", "eye", "visit", "only_eye"


class _Home(NamedTuple):
    """The folder for which a table speaks."""

    folder: Path  # The one that is being read, which may lie above
    root: str
    prefix: str  # Its path from there, with a slash at the end unless it is empty
    pictures: list[str]
    files: matching.OwnFiles
    ids_in_names: Callable[[], set[str]]


class Statements(NamedTuple):
    """Files are named by their paths from the folder."""

    by_file: dict[str, list[Identity]]  # One for each row, also of files that are not there
    tables: list[str]  # Those that were read
    headings: set[str]
    notes: list[str]
    faults: list[str]  # Of tables that the user surely meant to be read


def is_table(name: str) -> bool:
    is_hidden = posixpath.basename(name).startswith((".", "~$"))
    return name.lower().endswith((*tables.SUFFIXES, *tables.OTHER_SPREADSHEETS)) and not is_hidden


def read_all(
    folder: Path,
    root: str,
    file_names: Sequence[str],
    pictures: Sequence[str],
    options: patterns.Options,
) -> Statements:
    """Reads the tables among `file_names`. `root` is the folder as results name it.

    A table speaks for the pictures in and below its own folder. If that has none, it speaks for
    those of the nearest folder above that no other table has listed.
    """
    below = collections.defaultdict(list)
    for picture in pictures:
        for prefix in _folders_above(picture):
            below[prefix].append(picture)
    by_home = collections.defaultdict(list)
    for name in filter(is_table, file_names):
        if layouts.why_not_labels(name) in ("", layouts.ANSWER_FORM):
            above = _folders_above(name)
            prefix = next((prefix for prefix in above if prefix in below), "")
            by_home[prefix != above[0], prefix].append(name)
    found = Statements(collections.defaultdict(list), [], set(), [], [])
    for (is_from_aside, prefix), own_tables in sorted(by_home.items()):
        own = [name for name in below[prefix] if not (is_from_aside and name in found.by_file)]
        top = (folder / prefix).absolute().resolve().name
        files = matching.OwnFiles([name.removeprefix(prefix) for name in own], top)
        ids_in_names = functools.cache(lambda own=own: {names.read(name).patient for name in own})
        home = _Home(folder, root, prefix, own, files, ids_in_names)
        unread = [name for name in own_tables if not _add_or_warn(found, name, home, options)]
        for picture in own if unread else ():
            conflict = f"{record.UNREAD_TABLE} ({posixpath.basename(unread[0])})"
            found.by_file[picture].append(Identity(conflict=conflict, source=""))
    return found


def select(
    sheet: pd.DataFrame, roles: tuple[str, ...], path: Path, user_headings: columns.Headings
) -> pd.DataFrame:
    """Returns a column for each role, blank where the sheet has none. `visit` is among them."""
    headings = _headings(sheet, roles, path, user_headings)
    rows = pd.DataFrame(index=sheet.index)
    for role in roles:
        rows[role] = sheet[headings[role]] if role in headings else ""
    return rows.assign(visit=dates.normalize(list(rows["visit"])))


def comparable(heading: str) -> str:
    """Returns the form in which `--ignore-columns` is compared with a heading such as `#`."""
    return tables.heading(heading) or heading


def _add_or_warn(found: Statements, name: str, home: _Home, options: patterns.Options) -> bool:
    """Returns False for a table that cannot be read, which leaves its pictures in doubt."""
    try:
        # A title above the table, such as `Date,1 March`, may pass for a header without an image.
        path = home.folder / name
        sheets = tables.read(path, functools.partial(_is_header, ["image"]))
        for sheet in sheets or tables.read(
            path, functools.partial(_is_header, ["patient", "visit"])
        ):
            _add_sheet(found, name, sheet, home, options)
    except (errors.DrjaxError, OSError) as error:
        found.notes.append(f"Warning: no patients were read from a table, as {error}.")
        if Path(name).stem.lower() in ("labels", "patients"):
            found.faults.append(str(error))
        # A text file that is not UTF-8, and names no picture, is a publisher's read-me file.
        if name.lower().endswith(".txt") and isinstance(error.__cause__, UnicodeDecodeError):
            text = (home.folder / name).read_bytes().replace(b"\0", b"").lower()
            return not any(suffix.encode() in text for suffix in photographs.SUFFIXES)
        return False
    return True


def _add_sheet(
    found: Statements, name: str, sheet: pd.DataFrame, home: _Home, options: patterns.Options
) -> None:
    path, own_prefix = home.folder / name, _folders_above(name)[0]
    headings = _headings(sheet, _ROLES, path, {})
    if "image" not in headings and not (headings := _with_image_column(headings, sheet, home)):
        return
    images = [image.replace("\\", "/").removeprefix("./") for image in sheet[headings["image"]]]
    fits = home.files.find([re.sub(r"^(\.\./)+", "", image) for image in images])
    says_whose = "patient" in headings or "eye" in headings
    if own_prefix != home.prefix or not says_whose:
        fits = [places if len(places) == 1 else [] for places in fits]
    if not any(fits) and headings["image"] in ("name", "id"):  # Such a column may be a patient's.
        return
    prefix = home.prefix if any(fits) else own_prefix
    scope = posixpath.normpath(posixpath.join(home.root, prefix))
    claims, section = list(_claims(sheet, headings, images, path, scope, options)), ""
    rows = zip(sheet.index, sheet.to_numpy(), images, claims, fits, strict=True)
    for place, cells, image, claim, places in rows:
        if len(places) > 1:
            fault = f"{image} matches {len(places)} photographs; give its path"
            found.faults.append(f"{path}, {place}: {fault}")
            raise errors.DrjaxError(found.faults[-1])
        if not places and sum(map(bool, cells)) == 1:
            section = "".join(cells)
        if "patient" in headings:
            where = f"{name} {place.rpartition(',')[0]} {section}"
            claim = claim._replace(details={**claim.details, record.SECTION: where})
        if places:
            found.by_file[home.pictures[places[0]]].append(claim)
        elif image and (claim.patient or _is_missed(image, home)):
            found.by_file[prefix + image].append(claim)
    if not (any(fits) or says_whose):
        return
    found.tables.append(name)
    found.headings.update(map(comparable, _as_typed(sheet)))
    found.notes.extend(_describe(path, headings, claims, options.spellings))


def _with_image_column(
    headings: dict[str, str], sheet: pd.DataFrame, home: _Home
) -> dict[str, str]:
    """Adds the column whose cells name the folder's pictures. Without one, it returns nothing."""
    for heading in sheet.columns.drop_duplicates(keep=False).difference(list(headings.values())):
        cells = [cell.replace("\\", "/") for cell in sheet[heading] if not cell.isdecimal()]
        if any(home.files.find(cells)):
            return {"image": heading, **headings}
    return {}


def _is_missed(image: str, home: _Home) -> bool:
    """Labels may list more than is here. That matters only for a patient who is here."""
    patient = names.read(image).patient
    return bool(patient) and patient in home.ids_in_names()


def _is_header(roles: list[str], header: list[str]) -> bool:
    """A grader's output is no such table, as its patients are not the user's word."""
    is_output = set(records.PROBABILITY_COLUMNS) <= set(header)
    has_a_role = any(columns.matches(header, role, {}) for role in roles)
    return sum(map(bool, header)) > 1 and has_a_role and not is_output


def _headings(
    sheet: pd.DataFrame, roles: tuple[str, ...], path: Path, user_headings: columns.Headings
) -> dict[str, str]:
    found = {}
    for role in roles:
        headings = columns.matches(list(sheet), role, user_headings)
        errors.require(len(headings) < 2, f"{path} has two {role} columns; remove one")
        if headings:
            found[role] = headings[0]
    if "image" in found and label_tables.is_deepdrid(sheet):
        found["image"] = "imageid"
    return found


def _claims(
    sheet: pd.DataFrame,
    headings: dict[str, str],
    images: list[str],
    path: Path,
    scope: str,
    options: patterns.Options,
) -> Iterator[Identity]:
    """A row without a patient may be that of the row above, as under a merged cell or a ditto."""
    cells = select(sheet, _ROLES[1:], path, {})
    only_eyes = cells["only_eye"].map(options.spellings.of_cell)
    is_unclear = (only_eyes == "") & (cells["only_eye"] != "")
    tables.refuse_rows(is_unclear, path, "the only eye must be left, right or blank")
    unread, above = _unread_columns(sheet, headings, images, options), ""
    for number, (patient, eye, visit, _) in enumerate(cells.itertuples(index=False)):
        is_named = patient and not ids.names_nobody(patient)
        is_merged = above and not is_named
        yield Identity(
            patient=patient,
            eye=eye,
            scope=scope,
            visit=visit,
            only_eye=only_eyes.iloc[number],
            details={key: values[number] for key, values in unread.items()},
            candidates=(Candidate(ids.loose(above), scope),) if is_merged else (),
        )
        above = patient if is_named else above


def _unread_columns(
    sheet: pd.DataFrame, headings: dict[str, str], images: list[str], options: patterns.Options
) -> dict[str, list[str]]:
    """Returns the cells of each column that drjax does not understand, as they are compared."""
    ignored = set(map(comparable, options.ignored_columns))
    unread: dict[str, list[str]] = {}
    for number, (heading, typed) in enumerate(zip(sheet, _as_typed(sheet), strict=True)):
        cells = list(sheet.iloc[:, number])
        is_index = number == 0 and heading in ("", "unnamed0") and _counts_rows(cells)
        is_of_images = columns.matches([heading], "image", {})
        names_the_files = is_of_images and list(map(_stem, cells)) == list(map(_stem, images))
        is_read = heading in headings.values() or label_tables.holds_labels(heading, cells)
        if not (is_index or names_the_files or is_read or comparable(typed) in ignored):
            values = list(map(words.folded, dates.normalize(cells)))
            key = record.COLUMN + typed
            if key in unread:  # The heading is repeated.
                values = [f"{a}\n{b}" for a, b in zip(unread[key], values, strict=True)]
            unread[key] = values
    return unread


def _as_typed(sheet: pd.DataFrame) -> list[str]:
    """Returns the headings as the user sees them. A column without one goes by its number."""
    return [text or str(number) for number, text in enumerate(sheet.attrs[tables.TYPED], 1)]


def _counts_rows(cells: list[str]) -> bool:
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _stem(image: str) -> str:
    return matching.without_suffix(re.split(r"[\\/]", image)[-1]).lower()


def _folders_above(name: str) -> list[str]:
    """`a/b/c.jpg` gives `a/b/`, `a/` and the empty text."""
    return [*reversed([name[: slash.end()] for slash in re.finditer("/", name)]), ""]


def _describe(
    path: Path, headings: dict[str, str], claims: list[Identity], spellings: eyes.Spellings
) -> list[str]:
    read = [role if role == name else f"{name} as {role}" for role, name in headings.items()]
    notes = [f"Read {path}, with the columns {', '.join(read)}."]
    said = dict.fromkeys(claim.eye for claim in claims)
    if unknown := [word for word in said if word and not spellings.of_cell(word)]:
        shown = ", ".join(map(repr, unknown[:3]))
        notes.append(f"Warning: {path} has an eye that is not understood ({shown}); {eyes.HINT}.")
    return notes
