"""No photograph that was acknowledged is lost or doubled, however often the server is killed."""

import collections
import contextlib
import signal
import sqlite3
import time
from concurrent import futures
from pathlib import Path

import httpx

from benchmarks.service import sending, served
from drjax.service import store

_MAX_TRIES = 6000


def run(folder: Path, photographs: sending.Photographs, count: int, num_kills: int) -> None:
    """A client repeats a photograph until it is acknowledged, and never after that."""
    acknowledged: dict[int, int] = {}  # The id that the service gave to each
    broken_off: set[int] = set()

    def send(number: int) -> None:
        for _ in range(_MAX_TRIES):
            try:
                reply = photographs.send(client, number, wait=number % 4 < 2)
            except httpx.TransportError as error:
                if not isinstance(error, httpx.ConnectError):
                    broken_off.add(number)
                time.sleep(0.1)
            else:
                acknowledged[number] = reply.raise_for_status().json()["id"]
                return

    with (
        served.Server(folder, served.STAND_IN) as server,
        server.client() as client,
        futures.ThreadPoolExecutor(1) as aside,
    ):
        sent = aside.submit(sending.by_all_clients, send, range(count))
        for kill in range(1, num_kills + 1):
            while len(acknowledged) < count * kill // (num_kills + 1) and not sent.done():
                time.sleep(0.01)
            server.stop(signal.SIGKILL)
            server.start()
        sent.result()
        sending.wait_until(lambda: not sending.ungraded(client))
        found = stored(client)
    lost = [
        number
        for number in range(count)
        if acknowledged.get(number) not in found[photographs.content(number)]
    ]
    doubled = sum(len(ids) - 1 for ids in found.values() if ids)
    leftover = len(list(folder.glob(f"{store.PHOTOGRAPHS}/*/*"))) - sum(map(len, found.values()))
    print(
        f"Kills: {len(acknowledged)} photographs from {sending.NUM_CLIENTS} clients; {num_kills} "
        f"kills broke off {len(broken_off)} uploads; {len(lost)} lost, {doubled} doubled, "
        f"{leftover} leftover files",
        flush=True,
    )
    sending.require(
        not (lost or doubled or leftover), "what is stored is not what was acknowledged"
    )
    require_intact(folder)


def stored(client: httpx.Client) -> dict[bytes, list[int]]:
    """The ids of the graded photographs that the API gives back, by their content."""
    found, page = collections.defaultdict(list), "/api/visits"
    while page:
        listed = client.get(page).raise_for_status()
        for visit in listed.json():
            for row in client.get(f"/api/visits/{visit['id']}").json()["photographs"]:
                if row["model"]:
                    content = client.get(f"/api/photographs/{row['id']}/picture").content
                    found[content].append(row["id"])
        page = listed.links.get("next", {}).get("url", "")
    return found


def require_intact(folder: Path) -> None:
    with contextlib.closing(sqlite3.connect(folder / store.DATABASE)) as db:
        (verdict,) = db.execute("PRAGMA integrity_check").fetchone()
    sending.require(verdict == "ok", f"the database is damaged: {verdict}")
