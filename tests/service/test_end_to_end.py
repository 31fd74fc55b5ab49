"""dcmtk sends a visit, Chromium signs it by keyboard, and Orthanc receives the report.

Orthanc listens on every interface, so the test runs this file in a network namespace that has
only loopback.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from benchmarks.service import served
from tests.service import stand_ins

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
        page.keyboard.type("1\n3\n")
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


def main(folder):
    flags = "--dicom-port", DICOM_PORT, "--dicom-from", "CAMERA"
    flags += "--send-to", f"ORTHANC@127.0.0.1:{ORTHANC_DICOM}", *MODEL
    with orthanc(folder) as archive, served.Server(folder / "data", flags) as server:
        sign_by_keyboard(server, folder)
        (folder / "report.dcm").write_bytes(signed_report(archive))
    # dcmtk's reader is strict about what a report may hold.
    dump = ["dsrdump", "--print-all-codes", "--print-long-values", folder / "report.dcm"]
    (folder / "report.txt").write_bytes(subprocess.check_output(dump))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
