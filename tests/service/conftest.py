"""A service in this process, on a free port of loopback, and the people who use it."""

import contextlib
import dataclasses
import itertools
import socket
import threading
import time

import httpx
import pytest
import uvicorn

from drjax.service import accounts, outbox, running
from drjax.service.clinic import Clinic
from drjax.service.grading import Grader
from drjax.service.store import Store
from drjax.service.web import app
from tests.service import archives, stand_ins


class Service:
    """Tests can grade step by step unless it `works`, and send step by step unless it `sends`."""

    def __init__(
        self, parts, folder, engine=None, sample=1.0, archive=None, works=True, sends=True
    ):
        self.folder, self.engine = folder, engine or stand_ins.Engine()
        self._seeds = itertools.count(100 + len(self.files()))
        self.store = parts.enter_context(contextlib.closing(Store(folder)))
        self.clinic = Clinic(self.store, self.engine.metadata, sample, archive)
        running.recover(self.clinic)
        self.grader = Grader(self.clinic, self.engine)
        self.grader.prepare()
        if works:
            clinic = self.clinic if sends else dataclasses.replace(self.clinic, archive=None)
            parts.enter_context(running.background(clinic, self.grader))
        self.app, self._parts, self.stop = app.make(self.clinic, self.grader), parts, parts.close
        self.url = parts.enter_context(_serving(self.app))
        self.admin, self.reader = self.client("administrator"), self.client("reader")
        self.photographer, self.stranger = self.client("photographer"), self.client()

    def client(self, role=None, name=""):
        headers = {}
        if role:
            with self.store.writing() as db:
                headers["Authorization"] = f"Bearer {accounts.make_token(db, 'test', role, name)}"
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False)
        return self._parts.enter_context(client)

    def send(self, content, name="a.png", wait=True, **fields):
        return self.photographer.post(
            "/api/photographs", params={"wait": wait}, files={"file": (name, content)}, data=fields
        )

    def photograph(self, patient, eye, grade=0, seed=None, dark=False, **fields):
        seed = next(self._seeds) if seed is None else seed
        fields = {"patient": patient, "eye": eye, "visit": "2026-03-01", "camera": "one"} | fields
        reply = self.send(stand_ins.picture(eye, grade, seed, dark), **fields)
        assert reply.is_success, reply.text
        return reply.json()

    def visit(self, patient, left=0, right=0, **fields):
        self.photograph(patient, "left", left, **fields)
        return self.get(self.photograph(patient, "right", right, **fields)["visit_id"])

    def get(self, number):
        return self.reader.get(f"/api/visits/{number}").raise_for_status().json()

    def sign(self, visit, left=0, right=0, by=None, **more):
        eyes = {"left": left, "right": right}
        eyes = {side: x if isinstance(x, dict) else {"grade": x} for side, x in eyes.items()}
        reading = {"version": visit["version"], **eyes, **more}
        return (by or self.reader).post(f"/api/visits/{visit['id']}/readings", json=reading)

    def store_dicom(self, *arguments, **tags):
        data = stand_ins.dataset(*arguments, **tags)
        return self.send(stand_ins.as_file(data)).raise_for_status().json()

    def queue(self):
        return [visit["patient"] for visit in self.reader.get("/api/queue").json()]

    def files(self):
        return sorted(self.folder.glob("photographs/*/*"))


@contextlib.contextmanager
def _serving(application):
    """The server closes its socket a fifth of a second after the end, for which no test waits."""
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, lifespan="off"))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = server.force_exit = True


@pytest.fixture
def start(tmp_path):
    """Starts a service. One that is started after another has stopped finds its folder."""
    with contextlib.ExitStack() as everything:

        def make(folder=tmp_path / "data", **options):
            return Service(everything.enter_context(contextlib.ExitStack()), folder, **options)

        yield make


@pytest.fixture
def service(start):
    return start()


@pytest.fixture
def pacs(monkeypatch):
    """An archive, for which no report waits."""
    monkeypatch.setattr(outbox, "QUIET_SECONDS", 0)
    monkeypatch.setattr(outbox, "RETAKE_SECONDS", 0)
    with archives.Archive() as archive:
        yield archive


@pytest.fixture(scope="session")
def eventually():
    def wait(check, seconds=60):
        end = time.monotonic() + seconds
        while not (found := check()):
            assert time.monotonic() < end, "it did not happen in time"
            time.sleep(0.02)
        return found

    return wait
