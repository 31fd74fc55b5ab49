"""Keeps the grader's verdicts up to date as photographs come and go.

The screening core judges visits together, since a copy or a stray elsewhere can forbid `clear`.
Here it is given only the visits that have a tie to those in question, however many are stored.
"""

from collections.abc import Collection, Iterable

from drjax.data import sittings
from drjax.runtime import files
from drjax.screening import strays
from drjax.screening import visits as screening
from drjax.screening.results import Result
from drjax.service import log, photographs, verdicts, visits
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db

# So many photographs of one content or one folder show that it is not just one patient's.
_ENOUGH_ALIKE = 10


def tie(db: Db, number: int, result: Result) -> None:
    count = "SELECT count(*) FROM ties WHERE key = ?"
    common = [x for x in _of_file(result) if db.execute(count, [x]).fetchone()[0] >= _ENOUGH_ALIKE]
    rows = [(key, is_guess, number) for key, is_guess in _keys(result) if key not in common]
    db.executemany("INSERT INTO ties VALUES (?, ?, ?)", rows)


def tied_to(db: Db, these: Iterable[Photograph]) -> set[int]:
    """The numbers of the visits that bear on these photographs, or on which they bear."""
    query = """SELECT visit FROM ties JOIN photographs ON id = photograph
        WHERE key = ? AND is_guess <= ?"""
    keys = {key for photograph in these for key in _keys(photograph.result)}
    return {x for key, is_guess in keys for (x,) in db.execute(query, [key, not is_guess])}


def with_copies(db: Db, these: Collection[Photograph]) -> list[int]:
    """The numbers of the other visits that hold one of these very pictures."""
    digests, others = (
        {x.result.digest for x in these},
        tied_to(db, these) - {x.visit for x in these},
    )
    return sorted(
        {x.visit for x in photographs.of_visits(db, others) if x.result.digest in digests}
    )


def after_change(db: Db, clinic: Clinic, changed: Photograph) -> None:
    """For a photograph that has arrived, been graded or been withdrawn."""
    settle(db, clinic, tied_to(db, [changed]) | {changed.visit}, changed.visit)


def settle(db: Db, clinic: Clinic, numbers: Collection[int], changed: int | None = None) -> None:
    """`changed` is the visit whose own photographs are not as they were."""
    own = photographs.of_visits(db, numbers)
    around = tied_to(db, [x for x in own if x.result.who.patient]) - set(numbers)
    seen = sorted(own + photographs.of_visits(db, around), key=lambda x: x.id)
    for judged in screening.visits([x.result for x in seen]):
        members = [seen[place] for place in judged.members]
        if members[0].visit in numbers:
            _store(db, clinic, judged, members, is_changed=members[0].visit == changed)


def _store(
    db: Db, clinic: Clinic, judged: screening.Visit, members: list[Photograph], is_changed: bool
) -> None:
    visit = visits.get(db, members[0].visit)
    models = sorted({x.row["model"] for x in members if x.row})
    verdict = verdicts.of_grader(judged, [x.result for x in members], models)
    waiting = sum(x.result.status == photographs.WAITING for x in members)
    if waiting:  # There is nothing to take again yet.
        verdict = verdict._replace(retake="")
    if not is_changed and verdict.to_json() == visit.by_grader.to_json():
        return
    state = visit.state
    if visit.is_signed and (is_changed or set(verdict.conflicts) - set(visit.by_grader.conflicts)):
        state = visits.REOPENED
        log.record(db, log.SERVICE, "reopened the visit", visit.id)
    visits.change(db, clinic, visit._replace(state=state, waiting=waiting, by_grader=verdict))


def _keys(result: Result) -> list[tuple[str, bool]]:
    """Each with whether it is a guess."""
    known, guessed = strays.ties(result)
    sure = [*map(_key, known), *_of_file(result)]
    return [(key, False) for key in sure] + [(_key(x), True) for x in guessed]


def _of_file(result: Result) -> list[str]:
    folder = sittings.home(result.image)
    return [_key(result.digest)] + ([_key(("folder", folder))] if folder != "." else [])


def _key(value: object) -> str:
    return files.digest_of(value)[:24]
