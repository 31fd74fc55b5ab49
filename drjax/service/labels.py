"""The readers' grades as labels of photographs, for the audit, for calibration and for export."""

import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from drjax import records
from drjax.data import manifest
from drjax.data.labels import grades, tables
from drjax.evaluation import referral
from drjax.screening import tables as screening_tables
from drjax.service import originals, photographs, sampling, verdicts, visits
from drjax.service.photographs import Photograph
from drjax.service.store import Db, Store
from drjax.service.verdicts import Eye
from drjax.service.visits import Visit

_FOLDER, _GRADES = "signed", "grades.csv"


class Label(NamedTuple):
    photograph: Photograph
    visit: Visit
    eye: Eye  # As the reader found it
    weight: float

    @property
    def grade(self) -> int:
        """A picture that the grader could not use says nothing of its eye's grade."""
        if self.eye.grade is None or self.photograph.result.status != records.OK:
            return grades.UNGRADABLE
        return self.eye.grade

    @property
    def patient(self) -> str:
        """Unlike the id alone, it is one person's."""
        return "/".join(filter(None, [self.visit.scope, self.visit.patient]))

    @property
    def image(self) -> str:
        return f"images/{self.photograph.file}"


class Labels(NamedTuple):
    all: list[Label]
    blind_spots: Mapping[str, str]  # As in `sampling.Weights`

    @property
    def weighted(self) -> list[Label]:
        """Returns those of the cameras whose weights are known."""
        return [label for label in self.all if label.visit.camera not in self.blind_spots]


def of_camera(db: Db, camera: str | None) -> Labels:
    """Returns the labels of one camera, or of all."""
    if camera is None:
        return of_visits(db, visits.where(db, "1"))
    return of_visits(db, visits.where(db, "camera = ?", [visits.camera_named(db, camera)]))


def of_visits(db: Db, these: Sequence[Visit]) -> Labels:
    """A visit whose records conflict has no label, and nor has a picture that was taken again."""
    sure = [
        one for one in these if one.patient and not (one.is_withdrawn or one.by_grader.conflicts)
    ]
    weights = sampling.weights_of([visit for visit in sure if not visit.waiting])
    read = {visit.id: visit for visit in sure if visit.id in weights.by_visit}
    own = [photograph for photograph in photographs.of_visits(db, read) if photograph.has_picture]
    graded = {(one.visit, one.result.who.eye) for one in own if one.result.status == records.OK}
    found = []
    for photograph in own:
        visit, side = read[photograph.visit], photograph.result.who.eye
        assert visit.review.verdict
        eye = visit.review.verdict.eyes.get(side)
        is_superseded = photograph.result.status != records.OK and (visit.id, side) in graded
        if eye and eye.lack in ("", verdicts.UNGRADABLE) and not is_superseded:
            found.append(Label(photograph, visit, eye, round(weights.by_visit[visit.id], 6)))
    return Labels(found, weights.blind_spots)


def as_scored(labels: Sequence[Label]) -> pd.DataFrame:
    """Returns the rows that `drjax evaluate` reads from the export."""
    rows = []
    for label in labels:
        result, refers = label.photograph.result, label.visit.by_grader.refers
        rows.append(
            {
                "image": label.image,
                "patient": label.patient,
                "eye": result.who.eye,
                "visit": label.visit.visit,
                "outcome": result.outcome,
                "grade": grades.BLANK if result.grade is None else result.grade,
                referral.OF_THE_VISIT: "" if refers is None else str(refers),
                "truth": label.grade,
                "referable": label.eye.is_referable,
                "weight": label.weight,
            }
        )
    return pd.DataFrame(rows)


def archive(store: Store, labels: Labels) -> Iterator[bytes]:
    """Yields a zip file, piece by piece: a domain's folder, and the grader's own table.

    That table leaves out the cameras whose weights are not known, as the audit's totals do.
    """
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as file:
        file.writestr(f"{_FOLDER}/{manifest.LABELS}", _as_csv(_labels(labels)))
        file.writestr(_GRADES, _as_csv(_grades(labels.weighted or labels.all)))
        for label in labels.all:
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


def _labels(labels: Labels) -> pd.DataFrame:
    """In place of a weight that is not known stands the reason, with which `evaluate` stops."""
    reasons = {camera: f"not known, as {why}" for camera, why in labels.blind_spots.items()}
    rows = [
        {
            "image": label.image,
            "grade": verdicts.UNGRADABLE if label.grade == grades.UNGRADABLE else label.grade,
            "patient": label.patient,
            "eye": label.photograph.result.who.eye,
            "visit": label.visit.visit,
            "camera": label.visit.camera,
            "sample_weight": reasons.get(label.visit.camera, label.weight),
            "oedema": None if label.eye.oedema is None else int(label.eye.oedema),
            "referable": int(label.eye.is_referable),
        }
        for label in labels.all
    ]
    return pd.DataFrame(rows, dtype=object)


def _grades(labels: Sequence[Label]) -> pd.DataFrame:
    rows = [
        {
            **label.photograph.row,
            "image": f"{_FOLDER}/{label.image}",
            "scope": label.visit.scope,
            "patient": label.visit.patient,
            "visit": label.visit.visit,
            "eye": label.photograph.result.who.eye,
            "patient_refer": label.visit.by_grader.refers,
        }
        for label in labels
    ]
    present = {name for row in rows for name in row}
    columns = [name for name in screening_tables.GRADE_COLUMNS if name in present]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _as_csv(table: pd.DataFrame) -> str:
    return tables.to_text(table.where(table.notna(), "").map(str))
