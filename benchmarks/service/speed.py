"""How long the chair waits behind a backlog, and the throughput beside that of `predict`."""

import os
import statistics
import time
from pathlib import Path
from unittest import mock

import httpx

from benchmarks import grading
from benchmarks.service import sending, served

_BACKLOG, _NUM_FROM_THE_CHAIR = 100, 6


def run(folder: Path, photographs: sending.Photographs, count: int, model: list[str]) -> None:
    (files := folder / "photographs").mkdir(parents=True)
    paths = [files / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(photographs.content(number))
    with mock.patch.dict(os.environ, DRJAX_CACHE=str(folder / "cache")):
        alone = grading.speed(grading.predicting(folder, *model), paths, repeats=1)
        with served.Server(folder / "data", model) as server, server.client() as client:
            started, used = time.monotonic(), _core_seconds(server)
            _send_all(client, photographs, range(count), wait=True)
            sending.wait_until(lambda: not sending.ungraded(client))
            seconds, used = time.monotonic() - started, _core_seconds(server) - used
            print(
                f"Throughput: {count / seconds:.2f} photographs a second, which is "
                f"{alone.further * count / seconds:.0%} of predict's {1 / alone.further:.2f} "
                f"without its start. Of one core, each takes {1000 * used / count:.0f} ms, and in "
                f"predict {1000 * alone.further_core_seconds:.0f} ms",
                flush=True,
            )
            _overtake(client, photographs, first=count)


def _overtake(client: httpx.Client, photographs: sending.Photographs, first: int) -> None:
    """Both come with one token and from the same cameras, which is the hardest case."""
    backlog = range(first, first + _BACKLOG)
    _send_all(client, photographs, backlog, wait=False)
    before, seconds = sending.ungraded(client), []
    for number in range(backlog.stop, backlog.stop + _NUM_FROM_THE_CHAIR):
        started = time.monotonic()
        row = photographs.send(client, number).raise_for_status().json()
        client.get("/chair/encounters", params={"patient": row["patient"]}).raise_for_status()
        seconds.append(time.monotonic() - started)
    print(
        f"Chair: {len(seconds)} photographs in turn, each shown after "
        f"{statistics.median(seconds):.2f} s (at most {max(seconds):.2f} s), while a backlog went "
        f"from {before} to {sending.ungraded(client)}"
    )


def _send_all(
    client: httpx.Client, photographs: sending.Photographs, numbers: range, wait: bool
) -> None:
    for reply in sending.by_all_clients(
        lambda number: photographs.send(client, number, wait), numbers
    ):
        reply.raise_for_status()


def _core_seconds(server: served.Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # User and system
