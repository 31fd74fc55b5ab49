"""A folder of files whose results are given, so that neither pixels nor a model are needed."""

import numpy as np

from drjax.screening import groups, intake, results, tables, visits
from drjax.screening.engine import Answer, ModelMetadata
from drjax.screening.examination import Examined
from tests.screening.test_examination import as_dicom

METADATA = ModelMetadata("", 0, scores=["oedema"])
KINDS = {  # How it was examined, and its grade
    "well": (Examined("ok", "", "macula"), 0),
    "disc": (Examined("ok", "", "disc"), 0),
    "disc on the left": (Examined("ok", "", "macula", disc_side=-1), 0),
    "disc on the right": (Examined("ok", "", "macula", disc_side=1), 0),
    "ill at the disc": (Examined("ok", "", "disc"), 3),
    "discoloured": (Examined("wrong colours", "wrong colours"), None),
    "ill": (Examined("ok", "", "macula"), 3),
    "oedema": (Examined("ok", "", "macula"), 1),
    "poor": (Examined("ok", "hazy", "macula"), 0),
    "poor and ill": (Examined("ok", "hazy", "macula"), 2),
    "dark": (Examined("too dark", "too dark"), None),
    "damaged": (Examined("damaged file"), None),
}


def result_of(image, kind, who, digest=None):
    examined, grade = KINDS.get(kind, (Examined(kind), None))
    answer = None if grade is None else Answer(np.eye(5)[grade], {"oedema": kind == "oedema"})
    result = results.decide(METADATA, examined, answer)
    return result._replace(image=image, who=who, digest=digest or image, file_hash=image)


class Clinic:
    def __init__(self, folder):
        self.folder, self.kinds = folder, {}

    def add(self, files):
        """Takes each file's kind; for a DICOM file, with its tags."""
        for name, kind in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            if name.endswith(".dcm"):
                kind, tags = kind
                as_dicom(path, np.zeros((4, 4, 3), np.uint8), **tags)
            self.kinds[path] = kind

    def screen(self, pattern=None, eyes=None, ignored=None, digests=None):
        taken = intake.take([self.folder], pattern, eyes, ignored)
        screened = [
            result_of(image, status or self.kinds[path], who, (digests or {}).get(path.name))
            for image, path, who, status in taken.photographs
        ]
        screened = groups.adopt_copies(screened)
        by_visit = visits.visits(screened)
        self.notes = " ".join(taken.notes + visits.warnings(screened, by_visit))
        return screened, by_visit

    def __call__(self, files, *arguments, **options):
        """Gives the visits in brief, and the notes."""
        self.add(files)
        screened, by_visit = self.screen(*arguments, **options)
        self.table = tables.of_visits(by_visit)
        self.grades = tables.of_results(METADATA, screened, by_visit)
        brief = (
            " ".join(filter(None, [visit.patient, visit.visit, visit.outcome]))
            for visit in by_visit
        )
        return sorted(brief), self.notes
