"""Pages with few visits and with many. The many are copies of the few, under other patients."""

import contextlib
import shutil
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx

from benchmarks.service import sending, served
from drjax.service import store, visits

_NUM_COPIES, _NUM_MONTHS, _NUM_ROUNDS = 100, 12, 15
_PAGES = (
    *("/chair", "/chair/encounters", "/queue", "/follow-ups/referral", "/follow-ups/retake"),
    *("/next", "/visits", "/visits?search=P3"),
    *("/api/visits?patient=P3", "/visits/4", "/visits/4/report", "/audit", "/cameras"),
    *("/administration", "/api/visits", "/api/visits/4/fhir"),
)
# What a copy has of its own. `n` counts the copies, and `step` is above every id.
_OF_A_COPY = {
    "visits": {
        "id": "id + n * :step",
        "uid": "lower(hex(randomblob(16)))",
        "patient": "patient || '-' || n",
        "folded": "folded || '-' || n",
        "words": "folded || '-' || n || ' ' || words",
    },
    "photographs": {
        "id": "id + n * :step",
        "visit": "visit + n * :step",
        "sameness": "sameness || n",
        "result": """json_set(result, '$.digest', digest || n,
            '$.who.patient', json_extract(result, '$.who.patient') || '-' || n)""",
        "digest": "digest || n",
        "id_key": "id_key || ' ' || n",
    },
    "readings": {"id": "id + n * :step"},
    "seen": {"photograph": "photograph + n * :step", "reading": "reading + n * :step"},
    "follow_ups": {"visit": "visit + n * :step"},
    "outbox": {"visit": "visit + n * :step"},
    "events": {"id": "NULL", "visit": "visit + n * :step"},
}


def run(few: Path, photographs: sending.Photographs) -> None:
    """Both services run at once and are asked in turn, so a busy machine slows both alike."""
    with served.Server(few, served.STAND_IN) as server, server.client() as client:
        for visit in client.get("/api/queue?limit=1000").json()[::2]:
            eyes = {
                side: {"grade": visit[f"{side}_grade"] or "ungradable"}
                for side in ("left", "right")
            }
            reading = {"version": visit["version"], **eyes}
            client.post(f"/api/visits/{visit['id']}/readings", json=reading).raise_for_status()
    _spread_over_a_year(few)
    many = shutil.copytree(few, few.with_name("many"))
    num_few = _multiply(many)
    with contextlib.ExitStack() as running:
        servers = [
            running.enter_context(served.Server(folder, served.STAND_IN)) for folder in (few, many)
        ]
        clients = [running.enter_context(server.client()) for server in servers]
        for folder in few, many:
            _wait_for_the_audit(folder)
        print(f"Milliseconds with {num_few:,} visits, and with {num_few * _NUM_COPIES:,}:")
        for page in _PAGES:
            _compare(page, clients, lambda client, _, page=page: client.get(page))
        first = 2 * num_few
        _compare("an upload", clients, lambda client, turn: photographs.send(client, first + turn))
        _compare("an erasure", clients, lambda client, _: client.delete("/api/patients/P0"), 1)
    size = (many / store.DATABASE).stat().st_size
    print(f"The larger database has {size / 1e6:.0f} MB.", flush=True)


def _compare(
    name: str,
    clients: list[httpx.Client],
    ask: Callable[..., httpx.Response],
    num_rounds: int = _NUM_ROUNDS,
) -> None:
    def seconds(client: httpx.Client, turn: int) -> float:
        started, reply = time.perf_counter(), ask(client, turn)
        sending.require(not reply.is_error, f"{name} gave {reply.status_code}")
        return time.perf_counter() - started

    rounds = [[seconds(client, turn) for client in clients] for turn in range(num_rounds)]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"  {name:26}{1000 * few:8.1f}{1000 * many:9.1f}{many / few:7.2f} x", flush=True)


def _spread_over_a_year(folder: Path) -> None:
    with _opened(folder) as db:
        month = f"printf('2025-%02d', 1 + id / {sending.NUM_CAMERAS} % {_NUM_MONTHS})"
        db.execute(f"UPDATE visits SET month = {month}")
        db.execute("DELETE FROM audits")
        for visit in visits.where(db, "1 GROUP BY month, camera"):
            visits.outdate_audit(db, visit)


def _multiply(folder: Path) -> int:
    """Gives the number of visits that there were."""
    with _opened(folder) as db:
        (count,) = db.execute("SELECT count(*) FROM visits").fetchone()
        (step,) = db.execute("SELECT max(id) + 1 FROM photographs").fetchone()
        db.execute("CREATE TEMP TABLE copies (n INTEGER PRIMARY KEY)")
        db.executemany("INSERT INTO copies VALUES (?)", [[n] for n in range(1, _NUM_COPIES)])
        for table, own in _OF_A_COPY.items():
            names = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(own.get(name, name) for name in names)
            query = f"INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN {table}"
            db.execute(query, {"step": step})
    return count


def _wait_for_the_audit(folder: Path) -> None:
    with _opened(folder) as db:
        sending.wait_until(lambda: not db.execute("SELECT 1 FROM audits WHERE changes").fetchall())


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(folder / store.DATABASE)) as db, db:
        db.row_factory = sqlite3.Row
        yield db
