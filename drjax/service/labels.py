"""The readers' signed grades as labels of photographs, with their weights.

Readers see every referral and a share of the rest, the urgent ones first. Scored as they are, their
grades would hold all the disease that the grader found, and little of what it missed.
"""

import collections
import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from drjax import records
from drjax.data import manifest
from drjax.data.labels import grades, tables
from drjax.screening import tables as screening_tables
from drjax.service import originals, photographs, verdicts, visits
from drjax.service.photographs import Photograph
from drjax.service.store import Db, Store
from drjax.service.visits import Visit

_FOLDER, _GRADES = "signed", "grades.csv"
_LABEL_COLUMNS = ["image", "grade", "patient", "eye", "visit", "camera", "sample_weight", "oedema"]
_NAMES = {
    records.URGENT: "urgent referrals",
    records.ROUTINE: "routine referrals",
    records.CLEAR: "cleared visits",
}


class Label(NamedTuple):
    photograph: Photograph
    visit: Visit
    grade: int  # Its eye's, or `grades.UNGRADABLE`
    oedema: bool | None  # None if the eye is too poor to rule it out
    weight: float

    @property
    def patient(self) -> str:
        """Unlike the id alone, it is one person's."""
        return "/".join(filter(None, [self.visit.scope, self.visit.patient]))

    @property
    def image(self) -> str:
        return f"images/{self.photograph.file}"


class Weights(NamedTuple):
    by_visit: dict[int, float]  # Of the signed ones
    blind_spot: str  # Why they cannot stand for all, if they cannot


def of_camera(db: Db, camera: str | None) -> tuple[list[Label], str]:
    """Returns the labels of one camera or all, and why their weights do not hold, if so.

    A photograph that was ungradable, or whose records conflict, has no label.
    """
    camera = camera and visits.camera_named(db, camera)
    own = visits.where(db, "1") if camera is None else visits.where(db, "camera = ?", [camera])
    weights = weights_of(own)
    signed = {
        visit.id: visit
        for visit in own
        if visit.id in weights.by_visit and not visit.by_grader.conflicts
    }
    found = []
    for photograph in photographs.of_visits(db, signed):
        visit = signed[photograph.visit]
        eye = visit.standing.eyes.get(photograph.result.who.eye)
        is_own = camera in (None, photograph.camera)
        if eye and is_own and photograph.result.status == records.OK:
            grade = grades.UNGRADABLE if eye.grade is None else eye.grade
            found.append(Label(photograph, visit, grade, eye.oedema, weights.by_visit[visit.id]))
    return found, weights.blind_spot


def archive(store: Store, labels: list[Label], blind_spot: str) -> Iterator[bytes]:
    """Yields a zip file, piece by piece: a domain's folder, and the grader's own table."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as file:
        file.writestr(f"{_FOLDER}/{manifest.LABELS}", _as_csv(_labels(labels, blind_spot)))
        file.writestr(_GRADES, _as_csv(_grades(labels)))
        for label in labels:
            file.write(originals.path(store, label.photograph.file), f"{_FOLDER}/{label.image}")
            yield pipe.drain()
    yield pipe.drain()


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(content))
        return len(content)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def weights_of(visits: Iterable[Visit]) -> Weights:
    """Within each of the grader's outcomes, the signed visits stand for the unsigned ones too.

    A visit that a reader chose, or that lacks a gradable picture, stands only for itself.
    """
    weights, kinds = {}, collections.defaultdict(list)
    for visit in visits:
        kind = visit.by_grader.urgency or visit.by_grader.outcome
        is_queued = kind in _NAMES and (kind != records.CLEAR or visit.is_drawn)
        if visit.is_signed and not is_queued:
            weights[visit.id] = 1.0
        elif kind in _NAMES:
            kinds[kind].append(visit)
    unseen = []
    for kind, own in kinds.items():
        signed = [visit for visit in own if visit.is_signed]
        odds = {visit.id: 1 / visit.chance if kind == records.CLEAR else 1 for visit in signed}
        if total := sum(odds.values()):
            weights |= {number: share * len(own) / total for number, share in odds.items()}
        else:
            unseen.append(_NAMES[kind])
    which = " or ".join(unseen)
    return Weights(weights, f"none of the {which} in the queue is signed" if unseen else "")


def _labels(labels: list[Label], blind_spot: str) -> pd.DataFrame:
    """In place of weights that do not hold stands the reason, with which `evaluate` then stops."""
    rows = [
        {
            "image": label.image,
            "grade": verdicts.UNGRADABLE if label.grade == grades.UNGRADABLE else label.grade,
            "patient": label.patient,
            "eye": label.photograph.result.who.eye,
            "visit": label.visit.visit,
            "camera": label.photograph.camera,
            "sample_weight": f"not known, as {blind_spot}"
            if blind_spot
            else round(label.weight, 6),
            "oedema": None if label.oedema is None else int(label.oedema),
        }
        for label in labels
    ]
    return pd.DataFrame(rows, columns=_LABEL_COLUMNS, dtype=object)


def _grades(labels: list[Label]) -> pd.DataFrame:
    rows = [
        label.photograph.row
        | {
            "image": f"{_FOLDER}/{label.image}",
            "patient": label.patient,
            "visit": label.visit.visit,
        }
        | {"eye": label.photograph.result.who.eye}
        for label in labels
    ]
    present = {name for row in rows for name in row}
    columns = [name for name in screening_tables.GRADE_COLUMNS if name in present]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _as_csv(table: pd.DataFrame) -> str:
    return tables.to_text(table.where(table.notna(), "").map(str))
