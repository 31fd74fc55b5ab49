"""Grades what waits, one photograph at a time on each thread."""

import json
import threading
import time
from concurrent import futures

import numpy as np

from drjax import records
from drjax.screening import core, tables
from drjax.screening.engine import Answer, Crops, Engine, ModelMetadata
from drjax.screening.examination import Examined
from drjax.service import (
    adjustments,
    backlog,
    calibration,
    dust_maps,
    judging,
    log,
    originals,
    photographs,
)
from drjax.service.clinic import Clinic
from drjax.service.photographs import Photograph
from drjax.service.store import Db

_PAUSE_SECONDS = 5  # After a result could not be stored


class Grader:
    def __init__(self, clinic: Clinic, engine: Engine) -> None:
        self._clinic, self.engine = clinic, engine
        self._lock = threading.Lock()
        self._in_hand: set[int] = set()
        self._awaited: dict[int, list[futures.Future[None]]] = {}

    def prepare(self) -> None:
        """Opens and tries the model, and gives what it failed on before another chance.

        A photograph that a reader has seen stays as it is.
        """
        self.engine.prepare()
        sizes = [grader.crop_size for grader in self.engine.metadata.graders]
        self._answer([np.full((size, size, 3), 128, np.uint8) for size in sizes])
        with self._clinic.store.writing() as db:
            query = """SELECT id FROM photographs
                WHERE result LIKE ? AND id NOT IN (SELECT photograph FROM seen)"""
            for (number,) in db.execute(query, [f'{{"status": "{photographs.FAILED}"%']).fetchall():
                backlog.join(db, number, photographs.FAILED)
            # A file for which a visit was waiting may have left the watched folder meanwhile.
            query = """SELECT id FROM visits WHERE waiting AND id NOT IN
                (SELECT visit FROM backlog JOIN photographs ON id = photograph)"""
            judging.recompute(db, self._clinic, {number for (number,) in db.execute(query)})

    def work(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if not self.grade_next():
                    self._clinic.arrivals.acquire(timeout=0.5)
            except Exception as error:
                log.failure("Storing a result", error)
                stop.wait(_PAUSE_SECONDS)

    def grade_next(self) -> bool:
        """Returns False if nothing waits."""
        with self._lock, self._clinic.store.reading() as db:
            if (number := backlog.first(db, but=self._in_hand)) is None:
                return False
            photograph, metadata = photographs.get(db, number), self.engine.metadata
            adjustment = adjustments.in_force(db, metadata, photograph.camera)
            mapped = dust_maps.of_camera(db, photograph.camera)
            self._in_hand.add(number)
        try:
            if adjustment.allows_dust_removal(metadata):
                metadata = metadata.with_dust(mapped.maps)
            examined, answer = self._look_at(photograph, metadata)
            with self._clinic.store.writing() as db:
                if backlog.leave(db, number):
                    self._store(db, photographs.get(db, number), examined, answer, adjustment)
                    calibration.anchor_if_due(db, metadata, photograph.camera, mapped.since)
        finally:
            with self._lock:
                self._in_hand.remove(number)
                for future in self._awaited.pop(number, []):
                    if future.set_running_or_notify_cancel():
                        future.set_result(None)
        return True

    def when_graded(self, number: int) -> futures.Future[None]:
        future: futures.Future[None] = futures.Future()
        with self._lock, self._clinic.store.reading() as db:
            if backlog.has(db, number):
                self._awaited.setdefault(number, []).append(future)
            else:
                future.set_result(None)
        return future

    def _look_at(
        self, photograph: Photograph, metadata: ModelMetadata
    ) -> tuple[Examined, Answer | None]:
        path = originals.path(self._clinic.store, photograph.file)
        try:
            examined, crops = core.examine(path, metadata)
            return examined, self._answer(crops) if crops else None
        except Exception as error:
            log.failure(f"Grading photograph {photograph.id}", error)
            return Examined(photographs.FAILED), None

    def _answer(self, crops: Crops) -> Answer:
        (answer,) = self.engine.answer([crops])
        return answer

    def _store(
        self,
        db: Db,
        photograph: Photograph,
        examined: Examined,
        answer: Answer | None,
        adjustment: adjustments.Adjustment,
    ) -> None:
        metadata, before = self.engine.metadata, photograph.result
        result = adjustment.decide(metadata, examined, answer)
        result = result._replace(
            image=before.image, who=before.who, digest=before.digest, file_hash=before.file_hash
        )
        projection = overlay = None
        if result.answer and result.answer.projection is not None:
            projection = result.answer.projection.astype("<f4").tobytes()
        if result.answer and result.answer.overlay is not None:
            overlay = json.dumps(
                {"kinds": metadata.lesions, "patches": result.answer.overlay.tolist()}
            )
        values = {
            "graded": time.time(),
            "is_ungradable": result.outcome == records.RETAKE and not result.is_gradable,
            "model": metadata.digest,
            "adjustment": adjustment.id,
            "row": json.dumps(tables.row(metadata, result)),
            "unadjusted": photographs.unadjusted_to_json(examined, answer),
            "projection": projection,
            "overlay": overlay,
        }
        columns = ", ".join(f"{name} = ?" for name in values)
        query = f"UPDATE photographs SET {columns} WHERE id = ?"
        db.execute(query, [*values.values(), photograph.id])
        photographs.store_result(db, photograph.id, result)
        judging.after_change(db, self._clinic, [photograph])
