"""The readings in the database, and the photographs on which each rests."""

import json
from collections.abc import Iterable, Sequence

from drjax.screening import groups
from drjax.service import photographs
from drjax.service.photographs import Photograph
from drjax.service.standing import Picture, Reading
from drjax.service.store import Db
from drjax.service.verdicts import Verdict


def of_visit(db: Db, number: int) -> list[Reading]:
    """Returns those of its photographs, the withdrawn ones too, in the order of their signing."""
    query = """SELECT * FROM readings WHERE id IN (SELECT reading FROM photographs
        JOIN seen ON photograph = photographs.id WHERE visit = ?) ORDER BY id"""
    return [
        Reading(
            verdict=Verdict.from_json(row["verdict"]),
            pictures={Picture(*picture) for picture in json.loads(row["pictures"])},
            doubts=set(json.loads(row["doubts"])),
            is_second=bool(row["is_second"]),
            wants_second=bool(row["wants_second"]),
            id=row["id"],
        )
        for row in db.execute(query, [number])
    ]


def add(db: Db, reading: Reading, seen: Iterable[Photograph]) -> None:
    pictures, doubts = json.dumps(sorted(reading.pictures)), json.dumps(sorted(reading.doubts))
    values = [reading.verdict.to_json(), pictures, doubts, reading.is_second, reading.wants_second]
    number = db.execute("INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
    db.executemany("INSERT INTO seen VALUES (?, ?)", [[own.id, number] for own in seen])


def want_second(db: Db, visit: int, is_wanted: bool) -> None:
    """Marks the last reading that bears on the visit."""
    keys = {picture.key for picture in pictures(photographs.of_visits(db, [visit]))}
    bearing = [one for one in of_visit(db, visit) if keys & {key for key, _ in one.pictures}]
    db.execute("UPDATE readings SET wants_second = ? WHERE id = ?", [is_wanted, bearing[-1].id])


def rest_on(db: Db, photograph: Photograph) -> bool:
    return bool(db.execute("SELECT 1 FROM seen WHERE photograph = ?", [photograph.id]).fetchone())


def pictures(own: Sequence[Photograph]) -> list[Picture]:
    """Returns each photograph as a reading knows it. A spare copy is the picture that it copies."""
    screened = groups.adopt_copies([photograph.result for photograph in own])
    return [
        Picture(result.digest or result.file_hash or str(photograph.id), result.who.eye)
        for photograph, result in zip(own, screened, strict=True)
    ]
