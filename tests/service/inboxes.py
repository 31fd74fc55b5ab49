"""A watched folder that a test fills, and looks at step by step."""

import itertools
import os
import time
from unittest import mock

import pandas as pd

from drjax.identity import eyes, patterns
from drjax.service import watcher
from tests.service import stand_ins


class Inbox:
    def __init__(self, service, folder, *options):
        self.service, self.folder, self._seeds = service, folder, itertools.count(200)
        folder.mkdir(exist_ok=True)
        self.watcher = watcher.Watcher(service.clinic, folder, patterns.options(*options))

    def put(self, name, content, when="2026-03-01 12:00"):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        written = time.mktime(pd.Timestamp(when).timetuple())
        os.utime(path, (written, written))

    def pair(self, prefix):
        seed = next(self._seeds)
        for eye in eyes.BOTH:
            self.put(f"{prefix}{eye}.png", stand_ins.picture(eye, seed=seed))

    def look(self, is_late=False):
        """If it `is_late`, the watcher has waited long enough for files that are cut short."""
        patience = 0 if is_late else 600
        waits = {"STILL_SECONDS": 0, "PATIENCE_SECONDS": patience, "_TAKING_SECONDS": 600}
        with mock.patch.multiple(watcher, **waits):
            self.watcher.look()
        while self.service.grader.grade_next():
            pass

    def visits(self, is_late=False):
        self.look(is_late)
        found = self.service.reader.get("/api/visits").json()
        return sorted((row["patient"], row["visit"], row["outcome"]) for row in found)

    def outcomes(self, is_late=False):
        return {patient: outcome for patient, _, outcome in self.visits(is_late)}

    def visit_of(self, patient):
        (row,) = self.service.reader.get("/api/visits", params={"patient": patient}).json()
        return self.service.get(row["id"])
