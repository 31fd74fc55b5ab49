"""Schemathesis makes requests from the API's own description. None may get the status 500."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
# Most of the numbers are of rows that exist, as any other gives 404 at once.
SETTINGS = """
[dictionaries.rows]
values = [1, 2, 3, 4, 5, 6]

[parameters]
"path.number" = { dictionary = "rows", probability = 0.8 }
"""


def test_no_request_makes_the_service_fail(service, tmp_path):
    service.sign(service.visit("P1", 2), 2).raise_for_status()
    service.store_dicom("P2", "left", 3, PatientName="Müller^Jörg")
    service.visit("P3"), service.send(b"damaged", patient="P4", eye="left", visit="1")
    for number in range(6):  # The tester's own account is then none of those that it revokes.
        service.client("reader", f"reader {number}")
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    token = service.client("administrator").headers["Authorization"]
    flags = "--checks not_a_server_error --seed 0 --max-examples 25 --phases coverage,fuzzing"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"]
    done = subprocess.run(
        [*command, *flags.split(), "--header", f"Authorization: {token}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "generated" in done.stdout, done.stdout + done.stderr
    with service.store.reading() as db:
        assert db.execute("SELECT 1 FROM events WHERE action LIKE 'moved photograph%'").fetchone()
