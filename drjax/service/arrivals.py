"""Takes a photograph in, by whichever door: says whose it is, and stores it once."""

import hashlib
import io
import posixpath
import time
from typing import NamedTuple

import pydicom

from drjax.data import patients, sittings
from drjax.data.images import dicom
from drjax.data.images import photographs as reading
from drjax.identity import dates, eyes, ids
from drjax.runtime import files
from drjax.service import backlog, log, originals, photographs, refusals, settling, visits
from drjax.service.clinic import Clinic
from drjax.service.store import Db

MAX_BYTES, MAX_TEXT, MAX_FILE_NAME = 100_000_000, 64, 255  # DICOM's ids have 64 characters.
TOO_LARGE = f"a photograph may have {MAX_BYTES // 10**6} MB at most; export it smaller"
UNNAMED = "unnamed"  # The camera, if nothing names it


class Arrival(NamedTuple):
    content: bytes
    image: str  # Its name, which is only ever text
    who: patients.Identity
    camera: str
    digest: str  # Of a DICOM file's pixels, as each sender wraps them anew; else of the file
    day: str = ""  # Its visit, if nothing names one


class Form(NamedTuple):
    patient: str = ""
    visit: str = ""
    eye: str = ""
    camera: str = ""
    only_eye: bool = False  # Whether the other cannot be photographed


class Place(NamedTuple):
    name: str  # Its path below the watched folder
    modified: float
    folder: str  # The watched folder's own name


def of_form(content: bytes, name: str, form: Form) -> Arrival:
    """Whoever sends a form can be asked for what it lacks."""
    patient, visit, eye, camera, is_only_eye = form
    for field, text in {"patient": patient, "visit": visit, "eye": eye, "camera": camera}.items():
        if len(text) > MAX_TEXT or not text.isprintable() or "\\" in text:
            raise refusals.Refusal(
                f"`{field}` may have {MAX_TEXT} printable characters at most, and no backslash"
            )
    if eye and not eyes.USUAL.of_cell(eye):
        raise refusals.Refusal(f"`eye` is {eye!r}; say left or right")
    name = posixpath.basename(name.replace("\\", "/"))[-MAX_FILE_NAME:] or "photograph"
    tags, (visit,) = _tags(content), dates.normalize([visit])
    # As a pattern does, the form overrules a number in the file's name unless it is like the id.
    stated = patients.Identity(patient, eye, visit=visit, source=patients.PATTERN)
    who = patients.resolve(name, tags, stated)
    if who.placeholder:
        raise refusals.Refusal(f"the id {who.placeholder!r} names nobody; give the patient's own")
    given = {"patient": not ids.is_blank(patient), "visit": visit, "eye": eye}
    for field, is_given in given.items():
        if not is_given and not (tags and getattr(who, field)):
            raise refusals.Refusal(f"the form needs `{field}`, unless it is in a DICOM file's tags")
    who = _by_tags(who, tags)._replace(
        conflict=who.conflict.replace(patients.PATTERN, "the form"),
        only_eye=who.eye if is_only_eye else "",
    )
    return _arrival(content, name, who, camera, UNNAMED)


def of_dicom(content: bytes, sender: str) -> Arrival:
    tags = _tags(content)
    arrival = _arrival(content, "", _by_tags(patients.resolve("", tags), tags), "", sender)
    return arrival._replace(image=f"{arrival.digest[:8]}.dcm", day=time.strftime("%Y-%m-%d"))


def of_file(
    content: bytes, place: Place, stated: list[patients.Identity], words: eyes.Spellings
) -> Arrival:
    """Without a day of its own, next year's `left.jpg` would join this year's `right.jpg`."""
    name, modified, folder = place
    who = patients.resolve(name, _tags(content), *stated, spellings=words)
    who = who._replace(scope="" if who.scope == "." else who.scope)
    day = time.strftime("%Y-%m-%d", time.localtime(modified))
    return _arrival(content, name, who, "", folder)._replace(day=day)


def take(
    clinic: Clinic,
    arrival: Arrival,
    sender: str,
    is_awaited: bool = False,
    is_chairside: bool = False,
) -> int:
    """Gives the photograph's number once it is safe on disk. One that is here already keeps its.

    Today's photographs, and those whose sender awaits the result, do not queue behind her others.
    """
    who = arrival.who
    said = [who.scope, who.patient.casefold(), who.visit, who.eye, who.only_eye]
    sameness = files.digest_of([arrival.digest, *said, list(who.marks.person.values())])
    with clinic.store.reading() as db:
        if known := _known(db, sameness):
            return known
    with (
        originals.adding(clinic.store, arrival.content, _suffix(arrival)) as file,
        clinic.store.writing() as db,
    ):
        known = _known(db, sameness)  # It may have been sent twice at once.
        number = known or _insert(db, clinic, arrival, sameness, file, sender)
        if not known:
            is_todays = (who.visit or arrival.day) == time.strftime("%Y-%m-%d")
            lane = f"{sender} {arrival.camera} {is_todays} {is_awaited}"
            backlog.join(db, number, lane, is_chairside)
    if known:
        originals.delete(clinic.store, [file])
    clinic.arrivals.release()
    return number


def _insert(db: Db, clinic: Clinic, arrival: Arrival, sameness: str, file: str, sender: str) -> int:
    who = arrival.who._replace(visit=arrival.who.visit or arrival.day)
    visit = visits.find_or_open(db, who, arrival.camera, clinic.sample_share)
    result = photographs.waiting(arrival.image, who, arrival.digest)
    query = """INSERT INTO photographs (visit, sameness, file, camera, arrived, result)
        VALUES (?, ?, ?, ?, ?, ?)"""
    values = [file, arrival.camera, time.time(), photographs.result_to_json(result)]
    number = db.execute(query, [visit, sameness, *values]).lastrowid
    assert number
    originals.keep(db, file)
    log.record(db, sender, f"sent photograph {number}", visit)
    settling.tie(db, number, result)
    settling.after_change(db, clinic, photographs.get(db, number))
    return number


def _known(db: Db, sameness: str) -> int | None:
    row = db.execute("SELECT id FROM photographs WHERE sameness = ?", [sameness]).fetchone()
    return row["id"] if row else None


def _tags(content: bytes) -> dicom.Tags | None:
    if len(content) > MAX_BYTES:
        raise refusals.TooLarge(TOO_LARGE)
    tags = patients.read_tags(lambda: content)
    if tags and tags.refusal == dicom.NO_PHOTOGRAPH:
        raise refusals.NoPhotograph(f"this is an {dicom.NO_PHOTOGRAPH}; send a colour photograph")
    return tags


def _by_tags(who: patients.Identity, tags: dicom.Tags | None) -> patients.Identity:
    """A file that is sent lies in no folder, and its name sets no sitting apart."""
    if not tags:
        return who._replace(scope="", marks=sittings.Marks())
    return who._replace(scope=tags.issuer, issuer=tags.issuer, marks=sittings.of_tags(tags))


def _arrival(content: bytes, name: str, who: patients.Identity, camera: str, door: str) -> Arrival:
    device, pixels = _device_and_pixels(content)
    digest = hashlib.sha256(pixels or content).hexdigest()
    return Arrival(content, name, who, (camera or device or door)[:MAX_TEXT], digest)


def _device_and_pixels(content: bytes) -> tuple[str, bytes]:
    if not dicom.is_dicom(file := io.BytesIO(content)):
        return "", b""
    try:
        data = pydicom.dcmread(file, force=True)
        unit = data.get("StationName") or data.get("DeviceSerialNumber")
        parts = data.get("ManufacturerModelName"), unit
        return " ".join(str(x) for x in parts if x), bytes(data.get("PixelData") or b"")
    except Exception:  # It gets its status when it is decoded.
        return "", b""


def _suffix(arrival: Arrival) -> str:
    """One of those that drjax reads, so that exported files open elsewhere too."""
    if dicom.is_dicom(io.BytesIO(arrival.content)):
        return dicom.SUFFIXES[0]
    return next((x for x in reading.SUFFIXES if arrival.image.lower().endswith(x)), ".jpg")
