"""Takes a photograph in, from whichever source: says whose it is, and stores it once."""

import hashlib
import io
import json
import posixpath
import time
from typing import NamedTuple

import pydicom
from PIL import Image

from drjax import records
from drjax.data import folders
from drjax.data.images import dicom
from drjax.data.images import photographs as reading
from drjax.identity import candidates, dates, eyes, ids, record, sources, words
from drjax.identity.record import Identity
from drjax.screening import results, tables
from drjax.screening.results import Result
from drjax.service import (
    backlog,
    corrections,
    judging,
    log,
    originals,
    photographs,
    refusals,
    visits,
)
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db

MAX_BYTES, MAX_TEXT, MAX_FILE_NAME = 100_000_000, 64, 255  # DICOM's ids have 64 characters.
TOO_LARGE = f"a photograph may have {MAX_BYTES // 10**6} MB at most; export it smaller"
UNNAMED = "unnamed"  # The camera, if nothing names it
_DECODED_SIDE = 448  # A large JPEG is decoded as for a crop of this size, whatever the model.


class Arrival(NamedTuple):
    content: bytes
    image: str  # Its name, which is only ever text
    who: Identity
    camera: str
    digest: str  # Of its pixels, if it has any
    status: str = ""  # Why it is not to be graded
    is_watched: bool = False


class Form(NamedTuple):
    patient: str = ""
    visit: str = ""
    eye: str = ""
    camera: str = ""
    only_eye: bool = False  # Whether the other cannot be photographed


def of_form(content: bytes, name: str, form: Form) -> Arrival:
    """Whoever sends a form can be asked for what it lacks."""
    texts = {
        field: words.tidy(text) for field, text in form._asdict().items() if field != "only_eye"
    }
    for field, text in texts.items():
        if len(text) > MAX_TEXT or not text.isprintable() or "\\" in text:
            raise refusals.Refusal(
                f"`{field}` may have {MAX_TEXT} printable characters at most, and no backslash"
            )
    if form.eye and not eyes.USUAL.of_cell(form.eye):
        raise refusals.Refusal(f"`eye` is {form.eye!r}; say left or right")
    name = posixpath.basename(name.replace("\\", "/"))[-MAX_FILE_NAME:] or "photograph"
    tags, (visit,) = _tags(content), dates.normalize([texts["visit"]])
    stated = Identity(texts["patient"], form.eye, visit=visit, source=record.FORM)
    who = sources.resolve(sources.File(name, [stated], tags))
    if who.placeholder:
        raise refusals.Refusal(f"the id {who.placeholder!r} names nobody; give the patient's own")
    given = {"patient": not ids.is_blank(stated.patient), "visit": visit, "eye": form.eye}
    for field, is_given in given.items():
        if not is_given and not (tags and getattr(who, field)):
            raise refusals.Refusal(f"the form needs `{field}`, unless it is in a DICOM file's tags")
    who = _as_sent(who)._replace(only_eye=who.eye if form.only_eye else "")
    camera = texts["camera"] or _device(content) or UNNAMED
    return Arrival(content, name, who, camera, decode(content)[0])


def of_dicom(content: bytes, sender: str) -> Arrival:
    tags, (digest, _) = _tags(content), decode(content)
    who = _as_sent(sources.resolve(sources.File("", tags=tags)))
    name = f"{(digest or hashlib.sha256(content).hexdigest())[:8]}.dcm"
    return Arrival(content, name, who, _device(content) or sender, digest)


def of_file(
    content: bytes, name: str, who: Identity, folder: str, digest: str, status: str
) -> Arrival:
    return Arrival(content, name, who, _device(content) or folder, digest, status, is_watched=True)


def decode(content: bytes) -> tuple[str, str]:
    """Returns the digest of the pixels and OK, or else nothing and why there are none."""

    def digest(picture: Image.Image, is_cropped: bool) -> tuple[str, str]:
        return reading.pixel_digest(picture), records.OK

    found = reading.apply(digest, io.BytesIO(content), _DECODED_SIDE)
    return ("", found) if isinstance(found, str) else found


def take(
    clinic: Clinic,
    arrival: Arrival,
    sender: str,
    is_awaited: bool = False,
    is_chairside: bool = False,
) -> int:
    """Returns the photograph's number once it is safe on disk. One that is here already keeps its.

    Today's photographs, and those whose sender awaits the result, do not queue behind her others.
    """
    with clinic.store.reading() as db:
        result = _as_result(db, arrival)
        known = _known(db, result, arrival)
    if known:
        _take_again(clinic, known, arrival, sender)
        return known.id
    with (
        originals.adding(clinic.store, arrival.content, _suffix(arrival)) as file,
        clinic.store.writing() as db,
    ):
        known = _known(db, result, arrival)  # It may have been sent twice at once.
        number = known.id if known else _insert(db, clinic, result, arrival.camera, file, sender)
        if not known and not arrival.status:
            is_todays = result.who.visit_key[-1] == time.strftime("%Y-%m-%d")
            lane = f"{sender} {arrival.camera} {is_todays} {is_awaited}"
            backlog.join(db, number, lane, is_chairside)
    if known:
        originals.delete(clinic.store, [file])
    clinic.arrivals.release()
    return number


def _as_result(db: Db, arrival: Arrival) -> Result:
    who, status = arrival.who, arrival.status or results.WAITING
    if not (who.visit or who.file_day):
        who = visits.with_file_day(db, who)
    result = Result(status, records.RETAKE, results.advice(status), image=arrival.image, who=who)
    if arrival.status:
        return result
    return result._replace(
        digest=arrival.digest, file_hash=hashlib.sha256(arrival.content).hexdigest()
    )


def _insert(db: Db, clinic: Clinic, result: Result, camera: str, file: str, sender: str) -> int:
    camera = visits.camera_named(db, camera[:MAX_TEXT])
    visit = visits.find_or_open(db, result.who, camera)
    row = None
    if result.status != results.WAITING:
        row = json.dumps(tables.row(clinic.metadata, result))
    query = """INSERT INTO photographs (visit, sameness, file, camera, arrived, result, row)
        VALUES (?, ?, ?, ?, ?, '', ?)"""
    values = [visit, photographs.sameness(result), file, camera, time.time(), row]
    number = db.execute(query, values).lastrowid
    assert number
    photographs.store_result(db, number, result)
    originals.keep(db, clinic.store, number, file)
    log.record(db, sender, f"sent photograph {number}", visit)
    judging.after_change(db, clinic, [photographs.get(db, number)])
    return number


def _known(db: Db, result: Result, arrival: Arrival) -> Photograph | None:
    """One that is sent again may have been moved here meanwhile, or may bear a corrected name."""
    query = "SELECT id FROM photographs WHERE sameness = ?"
    if row := db.execute(query, [photographs.sameness(result)]).fetchone():
        return photographs.get(db, row["id"])
    who = result.who
    if arrival.is_watched or not (result.digest and who.patient):
        return None
    query = "SELECT id FROM photographs WHERE digest = ? AND id_key = ?"
    rows = db.execute(query, [result.digest, who.keys[0]])
    for other in photographs.numbered(db, [number for (number,) in rows]):
        if (other.result.who.visit_key, other.result.who.eye) == (who.visit_key, who.eye):
            return other
    return None


def _take_again(clinic: Clinic, known: Photograph, arrival: Arrival, sender: str) -> None:
    """Restores a photograph that was lost or withdrawn, and takes what is newly said of it."""
    if originals.is_lost(clinic.store, known):
        with (
            originals.adding(clinic.store, arrival.content, _suffix(arrival)) as file,
            clinic.store.writing() as db,
        ):
            originals.replace(db, clinic.store, known, file)
            log.record(db, sender, f"sent the lost file of photograph {known.id}", known.visit)
            if known.row and not known.has_picture and not arrival.status:
                backlog.join(db, known.id, sender)
        originals.delete(clinic.store, [known.file])
        clinic.arrivals.release()
    change = _news(known, arrival)
    if not known.is_withdrawn and change == corrections.Change():
        return
    with clinic.store.writing() as db:
        corrections.set_withdrawn(db, clinic, sender, photographs.get(db, known.id), False)
        corrections.apply(db, clinic, sender, [photographs.get(db, known.id)], change)
        if correction := photographs.get(db, known.id).correction:
            who = arrival.who
            as_sent = correction.as_sent._replace(only_eye=who.only_eye, person=who.person)
            photographs.store_correction(db, known.id, correction._replace(as_sent=as_sent))


def _news(known: Photograph, arrival: Arrival) -> corrections.Change:
    """A sender that only repeats itself must not undo what a person has corrected since."""
    who, before, change = arrival.who, known.as_sent, corrections.Change()
    if arrival.is_watched or who.patient_key != known.result.who.patient_key:
        return change
    if who.source == record.FORM and who.only_eye != before.only_eye:
        change = change._replace(only_eye=bool(who.only_eye))
    if who.person and who.person != before.person and (tags := _tags(arrival.content)):
        change = change._replace(tags=tags.of_person)
    return change


def _tags(content: bytes) -> dicom.Tags | None:
    if len(content) > MAX_BYTES:
        raise refusals.TooLarge(TOO_LARGE)
    tags = folders.read_tags(lambda: content)
    if tags and tags.refusal == dicom.NO_PHOTOGRAPH:
        raise refusals.NoPhotograph(f"this is an {dicom.NO_PHOTOGRAPH}; send a colour photograph")
    return tags


def _as_sent(who: Identity) -> Identity:
    """A file that is sent lies in no folder, and its name sets nothing apart."""
    return who._replace(
        scope=who.issuer,
        details={key: value for key, value in who.details.items() if key not in record.OF_THE_PATH},
        candidates=(*who.candidates, *candidates.by_tags(who)),
    )


def _device(content: bytes) -> str:
    """Returns the camera's model and station by a DICOM file's tags, or nothing."""
    if not dicom.is_dicom(file := io.BytesIO(content)):
        return ""
    try:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        unit = header.get("StationName") or header.get("DeviceSerialNumber")
        return " ".join(str(part) for part in (header.get("ManufacturerModelName"), unit) if part)
    except Exception:  # It gets its status when it is decoded.
        return ""


def _suffix(arrival: Arrival) -> str:
    """Returns one of those that drjax reads, so that exported files open elsewhere too."""
    if dicom.is_dicom(io.BytesIO(arrival.content)):
        return dicom.SUFFIXES[0]
    return next(filter(arrival.image.lower().endswith, reading.SUFFIXES), ".jpg")
