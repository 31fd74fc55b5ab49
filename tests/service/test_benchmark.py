"""The service's benchmark at a small size, on drawn eyes."""

import re

import pytest

from benchmarks.service import __main__ as benchmark
from drjax.data import phantom


@pytest.fixture
def run(tmp_path, repository, monkeypatch, capfd):
    def printed(*flags):
        benchmark.main([str(tmp_path), *flags])
        return capfd.readouterr().out

    monkeypatch.chdir(repository)
    phantom.write(tmp_path, num_patients=3)
    return printed


@pytest.mark.slow
def test_kills_and_a_real_full_disk_lose_nothing(run):
    printed = run("--only", "kills", "disk", "--count=40", "--kills=1")
    assert re.search("Kills: 40 photographs .* 0 lost, 0 doubled, 0 leftover files", printed)
    assert re.search(r"Full disk: \d\d+ stored, and then 507", printed)


@pytest.mark.hub
@pytest.mark.full
def test_pages_and_speed_are_timed(run):
    printed = run("--only", "kills", "pages", "speed", "--count=40", "--kills=0", "--timed=8")
    assert "with 20 visits, and with 2,000" in printed and "Throughput" in printed
    assert int(re.search(r"a backlog went from \d+ to (\d+)", printed)[1]) > 0
