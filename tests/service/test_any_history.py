"""Whatever people do, in whatever order: no wrong `clear`, and an archive that ends up true."""

import contextlib
import copy
import dataclasses
import io
import itertools

import hypothesis
import pydicom
import pytest
from hypothesis import stateful
from hypothesis import strategies as st

from tests.service import archives, stand_ins

PATIENTS, DAYS = st.sampled_from(["P1", "P2", "P3"]), st.sampled_from(["2026-03-01", "2027-03-01"])
EYES = "left", "right"
RESULT = "outcome", "urgency", "eyes", "state", "reader", "note", "is_queued"


@dataclasses.dataclass(frozen=True)
class Picture:
    eye: str
    grade: int
    seed: int
    is_dark: bool


@dataclasses.dataclass
class Filed:
    """The test's own record of a photograph."""

    picture: Picture
    patient: str
    day: str
    eye: str
    is_withdrawn: bool = False


class Clinic(stateful.RuleBasedStateMachine):
    def __init__(self, start, tmp_path_factory):
        super().__init__()
        self.start, self.root = start, tmp_path_factory.mktemp("history")
        self.parts, self.numbers = contextlib.ExitStack(), itertools.count()
        self.pacs = self.parts.enter_context(archives.Archive())
        self.filed, self.cleared, self.backup = {}, set(), None
        self.open(self.root / "data")

    def open(self, folder, has_archive=True):
        archive = self.pacs.peer if has_archive else None
        self.service = self.start(folder, archive=archive, works=False)
        self.admin = self.service.admin

    def visits(self):
        listed = (self.admin.get(f"/api/visits?withdrawn={x}").json() for x in (False, True))
        return {(row["patient"], row["visit"]): row for row in itertools.chain(*listed)}

    def results(self):
        return {
            key: [row[name] for name in RESULT]
            for key, row in self.visits().items()
            if not row["is_withdrawn"]
        }

    def live(self, key=None):
        return {
            number: one
            for number, one in self.filed.items()
            if not one.is_withdrawn and key in (None, (one.patient, one.day))
        }

    def shown(self, key):
        return frozenset((one.picture, one.eye) for one in self.live(key).values())

    def send(self, picture, patient, day, is_dicom=False):
        if is_dicom and not picture.is_dark:
            date = day.replace("-", "")
            data = stand_ins.dataset(
                patient, picture.eye, picture.grade, picture.seed, StudyDate=date
            )
            reply = self.service.send(stand_ins.as_file(data), wait=False)
        else:
            content = stand_ins.picture(*dataclasses.astuple(picture))
            reply = self.service.send(
                content, wait=False, patient=patient, visit=day, eye=picture.eye
            )
        number = reply.raise_for_status().json()["id"]
        self.filed.setdefault(number, Filed(picture, patient, day, picture.eye))
        self.filed[number].is_withdrawn = False
        return number

    def move(self, number, **stated):
        """Copies of one picture in a visit move together."""
        moved = self.filed[number]
        names = {"visit" if name == "day" else name: value for name, value in stated.items()}
        self.admin.patch(f"/api/photographs/{number}", json=names).raise_for_status()
        for one in [one for one in self.live().values() if self.is_copy(one, moved)]:
            vars(one).update(stated)

    def is_copy(self, a, b):
        return dataclasses.astuple(a)[:4] == dataclasses.astuple(b)[:4]

    def set_withdrawn(self, number, is_withdrawn):
        method, ending = ("DELETE", "") if is_withdrawn else ("POST", "/restore")
        self.admin.request(method, f"/api/photographs/{number}{ending}").raise_for_status()
        self.filed[number].is_withdrawn = is_withdrawn

    @stateful.initialize()
    def begin(self):
        self.a_visit_arrives("P1", "2026-03-01", 0, False)

    @stateful.rule(
        patient=PATIENTS, day=DAYS, grade=st.sampled_from([0, 0, 3]), dicom=st.booleans()
    )
    def a_visit_arrives(self, patient, day, grade, dicom):
        for eye, own in zip(EYES, (grade, 0), strict=True):
            self.send(Picture(eye, own, next(self.numbers), False), patient, day, dicom)
        self.the_grader_works()

    @stateful.rule(
        patient=PATIENTS,
        day=DAYS,
        eye=st.sampled_from(EYES),
        grade=st.integers(0, 4),
        is_dark=st.booleans(),
    )
    def a_photograph_arrives(self, patient, day, eye, grade, is_dark):
        self.send(Picture(eye, 0 if is_dark else grade, next(self.numbers), is_dark), patient, day)

    @stateful.precondition(lambda self: self.filed)
    @stateful.rule(data=st.data(), patient=PATIENTS, day=DAYS)
    def a_picture_comes_again(self, data, patient, day):
        self.send(self.filed[data.draw(st.sampled_from(sorted(self.filed)))].picture, patient, day)

    @stateful.rule()
    def the_grader_works(self):
        while self.service.grader.grade_next():
            pass

    @stateful.precondition(lambda self: self.live())
    @stateful.rule(data=st.data(), is_taken_back=st.booleans())
    def a_photograph_is_moved(self, data, is_taken_back):
        number = data.draw(st.sampled_from(sorted(self.live())))
        choices = {"patient": PATIENTS, "day": DAYS, "eye": st.sampled_from(EYES)}
        name = data.draw(st.sampled_from(sorted(choices)))
        was, value, before = (
            getattr(self.filed[number], name),
            data.draw(choices[name]),
            self.results(),
        )
        there = dataclasses.replace(self.filed[number], **{name: value})
        meets_a_copy = any(self.is_copy(one, there) for one in self.live().values())
        self.move(number, **{name: value})
        if is_taken_back and not meets_a_copy:
            self.no_clear_is_wrong()
            self.move(number, **{name: was})
            assert self.results() == before

    @stateful.precondition(lambda self: self.filed)
    @stateful.rule(data=st.data(), is_taken_back=st.booleans())
    def a_photograph_is_withdrawn_or_restored(self, data, is_taken_back):
        number, before = data.draw(st.sampled_from(sorted(self.filed))), self.results()
        self.set_withdrawn(number, not self.filed[number].is_withdrawn)
        if is_taken_back:
            self.no_clear_is_wrong()
            self.set_withdrawn(number, not self.filed[number].is_withdrawn)
            assert self.results() == before

    @stateful.rule(patient=PATIENTS, day=DAYS, grade=st.sampled_from([0, 4]))
    def a_wrong_picture_comes_and_is_withdrawn(self, patient, day, grade):
        self.the_grader_works()
        before = self.results()
        number = self.send(Picture("left", grade, next(self.numbers), False), patient, day)
        self.the_grader_works()
        self.no_clear_is_wrong()
        self.set_withdrawn(number, True)
        assert self.results() == before

    @stateful.precondition(lambda self: self.live())
    @stateful.rule(data=st.data(), sees_more=st.booleans(), wants_second=st.sampled_from([0, 0, 1]))
    def a_reader_signs_or_amends(self, data, sees_more, wants_second):
        """She misses nothing, but may see disease where there is none."""
        key = data.draw(st.sampled_from(sorted({(x.patient, x.day) for x in self.live().values()})))
        seen = [one for one in self.live(key).values() if not one.picture.is_dark]
        left, right = (
            max((one.picture.grade for one in seen if one.eye == eye), default="ungradable")
            for eye in EYES
        )
        right = 2 if sees_more and right == 0 else right
        reader = data.draw(st.sampled_from([self.admin, self.service.reader]))
        reply = self.service.sign(
            self.visits()[key], left, right, reader, second_reading=wants_second
        )
        assert reply.status_code in (200, 409), reply.text
        if reply.is_success:
            self.cleared.add(self.shown(key))

    @stateful.rule(patient=PATIENTS)
    def a_patient_is_erased(self, patient):
        before = self.results()
        hers = {one.picture for one in self.live().values() if one.patient == patient}
        assert self.admin.delete(f"/api/patients/{patient}").status_code in (200, 404)
        self.filed = {
            number: one
            for number, one in self.filed.items()
            if one.patient != patient and not (one.is_withdrawn and one.picture in hers)
        }
        for key, (outcome, *_) in self.results().items():
            assert outcome == before[key][0]

    @stateful.rule(has_archive=st.booleans())
    def the_service_restarts(self, has_archive):
        self.service.stop()
        self.open(self.service.folder, has_archive)

    @stateful.rule()
    def a_backup_is_made(self):
        folder = archives.back_up(self.service.folder, self.root / f"backup {next(self.numbers)}")
        self.backup = folder, copy.deepcopy(self.filed), self.results()

    @stateful.precondition(lambda self: self.backup)
    @stateful.rule()
    def the_backup_is_restored(self):
        (folder, self.filed, before), self.backup = self.backup, None
        self.service.stop()
        self.open(folder)
        assert self.results() == before

    @stateful.precondition(lambda self: self.service.clinic.archive)
    @stateful.rule(state=st.sampled_from(["up", "up", "slow", "down"]))
    def reports_are_sent(self, state):
        self.pacs.shut(state == "down")
        self.pacs.is_slow = state == "slow"
        archives.send(self.service)

    @stateful.invariant()
    def no_clear_is_wrong(self):
        visits = self.visits()
        assert {key for key, row in visits.items() if not row["is_withdrawn"]} == {
            (one.patient, one.day) for one in self.live().values()
        }
        for key, row in visits.items():
            own = list(self.live(key).values())
            if row["outcome"] != "clear":
                continue
            assert all(one.picture.grade < 2 for one in own), "a picture is sick"
            assert {one.eye for one in own if not one.picture.is_dark} == set(EYES), (
                "an eye is unseen"
            )
            assert self.shown(key) in self.cleared if row["reader"] else not row["waiting"]
            others = {one.picture for one in self.live().values() if one.patient != key[0]}
            assert not others & {one.picture for one in own}, "a picture is another patient's too"

    def teardown(self):
        with self.parts:
            self.the_service_restarts(has_archive=True)
            self.the_grader_works()
            self.reports_are_sent("up")
            try:
                self.check_the_archive()
            finally:
                self.service.stop()

    def check_the_archive(self):
        assert self.admin.get("/api/status").json()["unsent"] == 0
        by_uid, latest = {}, {}
        for report in self.pacs.reports:
            assert by_uid.setdefault(report.SOPInstanceUID, report) == report
            latest[tracking_uid(report)] = report
        for row in self.visits().values():
            content = self.admin.get(f"/api/visits/{row['id']}/dicom").raise_for_status().content
            standing = pydicom.dcmread(io.BytesIO(content))
            if last := latest.get(tracking_uid(standing)):
                assert last.PatientID == row["patient"]
                assert archives.outcome(last).split("-")[0] == row["outcome"]
                assert (last.VerificationFlag == "VERIFIED") == (row["state"] == "signed")
                assert last.ContentSequence == standing.ContentSequence
            else:
                assert row["is_withdrawn"]


def tracking_uid(report):
    """Returns the UID of its first eye, which all reports of one visit share."""
    groups = next(
        item for item in report.ContentSequence if "ContentSequence" in item and "UID" in str(item)
    )
    return archives.values(groups, "UID")[0]


@pytest.mark.parametrize("num_histories", [4, pytest.param(40, marks=pytest.mark.slow)])
def test_any_history(start, pacs, tmp_path_factory, num_histories):
    settings = hypothesis.settings(
        max_examples=num_histories,
        stateful_step_count=30,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],  # Shrinking would take many minutes.
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    machine = hypothesis.seed(num_histories)(lambda: Clinic(start, tmp_path_factory))
    stateful.run_state_machine_as_test(machine, settings=settings)
