"""dcmtk sends a visit, Chromium signs it by keyboard, and Orthanc receives the report.

The visit is then amended, moved, and restored from a backup.

Orthanc listens on every interface, so the test runs this file in a network namespace that has
only loopback.
"""

import contextlib
import io
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pydicom
import pytest

from benchmarks.service import sending, served
from tests.service import archives, stand_ins

ORTHANC_DICOM, ORTHANC_HTTP, DICOM_PORT = 4242, 8042, 11112
MODEL = "--model", f"{stand_ins.__file__}:grade", "--image-size", stand_ins.SIDE


@pytest.mark.browser
def test_from_dcmtk_through_a_browser_to_orthanc(tmp_path, repository):
    for program in "unshare", "ip", "dsrdump", "Orthanc", "chromium":
        assert shutil.which(program), f"this test needs {program} on the PATH"
    isolated = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"
    command = sys.executable, "-m", "tests.service.test_end_to_end", tmp_path
    subprocess.run([*isolated, *command], cwd=repository, check=True, timeout=600)
    dump = (tmp_path / "report.txt").read_text()
    assert re.search(r"Verification Flag *: VERIFIED", dump) and "Rita" in dump
    assert '(71490-7,LN,"Left eye diabetic retinopathy severity level")=(LA18646-2,LN' in dump


@contextlib.contextmanager
def orthanc(folder):
    settings = {"DicomAet": "ORTHANC", "DicomPort": ORTHANC_DICOM, "HttpPort": ORTHANC_HTTP}
    settings |= {"StorageDirectory": str(folder / "orthanc")}
    (path := folder / "orthanc.json").write_text(json.dumps(settings))
    with subprocess.Popen(["Orthanc", path]) as process:
        try:
            yield httpx.Client(base_url=f"http://127.0.0.1:{ORTHANC_HTTP}", trust_env=False)
        finally:
            process.terminate()


def send_visit(folder):
    files = [folder / "left.dcm", folder / "right.dcm"]
    files[0].write_bytes(stand_ins.as_file(stand_ins.dataset("P17", "left", 2)))
    files[1].write_bytes(stand_ins.as_file(stand_ins.dataset("P17", "right", is_jpeg=True)))
    peer = "-aet", "CAMERA", "-aec", "DRJAX", "127.0.0.1", str(DICOM_PORT)
    dcmtk = Path(shutil.which("dsrdump")).parent  # pynetdicom installs programs of these names too.
    subprocess.run([dcmtk / "echoscu", *peer], check=True)
    subprocess.run([dcmtk / "storescu", "--required", "--propose-jpeg8", *peer, *files], check=True)


def sign_by_keyboard(server, folder):
    from playwright import sync_api

    from tests.service import browsing

    with browsing.opened(server.url) as page:
        page.goto(re.search(r"http\S+/welcome/\w+", server.console.read_text())[0])
        page.get_by_label("Your name").fill("Rita")
        page.get_by_label("password").press_sequentially("a long enough password\n")
        page.get_by_role("link", name="Photograph").click()
        send_visit(folder)
        sync_api.expect(page.locator(".eye.done")).to_have_count(2)
        page.get_by_role("link", name="Read").click()
        page.wait_for_url("**/queue")
        page.keyboard.press("n")
        page.wait_for_url("**/visits/1")
        browsing.press(page, "1\n3\n")
        sync_api.expect(page.get_by_text("Nothing waits for a reader")).to_be_visible()


def signed_report(archive):
    for _ in range(600):
        with contextlib.suppress(httpx.TransportError):
            for instance in archive.get("/instances").json():
                tags = archive.get(f"/instances/{instance}/simplified-tags").json()
                if tags["VerificationFlag"] == "VERIFIED":
                    assert tags["PatientID"] == "P17"
                    assert (
                        tags["StudyInstanceUID"] == stand_ins.dataset("P17", "l").StudyInstanceUID
                    )
                    return archive.get(f"/instances/{instance}/file").content
        time.sleep(0.2)
    raise TimeoutError("Orthanc got no signed report")


def standing_reports(archive):
    """Returns each patient's latest report: its outcome, its flag, and whether it is amended."""
    files = [
        archive.get(f"/instances/{one}/file").content for one in archive.get("/instances").json()
    ]
    reports = [pydicom.dcmread(io.BytesIO(file)) for file in files]
    reports.sort(key=lambda report: (report.ContentDate, report.ContentTime, report.InstanceNumber))
    return {
        report.PatientID: (
            archives.outcome(report),
            report.VerificationFlag,
            "amended" in str(archives.values(report, "TextValue")),
        )
        for report in reports
    }


def expect_in(archive, client, **expected):
    sending.wait_until(lambda: not client.get("/api/status").json()["unsent"])
    assert standing_reports(archive) == expected, standing_reports(archive)


def amend_move_and_restore(archive, server, flags, folder):
    backup = archives.back_up(folder / "data", folder / "backup")
    with server.client() as client:
        reading = {"left": {"grade": 0}, "right": {"grade": 0}}
        reading["version"] = client.get("/api/visits/1").json()["version"]
        client.post("/api/visits/1/readings", json=reading).raise_for_status()
        expect_in(archive, client, P17=("clear", "VERIFIED", True))
        client.patch("/api/visits/1", json={"patient": "P71"}).raise_for_status()
        of_p71 = "clear", "VERIFIED", True
        expect_in(archive, client, P17=("retake", "UNVERIFIED", False), P71=of_p71)
    with served.Server(backup, flags) as restored, restored.client() as client:
        # The backup knows nothing of P71. What was done since has to be done again.
        expect_in(archive, client, P17=("refer-urgent", "VERIFIED", False), P71=of_p71)
        client.patch("/api/visits/1", json={"patient": "P71"}).raise_for_status()
        expect_in(
            archive,
            client,
            P17=("retake", "UNVERIFIED", False),
            P71=("refer-urgent", "VERIFIED", False),
        )


def main(folder):
    flags = "--dicom-port", DICOM_PORT, "--dicom-from", "CAMERA"
    sending_flags = "--send-to", f"ORTHANC@127.0.0.1:{ORTHANC_DICOM}", *MODEL
    with (
        orthanc(folder) as archive,
        served.Server(folder / "data", flags + sending_flags) as server,
    ):
        sign_by_keyboard(server, folder)
        (folder / "report.dcm").write_bytes(signed_report(archive))
        amend_move_and_restore(archive, server, sending_flags, folder)
    # dcmtk's reader is strict about what a report may hold.
    dump = ["dsrdump", "--print-all-codes", "--print-long-values", folder / "report.dcm"]
    (folder / "report.txt").write_bytes(subprocess.check_output(dump))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
