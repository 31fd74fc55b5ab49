"""`drjax serve` and `drjax token` as they are typed."""

import contextlib
import re
import shutil
import signal
import socket
import sqlite3
import ssl
import subprocess

import httpx
import pynetdicom
import pytest

from benchmarks.service import served
from drjax import main
from drjax.service import store
from tests.service import stand_ins

MODEL = "--model", f"{stand_ins.__file__}:grade", "--image-size", stand_ins.SIDE
DICOM = "--dicom-port", 0, "--dicom-host", "0.0.0.0"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host", "0.0.0.0"], "needs TLS"),
        (["--certificate", "a.pem"], "both --certificate and --key"),
        (["--certificate", "a.pem", "--key", "b.pem"], "cannot use a.pem"),
        (["--port", 70000], "use 1 to 65535"),
        (["--sample", 10], "such as 0.1"),
        (["--dicom-port", 0], "go together"),
        (["--dicom-port", 0, "--dicom-from", "SEVENTEEN_LETTERS"], "1 to 16 characters"),
        ([*DICOM, "--dicom-from", "CAMERA"], "add each camera's address"),
        ([*DICOM, "--dicom-from", "CAMERA@127.0.0.1"], "--dicom-without-tls"),
        (["--send-to", "127.0.0.1:104"], "TITLE@HOST:PORT"),
        (["--send-to", "PACS@192.0.2.7:104"], "--send-without-tls"),
        (["--send-to", "PACS@127.0.0.1:104", "--send-ca", "a.pem"], "cannot use --send-ca"),
        (["--send-without-tls"], "need --send-to"),
        (["--names", "{patient}"], "need --watch"),
        (["--watch", "absent"], "no folder absent"),
        (["--watch", "."], "lie in one another"),
        (["--model", "absent"], "absent"),
    ],
)
def test_a_wrong_flag_is_told_before_anything_is_made(refusal, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    assert words in refusal("serve", "--data", "data", *flags)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_is_not_the_services_is_left_alone(refusal, tmp_path):
    def token():
        return refusal("token", "--data", tmp_path, "--role", "reader")

    (tmp_path / "thesis.txt").touch()
    tmp_path.chmod(0o755)
    assert "holds other files" in token() and tmp_path.stat().st_mode & 0o777 == 0o755
    with contextlib.closing(sqlite3.connect(tmp_path / store.DATABASE)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "has format version 99" in token()
    (tmp_path / store.DATABASE).write_bytes(b"damaged" * 999)
    assert "restore it from a backup" in token()


def test_a_port_in_use_is_named(refusal, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        flags = "--port", other.getsockname()[1]
        assert "choose another --port" in refusal("serve", "--data", tmp_path, *MODEL, *flags)


def test_a_token_is_all_that_is_printed_and_holds_at_once(service, capsys):
    assert main.main(["token", "--data", str(service.folder), "--role", "reader"]) == 0
    (token,) = capsys.readouterr().out.splitlines()
    reply = service.stranger.get("/api/visits", headers={"Authorization": f"Bearer {token}"})
    assert reply.json() == []


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 program")
def test_a_backup_taken_while_it_runs_restores(start, tmp_path, repository):
    service = start()
    service.sign(service.visit("P1", 2), 3).raise_for_status()
    manual = (repository / "docs/service.md").read_text()
    commands = re.search(r"(?s)## Backing up.*?```\n(.*?)```", manual)[1]
    commands = commands.replace("clinic", "data")
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True)
    restored = start(tmp_path / "backup")
    assert restored.get(1)["version"] > service.get(1)["version"]
    assert restored.get(1) | {"version": 0} == service.get(1) | {"version": 0}
    assert restored.reader.get("/api/photographs/2/picture").status_code == 200


@pytest.mark.slow
def test_it_survives_a_kill_stands_alone_and_ends_quietly(tmp_path, refusal, eventually):
    (inbox := tmp_path / "inbox").mkdir()
    with served.Server(tmp_path / "data", [*MODEL, "--watch", inbox]) as server:
        client, form = server.client(), {"patient": "Roe77", "visit": "2026-03-01", "eye": "left"}
        file = {"file": stand_ins.picture("left", 3)}
        assert client.post("/api/photographs?wait=false", data=form, files=file).is_success
        server.stop(signal.SIGKILL)
        (inbox / "Roe77_right_20260301.png").write_bytes(stand_ins.picture("right", 1))
        server.start()

        def grades():
            (visit,) = client.get("/api/visits?patient=Roe77").json()
            return visit["left_grade"], visit["right_grade"]

        eventually(lambda: grades() == (3, 1))
        assert "another drjax serve" in refusal("serve", "--data", server.folder, *MODEL)
        assert server.stop() == 0
    console = server.console.read_text()
    assert console.count(f"{server.url}/welcome/") == 2
    assert "Roe77" not in console and "Traceback" not in console


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_with_a_certificate_it_speaks_tls_and_its_cookie_is_secure(tmp_path, spawn):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", served.free_port()
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True)
    flags = ["--certificate", certificate, "--key", key, "--port", 0, *MODEL]
    flags += ["--dicom-port", port, "--dicom-from", "CAMERA"]
    process = spawn(["serve", "--data", tmp_path / "data", *map(str, flags)])
    try:
        link = next(line.strip() for line in process.stdout if "/welcome/" in line)
        trust = ssl.create_default_context(cafile=certificate)
        fields = {"name": "Ada", "password": "a long enough password"}
        reply = httpx.post(link, data=fields, verify=trust, timeout=60, trust_env=False)
        assert link.startswith("https://127.0.0.1:") and "secure" in reply.headers["set-cookie"]
        camera = pynetdicom.AE("CAMERA")
        camera.add_requested_context("1.2.840.10008.1.1")
        camera.connection_timeout = 20
        with socket.create_connection(("127.0.0.1", port)):  # It never speaks.
            association = camera.associate("127.0.0.1", port, tls_args=(trust, "127.0.0.1"))
        assert association.send_c_echo().Status == 0
        association.release()
    finally:
        process.terminate()
        process.communicate()
