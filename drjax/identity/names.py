"""What a photograph's path says by the built-in patterns.

They are an id and an eye, as in `10_left` (EyePACS), `10_l2` (DeepDRiD) and `Patient010_L` (Rahim),
with a date, a field and a counter if wanted. Whatever else such a name holds is kept as a detail.
"""

import functools
import re

from drjax.data.labels import grades, matching
from drjax.identity import dates, eyes, ids, record, words
from drjax.identity.record import Identity

_FIELD = re.compile(
    r"(?<![a-z])(mac(ula|ular)?|fovea|(optic[ _-]?)?dis[ck]|nasal|temporal|(f|field)[ _-]?\d(?!\d))"
    r"([ _-]?cent(re|ere)d)?(?![a-z])"
)
_CAMERAS_COUNTER = re.compile(  # After an ordinary word, a number that may be a year is none.
    r"(?<![a-z])((i?mg|im|dsc[nf]?|pxl)[ _-]?"
    r"|(image|photo|pic|scan|capture|fundus)[ _-]?(?!20[0-3]\d(?!\d)))\d{1,5}(?!\d)"
)
_COUNTER = re.compile(r"0*\d|0+\d\d")  # A number from 10 on, without a leading 0, may be a year.
_COPY_SUFFIX = re.compile(r"( ?\(\d\)|[ _-]+(copy|copia|cópia|copie|kopie)( \d)?)+$", re.IGNORECASE)
_YEAR = re.compile(r"[a-z]*20[0-3]\d(0[1-9]|1[0-2])?")
_UID = re.compile(r"\d+(\.\d+){4,}")  # DICOM's, whose numbers can look like dates
_FIRST_VISIT = "1995"  # An earlier date in a name is that of a birth.
# GDRBench and Rahim sort a patient's two eyes into folders by their grades.
_GDRBENCH_CLASSES = "nodr", "mild_npdr", "moderate_npdr", "severe_npdr", "pdr"
_RAHIM_CLASS = re.compile(r"(10|[1-9]) ?- ?(?P<rest>\D.*)")


def read(path: str, spellings: eyes.Spellings = eyes.USUAL, known_id: str = "") -> Identity:
    """Returns what the file's name says. Its id counts within its own folder.

    A name without an eye is the camera's own business, but for a date or a year in it. A date
    within `known_id`, the patient as another source has her, is no visit.
    """
    name = stem(path)
    before, eye, after = _around_the_eye(name, spellings)
    patient = _id_in(before)
    day = latest_day(name, known_id)
    folder = home(path, spellings)
    details = {record.FOLDER_NAME: folder, record.FILE_NAME: ""}
    if eye:
        details[record.FILE_NAME] = _unexplained(f"{before.removeprefix(patient)} {after}")
    else:
        details[record.YEAR] = "" if name.isdecimal() else years_in(name)
    if patient and not is_cameras_counter(patient):
        details[record.ID_IN_NAME] = ids.loose(patient)
    return Identity(patient, eye, folder, day, details=details, source=record.NAME)


def read_folders(path: str, spellings: eyes.Spellings, known_id: str) -> Identity:
    """Returns the eye that the file's own folder is named for, and the day in any of them."""
    above = path.rpartition("/")[0]
    if known_id and known_id in above:  # Patient 10's folder `March 2024` is not of the tenth.
        above = re.sub(rf"(?<![^/]){re.escape(known_id)}/(?=[^\W\d])", "/", above)
    eye = spellings.of_folder(above.rpartition("/")[2])
    return Identity(eye=eye, visit=latest_day(above, known_id), source=record.FOLDER)


def stem(path: str) -> str:
    """Returns a file's name without its folder, its extension, and the suffix of a copy."""
    name = path.rpartition("/")[2].removeprefix(".")
    bare = matching.without_suffix(name)
    if bare == name:
        bare = re.sub(r"\.[a-zA-Z]\w{1,15}$", "", name)
        bare = matching.without_suffix(bare)  # As in `10_left.jpg.part`
    return _COPY_SUFFIX.sub("", bare)


def home(path: str, spellings: eyes.Spellings = eyes.USUAL) -> str:
    """Returns a file's folder, without those that part the files of one visit."""
    folders = path.split("/")[:-1]
    return "/".join(name for name in folders if not parts_a_visit(name, spellings)) or "."


@functools.lru_cache(1024)
def parts_a_visit(folder: str, spellings: eyes.Spellings) -> bool:
    """Returns whether it is named for an eye, a field, or a public data set's class."""
    if rahim := _RAHIM_CLASS.fullmatch(folder):
        has_diagnosis = re.search("maculopathy|diabetic|aded", rahim["rest"].lower())
        return bool(has_diagnosis) or grades.from_words(rahim["rest"]) is not None
    rest = " ".join(words.split(_FIELD.sub(" ", words.plain(folder))))
    is_a_field = bool(words.split(folder)) and not rest
    return is_a_field or folder in _GDRBENCH_CLASSES or bool(spellings.of_folder(rest))


def is_cameras_counter(text: str) -> bool:
    return bool(_CAMERAS_COUNTER.match(words.plain(text)))


@functools.lru_cache(1024)
def latest_day(text: str, known_id: str) -> str:
    """Returns the latest date as it is written, if it can be a visit's."""
    if dates.take(known_id)[0]:
        text = text.replace(known_id, " ")
    found = sorted(dates.take(_UID.sub(" ", text))[0], key=lambda date: max(date.readings))
    return found[-1].written if found and max(found[-1].readings) >= _FIRST_VISIT else ""


def years_in(text: str) -> str:
    """Returns the years that stand alone, and any dates before the latest one."""
    found, undated = dates.take(_UID.sub(" ", text))
    earlier = sorted({min(date.readings) for date in found})[:-1]
    return " ".join(
        [*earlier, *filter(_YEAR.fullmatch, words.split(_CAMERAS_COUNTER.sub(" ", undated)))]
    )


def _around_the_eye(name: str, spellings: eyes.Spellings) -> tuple[str, str, str]:
    """Returns what precedes the eye's word, the eye, and what follows. Two eyes are none."""
    sure, short = _eye_expressions(spellings)
    found = list(sure.finditer(name))
    if not found:  # `Li` and `Le` are surnames too, so a short word must fit the whole name.
        for match in short.finditer(name):
            before, after = name[: match.start()], name[match.end() :]
            is_last = re.fullmatch(r"[ _-]?\d{0,2}", after) or not _unexplained(after)
            if match[0] == name or (is_last and re.search(r"\d", before)):
                found = [match]
    sides = {spellings.of_cell(match[0]) for match in found}
    if len(sides) != 1:
        return "", "", ""
    return name[: found[0].start()], sides.pop(), sure.sub(" ", name[found[0].end() :])


def _id_in(before: str) -> str:
    """An id has a digit, and is no date. A date or a field between it and the eye is left out."""
    if not re.fullmatch(r".*\d.*[ _-]", before, re.DOTALL) or _is_a_date(before):
        return ""
    whole = before[:-1]
    for separator in re.finditer(r"[ _]|-(?!\d\d-\d\d-\d\d$)", whole):
        head, tail = whole[: separator.start()], whole[separator.end() :]
        if re.search(r"\d", head) and not _is_a_date(head) and _is_no_part_of(head, tail):
            return head
    return whole


def _is_a_date(text: str) -> bool:
    date = dates.read(text)
    return date is not None and words.split(date.written) == words.split(text)


def _is_no_part_of(head: str, tail: str) -> bool:
    """After a camera's name such as `CR2` and a date, digits may be the patient and no time."""
    rest = _FIELD.sub(" ", _CAMERAS_COUNTER.sub(" ", words.plain(tail)))
    if not (dates.read(rest) and latest_day(rest, "")):
        return not words.split(rest)
    return _is_a_date(rest) or (head.isdecimal() and not re.search(r"\D\d{4}\W*$", rest))


def _unexplained(text: str) -> str:
    """Returns the words that are neither the visit's date, a field nor a counter.

    A number beside an unknown word is no counter, as it may be the 2 of `visit_2`.
    """
    found, rest = dates.take(text)
    visit = latest_day(text, "")
    said = [date.text for date in found if date.written != visit]
    said += words.split(_FIELD.sub(" ", _CAMERAS_COUNTER.sub(" ", rest)))
    return "" if len(said) == 1 and _COUNTER.fullmatch(said[0]) else " ".join(said)


@functools.cache
def _eye_expressions(spellings: eyes.Spellings) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Returns one for the words that can mean nothing else, and one for all of them."""
    sure = rf"(?<![^\W\d_])(?:{spellings.expression(is_sure=True)})(?![^\W\d_])"
    short = rf"(?:^|(?<=[ _-]))(?:{spellings.expression()})(?![^\W\d_])"
    return re.compile(sure, re.IGNORECASE), re.compile(short, re.IGNORECASE)
