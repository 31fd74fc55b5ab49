"""Keeps each camera's dust map up to date, from its latest photographs.

A map belongs to a camera whatever the model, and changes only what is graded after it.
"""

import time
from typing import NamedTuple

from drjax import records
from drjax.calibration import dust_survey
from drjax.screening import dust
from drjax.service import log, originals, photographs, visits
from drjax.service.clinic import Clinic
from drjax.service.store import Db

_NUM_MAPPED, _MAX_GAP = 300, 120  # Photographs in a map, and between two mappings
_NUM_RECENT = 5  # Photographs, of which the middle one shows how dusty the camera is now


class Mapped(NamedTuple):
    maps: dust.Maps = ()
    since: float = 0  # When the camera got its first map
    last_photograph: int = 0
    num_photographs: int = 0  # That were looked at


class Condition(NamedTuple):
    """A camera's dust in frames of one size, as the API and the Cameras page show it."""

    size: dust.FrameSize
    mapped: list[dust.Speck]
    recent: list[dust.Speck]  # Those that its latest photographs show
    num_dark: int  # Of the recent ones. With any, the camera should be cleaned.


def of_camera(db: Db, camera: str) -> Mapped:
    query = "SELECT maps, since, last_photograph, num_photographs FROM dust WHERE camera = ?"
    row = db.execute(query, [camera]).fetchone()
    return Mapped(dust.from_bytes(row[0]), *row[1:]) if row else Mapped()


def refresh(clinic: Clinic) -> None:
    """Maps a camera after 30 photographs, and then at gaps that double, up to a limit."""
    with clinic.store.reading() as db:
        cameras = visits.cameras(db)
    for camera in cameras:
        query = "SELECT id FROM photographs WHERE camera = ? ORDER BY id DESC LIMIT ?"
        with clinic.store.reading() as db:
            before = of_camera(db, camera)
            numbers = [number for (number,) in db.execute(query, [camera, _NUM_MAPPED])]
            gap = min(max(before.num_photographs, dust_survey.MIN_PHOTOGRAPHS), _MAX_GAP)
            if sum(number > before.last_photograph for number in numbers) < gap:
                continue
            latest = photographs.numbered(db, numbers)
        found = dust_survey.maps(
            dust_survey.evidence(originals.for_screening(clinic.store, latest))
        )
        maps = dust.to_bytes(dust.joined(found, before.maps))
        with clinic.store.writing() as db:
            since = before.since or (time.time() if found else 0)
            values = [camera, maps, since, numbers[0], len(numbers)]
            db.execute("REPLACE INTO dust VALUES (?, ?, ?, ?, ?)", values)
            if since != before.since:
                log.record(db, log.SERVICE, f"found dust in the camera {camera}")


def condition(db: Db, camera: str, is_removed: bool) -> Condition | None:
    """Returns that of its newest map. Only a photograph whose dust was removed records any."""
    mapped = of_camera(db, camera)
    if not mapped.maps:
        return None
    newest = mapped.maps[0]
    everywhere = dust.visible(newest, newest.depths.max(0))
    query = """SELECT id FROM photographs
        WHERE camera = ? AND graded > ? AND json_extract(unadjusted, '$.examined.status') = ?
        ORDER BY id DESC LIMIT ?"""
    rows = db.execute(query, [camera, mapped.since, records.OK, _NUM_RECENT * is_removed])
    shown = sorted((photographs.specks(db, number) for (number,) in rows.fetchall()), key=_num_dark)
    recent = shown[len(shown) // 2] if shown else everywhere
    return Condition(newest.size, everywhere, recent, _num_dark(recent))


def _num_dark(specks: list[dust.Speck]) -> int:
    return sum(speck.depth >= dust.DARK_DEPTH for speck in specks)
