"""A full disk refuses cleanly. The disk is a tmpfs, which only this file's own process sees."""

import contextlib
import itertools
import subprocess
import sys
from pathlib import Path

from benchmarks.service import kills, sending, served
from drjax.service import originals, store

_NUM_FITTING = 40  # About so many photographs fit, beside the service's reserve and SQLite's log
_LOG_BYTES = 4_000_000
_FULL = 507


def run(folder: Path, photographs: sending.Photographs) -> None:
    folder.mkdir()
    room = _LOG_BYTES + sum(len(photographs.content(number)) for number in range(_NUM_FITTING))
    mounting = f'mount -t tmpfs -o size={originals.RESERVE_BYTES + room} tmpfs "$0" && "$@"'
    apart = "unshare", "--map-root-user", "--mount", "sh", "-c", mounting, folder
    own = sys.executable, "-m", __name__, folder, photographs.folder
    sending.require(not subprocess.run([*apart, *own]).returncode, "see above")


def main(disk: Path, photographs: sending.Photographs) -> None:
    folder, filler, acknowledged = disk / "data", disk / "filler", []
    console = disk.with_suffix(".log")
    with served.Server(folder, served.STAND_IN, console) as server, server.client() as client:
        for number in itertools.count():
            if not (reply := photographs.send(client, number)).is_success:
                break
            acknowledged.append(number)
        sending.require(reply.status_code == _FULL, f"the upload gave {reply.status_code}")
        reading = {"version": client.get("/api/visits/1").json()["version"]}
        reading |= {"left": {"grade": "ungradable"}, "right": {"grade": "ungradable"}}
        client.post("/api/visits/1/readings", json=reading).raise_for_status()

        with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        refusals = sending.by_all_clients(lambda _: photographs.send(client, number), range(16))
        statuses = {refusal.status_code for refusal in refusals}
        sending.require(statuses == {_FULL}, f"with no byte free, uploads gave {statuses}")
        for page in "/queue", "/visits/1", "/api/visits/1/fhir":
            client.get(page).raise_for_status()

        filler.unlink()
        subprocess.run(
            ["mount", "-o", f"remount,size={2 * originals.RESERVE_BYTES}", disk], check=True
        )
        photographs.send(client, number).raise_for_status()
        found = kills.stored(client)
    wanted = {photographs.content(sent): 1 for sent in [*acknowledged, number]}
    num_files = len(list(folder.glob(f"{store.PHOTOGRAPHS}/*/*")))
    is_whole = {x: len(ids) for x, ids in found.items()} == wanted and num_files == len(wanted)
    sending.require(is_whole, "what is stored is not what was acknowledged")
    kills.require_intact(folder)
    print(
        f"Full disk: {len(acknowledged)} stored, and then {_FULL} while signing went on; with no "
        f"byte free {_FULL} while pages answered; with room again stored, and nothing lost or left"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sending.Photographs(Path(sys.argv[2])))
