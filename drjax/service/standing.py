"""The result that stands for a visit, from the grader's verdict and the readings.

`of` is a pure function of what holds now, so taking a mistake back gives the earlier result. A
reading is of pictures, and not of a visit: what a reader saw in one goes wherever it is moved.
"""

import json
from collections.abc import Collection, Sequence, Set
from typing import NamedTuple

from drjax import records
from drjax.identity import eyes
from drjax.service import verdicts
from drjax.service.verdicts import Eye, Verdict

UNSIGNED, SIGNED = "unsigned", "signed"
REOPENED, SECOND_READING, DISPUTED = "reopened", "second reading", "disputed"


class Picture(NamedTuple):
    key: str  # Which its copies share
    eye: str


class Reading(NamedTuple):
    verdict: Verdict
    pictures: Set[Picture]  # Those that the visit had
    doubts: Set[str] = frozenset()  # Those in spite of which she signed
    is_second: bool = False  # It stands beside the reading before it. Any other replaces that.
    wants_second: bool = False
    id: int = 0


class Review(NamedTuple):
    """How far the readers have come with a visit."""

    state: str = UNSIGNED
    verdict: Verdict | None = None  # The gravest of theirs that holds, with no regard to the grader
    readers: Sequence[str] = ()  # Those whose readings hold
    num_readings: int = 0
    first_signed: float | None = None

    def to_json(self) -> str:
        return json.dumps(self._asdict() | {"verdict": self.verdict and self.verdict.to_dict()})

    @classmethod
    def from_json(cls, text: str) -> "Review":
        stored = json.loads(text)
        return cls(
            **stored | {"verdict": stored["verdict"] and Verdict.from_dict(stored["verdict"])}
        )


def of(
    by_grader: Verdict, pictures: Set[Picture], doubts: Set[str], readings: Sequence[Reading]
) -> tuple[Verdict, Review]:
    """Returns the verdict that stands. The `readings` are in the order of their signing.

    Until a visit is signed, no referral is hidden behind a milder verdict, whoever gave it.
    """
    keys = _keys(pictures)
    readings = [reading for reading in readings if _keys(reading.pictures) & keys]
    if not readings:
        return by_grader, Review()
    held = _held(readings, pictures, doubts)
    review = Review(
        state=_state(readings, pictures, doubts),
        verdict=max(held, key=_gravity, default=None),
        readers=_readers(readings),
        num_readings=len(readings),
        first_signed=readings[0].verdict.signed,
    )
    if review.state == SIGNED:
        return readings[-1].verdict, review._replace(verdict=readings[-1].verdict)
    if review.verdict and review.verdict.gravity >= by_grader.gravity:
        return review.verdict, review
    return by_grader, review


def _state(readings: Sequence[Reading], pictures: Set[Picture], doubts: Set[str]) -> str:
    last = readings[-1]
    if last.is_second and len(readings) > 1 and not _agree(last.verdict, readings[-2].verdict):
        return DISPUTED
    if last.wants_second:
        return SECOND_READING
    return SIGNED if _covers(last, pictures, doubts) else REOPENED


def _covers(reading: Reading, pictures: Set[Picture], doubts: Set[str]) -> bool:
    return reading.pictures == pictures and doubts <= reading.doubts


def _agree(a: Verdict, b: Verdict) -> bool:
    """Only the difference between grades 0 and 1 changes nothing for the patient."""

    def findings(eye: Eye) -> tuple[int, bool, str, bool]:
        return max(eye.grade or 0, 1), bool(eye.oedema), eye.lack, eye.other_disease

    return all(findings(a.eyes[side]) == findings(b.eyes[side]) for side in eyes.BOTH)


def _held(readings: Sequence[Reading], pictures: Set[Picture], doubts: Set[str]) -> list[Verdict]:
    """Returns what no later reading has replaced, the latest first.

    A referral holds for as long as one of its pictures is here, and `clear` only for all of them.
    """
    held, open_pictures = [], set(pictures)
    for reading in reversed(readings):
        seen = {picture for picture in open_pictures if picture.key in _keys(reading.pictures)}
        verdict = reading.verdict if reading.pictures <= seen else _of_pictures(reading, seen)
        is_whole = seen == pictures and _covers(reading, pictures, doubts)
        if is_whole or verdict.outcome == records.REFER:
            held.append(verdict)
        if not reading.is_second:
            open_pictures -= seen
    return held


def _of_pictures(reading: Reading, pictures: Collection[Picture]) -> Verdict:
    """Returns what she found in these pictures, under the eyes that they now belong to.

    Her note is left out, as it may be about another picture.
    """
    found = {side: [Eye(lack=verdicts.NO_RESULT)] for side in eyes.BOTH}
    for now in pictures:
        for then in (picture for picture in reading.pictures if picture.key == now.key):
            for side in [then.eye] if then.eye else eyes.BOTH:
                found[now.eye or side].append(reading.verdict.eyes[side])
    worst = {side: max(sorted(own, key=str), key=_severity) for side, own in found.items()}
    return verdicts.of_reader(worst, reading.verdict.reader, reading.verdict.signed or 0, "")


def _severity(eye: Eye) -> tuple[int, int]:
    return verdicts.of_reader({"": eye}, "", 0, "").gravity, -1 if eye.grade is None else eye.grade


def _gravity(verdict: Verdict) -> tuple[int, int]:
    return verdict.gravity, verdict.grade or 0


def _readers(readings: Sequence[Reading]) -> list[str]:
    """Returns the last one's reader, and those of the readings that it stands beside."""
    names = []
    for reading in reversed(readings):
        names.append(reading.verdict.reader)
        if not reading.is_second:
            break
    return names


def _keys(pictures: Collection[Picture]) -> set[str]:
    return {picture.key for picture in pictures}
