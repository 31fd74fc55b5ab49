"""Finds the columns of a label table, by their usual names or by the user's."""

from collections.abc import Iterable, Mapping, Sequence

from drjax import errors
from drjax.data.labels import tables

Headings = Mapping[str, str]  # The user's heading for a role

# For each role, groups of headings from the surest to the vaguest.
_USUAL = {
    "image": (
        "image",
        "imagepath filepath path",
        "filename file imagename imagefile imagefilename img imgname photo photograph picture",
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
        "patientno patientnumber subject subjectid participant participantid pid mrn",
    ),
    "eye": ("eye", "laterality eyeside side"),
    "split": ("split", "subset partition set"),
    "gradable": ("gradable adjudicatedgradable",),
}
# Only screening reads these, so a label table may have two of each.
_OF_VISITS = {
    "visit": (
        "visit",
        "visitid visitno visitnumber encounter encounterid",
        "visitdate studydate examdate screeningdate dateofvisit",
        "date",
    ),
    "only_eye": ("onlyeye",),
}
REMEDY = "name them, as in --columns (or --config.data.columns) image=Photo,grade=Stage"


def parse(text: str) -> dict[str, str]:
    """Reads `image=Photo,grade=DR stage`."""
    user_headings = {}
    for item in filter(str.strip, text.split(",")):
        role, _, name = (part.strip() for part in item.partition("="))
        errors.require(tables.heading(name), f"{item!r} names no column; write grade=HEADING")
        if role.lower() not in _USUAL:
            raise errors.unknown("kind of column", role, _USUAL)
        user_headings[role.lower()] = tables.heading(name)
    return user_headings


def matches(header: Sequence[str], role: str, user_headings: Headings) -> list[str]:
    """The headings that fit a role best."""
    taken = {name for other, name in user_headings.items() if other != role}
    for group in (user_headings.get(role, ""), *(_USUAL | _OF_VISITS)[role]):
        if fitting := [name for name in header if name in group.split() and name not in taken]:
            return fitting
    return []


def find(header: Sequence[str], user_headings: Headings, source: object) -> dict[str, str]:
    """The heading of each role that the header has."""
    by_role = {role: matches(header, role, user_headings) for role in _USUAL}
    for role, names in by_role.items():
        errors.require(
            len(names) < 2,
            f"{source} has two {role} columns ({' and '.join(names)}); remove one, or choose with "
            f"--columns (or --config.data.columns) {role}=HEADING",
        )
    return {role: names[0] for role, names in by_role.items() if names}


def check_used(user_headings: Headings, headings: Iterable[str]) -> None:
    """A mistyped heading would otherwise give way to a usual one."""
    present = set(filter(None, headings))
    for name in user_headings.values():
        errors.require(present, f"no label table was read, so there is no column {name!r}")
        if name not in present:
            raise errors.unknown("column", name, present)
