"""Finds the columns of a label table, by their usual names or by the user's."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from drjax import errors
from drjax.data.images import photographs
from drjax.data.labels import grades, tables

Headings = Mapping[str, str]  # The user's heading for a role, and under `scale` the grades' names
_SCALE = "scale"  # `scale.NAME` is that of one domain.

# For each role, groups of headings from the surest to the vaguest.
_USUAL = {
    "image": (
        "image",
        "imagepath filepath path",
        "filename file imagename imagefile imagefilename img imgname photo photograph picture "
        "photofile photoname photofilename imagen imagem bild foto archivo arquivo fichier datei",
        "imageid idcode imgid photoid",
        "name id",
    ),
    "grade": (
        "grade",
        "drgrade retinopathygrade adjudicateddrgrade drlevel drlevels retinopathylevel "
        "drseverity drstage icdr icdrgrade dricdr",
        "level diagnosis severity stage",
        "label class retinopathy dr",
    ),
    "patient": (
        "patient patientid",
        "patientno patientnumber subject subjectid participant participantid pid mrn "
        "paciente idpaciente idpatient patientenid patientennummer",
    ),
    "eye": ("eye", "laterality eyeside side ojo olho oeil œil auge"),
    "split": ("split", "subset partition set"),
    "gradable": ("gradable adjudicatedgradable",),
}
# Only screening reads these, so a label table may have two of each.
_OF_VISITS = {
    "visit": (
        "visit",
        "visitid visitno visitnumber encounter encounterid",
        "visitdate studydate examdate screeningdate dateofvisit dateofexam examinationdate "
        "appointmentdate datetaken capturedate acquisitiondate photodate imagedate fechadecaptura",
        "date fecha datum",
    ),
    "only_eye": ("onlyeye",),
}
# Of labels that are a sample, or that several people gave
_OF_READINGS = {
    "weight": ("sampleweight samplingweight", "weight"),
    "reader": ("reader readerid readername grader graderid gradername gradedby rater annotator",),
}
QUALITY = "overallquality", "quality", "imagequality"
OEDEMA = (  # The last two are IDRiD's and Messidor-2's.
    [
        "oedema",
        "edema",
        "macularoedema",
        "macularedema",
        "dme",
        "dmo",
        "riskofmacularedema",
        "adjudicateddme",
    ]
)
READERS, RULE = "readers", "rule"  # Headings between spaces, and how their grades become a label
RULES = "median", "worst", "agreed"
_LIKE_A_GRADE = re.compile("grade|retinopathy|icdr|dr(level|stage|severity|class)")
_OF_SOMETHING_ELSE = re.compile("edema|dm[eo]|macul|quality|patient|eye|unadapted|grade[rd]|gradea")
_FINAL = re.compile("final|adjudicated|consensus|reference")
REMEDY = "name them, as in --columns (or --config.data.columns) image=Photo,grade=Stage"


def parse(text: str) -> dict[str, str]:
    """Reads `image=Photo,grade=DR stage,scale=1-5`."""
    user_headings = {}
    for item in filter(str.strip, text.split(",")):
        role, _, name = (part.strip() for part in item.partition("="))
        errors.require(tables.heading(name), f"{item!r} names no column; write grade=HEADING")
        if _is_scale(role.lower()):
            grades.parse_scale(name)
            user_headings[role.lower()] = name
            continue
        roles = [*_USUAL, *_OF_READINGS, READERS, RULE]
        if role.lower() not in roles:
            raise errors.unknown("kind of column", role, [*roles, _SCALE])
        if role.lower() == RULE and name.lower() not in RULES:
            raise errors.unknown("rule", name, RULES)
        several = name.split(";") if role.lower() == READERS else [name]
        user_headings[role.lower()] = " ".join(map(tables.heading, several))
    return user_headings


def scale(user_headings: Headings) -> grades.Scale:
    return grades.parse_scale(user_headings.get(_SCALE, ""))


def for_domain(user_headings: Headings, name: str) -> Headings:
    """Returns the headings with the domain's own scale, if one is stated."""
    own = user_headings.get(f"{_SCALE}.{name.lower()}")
    return {**user_headings, _SCALE: own} if own else user_headings


def require_five_grades(user_headings: Headings, name: str) -> None:
    errors.require(
        scale(for_domain(user_headings, name)) is not grades.ENGLAND,
        f"{name} has England's grades, which do not map onto ICDR's five; they can only score "
        "referrals, with drjax evaluate",
    )


def check_domains(user_headings: Headings, names: Iterable[str]) -> None:
    """A scale for a mistyped domain would otherwise do nothing."""
    known = [name.lower() for name in names]
    for role in filter(_is_scale, user_headings):
        if (name := role.partition(".")[2]) and name not in known:
            raise errors.unknown("domain of a scale", name, known)


def matches(header: Sequence[str], role: str, user_headings: Headings) -> list[str]:
    """Returns the headings that fit a role best."""
    taken = {name for other, name in user_headings.items() if other != role}
    for group in (user_headings.get(role, ""), *(_USUAL | _OF_VISITS | _OF_READINGS)[role]):
        if fitting := [name for name in header if name in group.split() and name not in taken]:
            return fitting
    return []


def find(header: Sequence[str], user_headings: Headings, source: object) -> dict[str, str]:
    """Returns the heading of each role that the header has."""
    by_role = {role: matches(header, role, user_headings) for role in _USUAL}
    for role, names in by_role.items():
        errors.require(
            len(names) < 2,
            f"{source} has two {role} columns ({' and '.join(names)}); remove one, or choose with "
            f"--columns (or --config.data.columns) {role}=HEADING",
        )
    return {role: names[0] for role, names in by_role.items() if names}


def of_sheet(sheet: pd.DataFrame, user_headings: Headings, source: object) -> dict[str, str]:
    """Finds each role's heading, and asks where the cells make another column as likely."""
    by_role = find(list(sheet), user_headings, source)
    others = [(name, cells) for name, cells in sheet.items() if name not in by_role.values()]
    for role, may_be_meant in ("image", _may_be_the_image), ("grade", _may_be_the_grade):
        if role not in by_role or by_role[role] == user_headings.get(role):
            continue
        for name, cells in others:
            errors.require(
                not may_be_meant(str(name), cells, by_role[role], sheet[by_role[role]]),
                f"{source} has two columns that may be the {role} ({by_role[role]} and {name}); "
                f"remove one, or choose with --columns (or --config.data.columns) {role}=HEADING",
            )
    return by_role


def check_used(user_headings: Headings, headings: Iterable[str]) -> None:
    """A mistyped heading would otherwise give way to a usual one."""
    present = set(filter(None, headings))
    named = [name for role, name in user_headings.items() if role != RULE and not _is_scale(role)]
    for name in " ".join(named).split():
        errors.require(present, f"no label table was read, so there is no column {name!r}")
        if name not in present:
            raise errors.unknown("column", name, present)


def _is_scale(role: str) -> bool:
    return role.partition(".")[0] == _SCALE


def _may_be_the_image(name: str, cells: pd.Series, chosen: str, chosen_cells: pd.Series) -> bool:
    """An id may be a row's number, where another column names files that it does not."""
    if chosen not in " ".join(_USUAL["image"][-2:]).split():
        return False
    files = [(a.lower(), b.lower()) for a, b in zip(cells, chosen_cells, strict=True)]
    stems = [(re.split(r"[\\/]", a)[-1], b) for a, b in files if a.endswith(photographs.SUFFIXES)]
    return any(own not in (stem, stem.rpartition(".")[0]) for stem, own in stems)


def _may_be_the_grade(name: str, cells: pd.Series, chosen: str, chosen_cells: pd.Series) -> bool:
    """A sure heading yields only to one that calls itself final."""
    is_sure = chosen in " ".join(_USUAL["grade"][:2]).split()
    if not _LIKE_A_GRADE.search(name) or _OF_SOMETHING_ELSE.search(name):
        return False
    if is_sure and (_FINAL.search(chosen) or not _FINAL.search(name)):
        return False
    theirs, ours = list(map(grades.parse, cells)), list(map(grades.parse, chosen_cells))
    return None not in theirs and set(theirs) != {grades.BLANK} and theirs != ours
