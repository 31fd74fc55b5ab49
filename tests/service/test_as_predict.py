"""Random folders, tables and tags give the same visits in the service as in `predict`."""

import collections
import itertools
import os
import random
import re

import pytest

from drjax.identity import eyes
from drjax.screening import core, intake, visits
from tests.service import stand_ins
from tests.service.inboxes import Inbox

PATTERN = "ward/{patient}/{eye}_*"
NUM_FOLDERS = int(os.environ.get("DRJAX_TEST_FOLDERS", 24))


class Folder:
    """The files of a few encounters, whose ids collide and whose records have faults."""

    def __init__(self, dice):
        self.dice, self.files, self._numbers = dice, {}, itertools.count(1)
        self._rows, self._pictures = collections.defaultdict(list), []
        for _ in range(dice.randint(2, 4)):
            self._add_encounter()
        for home, rows in self._rows.items():
            lines = ["image,patient,eye,date,Notes", *rows]
            self.files[f"{home}list.csv"] = "\n".join(lines).encode()

    def _add_encounter(self):
        dice = self.dice
        patient, day = (
            dice.choice(["7", "8", "P9", "p9"]),
            dice.choice(["", "20240301", "20250301"]),
        )
        home = dice.choice(["a/", "a/", "b/", "b/more/", f"c/{patient}/"])
        source = dice.choice(["name", "table", "tags", "pattern"])
        for eye in [*eyes.BOTH, *dice.sample(eyes.BOTH, dice.choice([0, 0, 0, 1]))]:
            number, picture = next(self._numbers), self._picture(eye)
            content = stand_ins.picture(*picture, kind="JPEG")
            if source == "name":
                suffix = f"_{18 + number}" if dice.random() < 0.1 else f"_{number:03}"
                name = f"{home}{patient}_{eye}_{day}{suffix}.jpg"
            elif source == "pattern":
                name = f"ward/{patient}/{eye}_{day}_x{number}.jpg"
            elif source == "table":
                name, note = f"{home}IMG_{100 + number}.jpg", "blink" if dice.random() < 0.1 else ""
                self._rows[home].append(f"IMG_{100 + number}.jpg,{patient},{eye},{day},{note}")
            else:
                name = f"{home}IMG_{100 + number}.dcm"
                if dice.random() < 0.3:
                    self.files[name.replace(".dcm", ".jpg")] = content
                content = self._as_dicom(patient, eye, day, picture)
            fate = dice.choices(["whole", "cut short", "lost"], [30, 1, 1])[0]
            if fate != "lost":
                self.files[name] = content if fate == "whole" else content[:900]
        if dice.random() < 0.25:
            name = dice.choice(["extra", f"scan of {patient}", f"sub/{patient}_left"])
            suffix = dice.choice([".jpg", ".jpg", ".heic"])
            self.files[home + name + suffix] = stand_ins.picture(
                *self._picture("left"), kind="JPEG"
            )

    def _picture(self, eye):
        """Returns the eye, grade, seed and darkness of a new picture, or rarely of an old one."""
        dice = self.dice
        if self._pictures and dice.random() < 0.04:
            return dice.choice(self._pictures)
        grade, is_dark = 3 if dice.random() < 0.08 else 0, dice.random() < 0.06
        self._pictures.append((eye, grade, next(self._numbers), is_dark))
        return self._pictures[-1]

    def _as_dicom(self, patient, eye, day, picture):
        tags = {"StudyDate": day, "ImageLaterality": eye[0].upper()}
        tags |= self.dice.choices([{}, {"PatientID": ""}, {"PatientName": eye}], [20, 1, 2])[0]
        return stand_ins.as_file(stand_ins.dataset(patient, *picture[:3], is_jpeg=True, **tags))


def by_predict(folder, engine, pattern):
    taken = intake.take(folder, pattern).photographs
    return sorted(
        (visit.scope.removeprefix(f"{folder}/"), visit.patient.upper(), visit.visit, visit.outcome)
        for visit in visits.visits(core.screen(engine, taken))
        if visit.patient or visit.outcome == "refer"
    )


def by_the_service(service):
    """A file that names no day is of the day on which it was written."""
    return sorted(
        (
            row["scope"],
            row["patient"].upper(),
            re.sub("202[6-9].*|20[3-9].*", "", row["visit"]),
            row["outcome"],
        )
        for row in service.reader.get("/api/visits").json()
        if row["patient"] or row["outcome"] == "refer"
    )


@pytest.mark.filterwarnings("ignore:End of file reached")
def test_any_order_of_arrival_gives_the_visits_of_predict(start, tmp_path):
    outcomes = collections.Counter()
    for seed in *range(NUM_FOLDERS), 106:  # In the last, a cut file follows its table and is first.
        dice = random.Random(seed)
        files = list(Folder(dice).files.items())
        pattern = PATTERN if any(name.startswith("ward/") for name, _ in files) else None
        service = start(tmp_path / f"data{seed}", works=False)
        inbox = Inbox(service, tmp_path / f"inbox{seed}", pattern)
        for name, content in dice.sample(files, len(files)):
            inbox.put(name, content)
            if dice.random() < 0.6:
                inbox.look(is_late=dice.random() < 0.5)
        inbox.look(is_late=True)
        expected = by_predict(inbox.folder, service.engine, pattern)
        assert by_the_service(service) == expected, seed
        outcomes.update(outcome for *_, outcome in expected)
        service.stop()
    assert min(outcomes[name] for name in ("clear", "retake", "refer")) >= 5
