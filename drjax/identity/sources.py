"""Makes each photograph's one `Identity` from all that is said of it, for every command."""

import collections
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from drjax.data.images import dicom
from drjax.identity import dates, eyes, ids, names, record, words
from drjax.identity.record import Candidate, Identity


class File(NamedTuple):
    path: str
    stated: Sequence[Identity] = ()  # By tables, a pattern or a form, in that order
    tags: dicom.Tags | None = None
    root: str = "."  # The folders down to this one name no eye and no day.


def identify(files: Sequence[File], spellings: eyes.Spellings = eyes.USUAL) -> list[Identity]:
    return spelt_alike(files, [resolve(file, spellings) for file in files])


def spelt_alike(files: Sequence[File], resolved: Sequence[Identity]) -> list[Identity]:
    """Spells each patient as she is at first, and the dates in a folder's paths in one form."""
    found = list(resolved)
    dated_by_path = collections.defaultdict(list)
    for place, (file, who) in enumerate(zip(files, found, strict=True)):
        is_in_a_table = any(claim.visit for claim in file.stated if claim.source == record.TABLE)
        if who.visit and not is_in_a_table:
            dated_by_path[file.root].append(place)
    for places in dated_by_path.values():  # One name may show whether the day comes first in all.
        visits = dates.normalize([found[place].visit for place in places])
        for place, visit in zip(places, visits, strict=True):
            found[place] = found[place]._replace(visit=visit)
    spelt: dict[str, str] = {}
    for place, who in enumerate(found):
        if (patient := spelt.setdefault(who.patient_key[1], who.patient)) != who.patient:
            found[place] = who._replace(patient=patient)
    return found


def resolve(file: File, spellings: eyes.Spellings = eyes.USUAL) -> Identity:
    """Each part comes from the first to have it: what the user stated, DICOM tags, the path.

    Any source that says otherwise is a `conflict`. A folder's date may be an export's, and yields.
    """
    claims = [*file.stated, *(_of_tags(file.tags) if file.tags else ())]
    known_id = _first(claim.patient for claim in claims)
    of_name = names.read(file.path, spellings, known_id)
    of_folders = names.read_folders(file.path.removeprefix(f"{file.root}/"), spellings, known_id)
    if file.tags and dates.normalize([of_name.visit]) == dates.normalize([file.tags.birth_date]):
        of_name = of_name._replace(visit="")
    is_dated = any(claim.visit for claim in claims)
    patterns = [claim for claim in claims if claim.source in (record.PATTERN, record.FORM)]
    claims.append(of_name._replace(details={}) if patterns else of_name)
    claims = [
        claim._replace(patient=words.tidy(claim.patient), eye=spellings.of_cell(claim.eye))
        for claim in claims
    ]
    given = [claim for claim in claims if not ids.is_blank(claim.patient)]
    real = [claim for claim in given if not _is_placeholder(claim, of_name)]
    owner = real[0] if real else Identity(source="")
    others = [claim for claim in real[1:] if _names_another(claim, owner, patterns)]
    dated = [claim._replace(visit=day.text) for claim in claims if (day := dates.read(claim.visit))]
    rows = [claim for claim in claims if claim.source == record.TABLE]
    conflicts = [
        *(claim.conflict for claim in claims),
        _contradiction("patient", [owner, *others], lambda a, b: False),
        _contradiction("eye", [*claims, of_folders], str.__eq__),
        _contradiction("visit", dated, dates.may_be_one),
        _contradiction("visit", rows, dates.may_be_one),
    ]
    for first, second in itertools.pairwise(rows):
        keys = [key for key in record.differences(first, second) if key != record.SECTION]
        conflicts += [f"two rows differ in the {key}" for key in keys]
    if not patterns and any(claim.source == record.NAME for claim in others):
        conflicts.append("if the names hold no patients, add --names '*_{eye}*'")
    details = {key: value for claim in claims for key, value in claim.details.items()}
    explained = [record.YEAR, record.SECTION] if is_dated else []
    if file.tags and file.tags.date and owner.source == record.TAGS:
        explained += [record.FILE_NAME, record.ID_IN_NAME]
    doubts = [Candidate(ids.loose(claim.patient)) for claim in others]
    doubts += [candidate for claim in claims for candidate in claim.candidates]
    return Identity(
        patient=owner.patient,
        eye=_first(claim.eye for claim in (*claims, of_folders)),
        scope=owner.scope,
        visit=words.tidy(_first(claim.visit for claim in (*claims, of_folders))),
        only_eye=_first(claim.only_eye for claim in claims),
        issuer=_first(claim.issuer for claim in claims),
        study=_first(claim.study for claim in claims),
        person={key: value for claim in claims for key, value in claim.person.items()},
        details={key: value for key, value in details.items() if key not in explained},
        conflict="; ".join(dict.fromkeys(filter(None, conflicts))),
        candidates=tuple(doubts),
        source=owner.source,
        id_in_name=of_name.patient,
        placeholder=given[0].patient if given and given[0] not in real else "",
    )


def person_of(stated: Mapping[str, str]) -> dict[str, str]:
    """Returns `Identity.person` for these DICOM keywords, with "" where a value says nothing."""
    person = {}
    if "PatientName" in stated:
        name = " ".join(words.split(stated["PatientName"]))
        person[record.PERSON_NAME] = "" if ids.names_nobody(name) else name
    if "PatientBirthDate" in stated:
        person[record.BIRTH_DATE] = stated["PatientBirthDate"]
    if "PatientSex" in stated:
        person[record.SEX] = stated["PatientSex"] if stated["PatientSex"] in ("F", "M") else ""
    return person


def _of_tags(tags: dicom.Tags) -> list[Identity]:
    issuer = words.tidy(tags.issuer)
    person = person_of(tags.of_person)
    # Some cameras begin a study for each eye, so on a known day a study sets nothing apart.
    details = {"issuer": issuer, "study": "" if tags.date else tags.study}
    of_image = Identity(
        patient=tags.patient,
        eye=tags.eye,
        scope=issuer,
        visit=dates.normalize([tags.date])[0],
        issuer=issuer,
        study=tags.study,
        person={key: value for key, value in person.items() if value},
        details={key: value for key, value in details.items() if value},
        source=record.TAGS,
    )
    return [of_image, Identity(eye=tags.eye_of_series, source="DICOM's series")]


def _is_placeholder(claim: Identity, of_name: Identity) -> bool:
    """Zero is a patient where a pattern, a form or the file's own name says so."""
    if ids.is_zero(claim.patient):
        is_stated = claim.source in (record.PATTERN, record.FORM)
        return not is_stated and not ids.is_zero(of_name.patient)
    return ids.names_nobody(claim.patient)


def _names_another(claim: Identity, owner: Identity, patterns: Sequence[Identity]) -> bool:
    """A pattern, a form or DICOM tags overrule a name, unless its id looks like the patient's."""
    if claim.source == owner.source:
        return claim.patient_key[1] != owner.patient_key[1]
    if claim.source == record.NAME:
        if names.is_cameras_counter(claim.patient) or any(
            not stated.patient for stated in patterns
        ):
            return False
        if (patterns or owner.source == record.TAGS) and not ids.look_alike(
            claim.patient, owner.patient
        ):
            return False
    return not ids.agree(claim.patient, owner.patient)


def _contradiction(part: str, claims: list[Identity], agree: Callable[[str, str], bool]) -> str:
    said = [(claim.source, getattr(claim, part)) for claim in claims if getattr(claim, part)]
    for (source, value), (other_source, other) in itertools.combinations(dict.fromkeys(said), 2):
        if not agree(value, other):
            return f"its {part} is {value} by {source}, but {other} by {other_source}"
    return ""


def _first(texts: Iterable[str]) -> str:
    return next(filter(None, texts), "")
