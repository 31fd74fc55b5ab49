"""As many different photographs as are wanted, and clients that send them."""

import random
import sys
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from pathlib import Path
from typing import TypeVar

import httpx

NUM_CLIENTS, NUM_CAMERAS = 8, 4
_T = TypeVar("_T")


class Photographs:
    """Numbers 0 and 1 are the first patient's eyes, 2 and 3 the second's, and so on."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._paths = folder, sorted(folder.rglob("*.jpg"))
        require(self._paths, f"there is no file that ends in .jpg below {folder}")
        random.Random(0).shuffle(self._paths)

    def content(self, number: int) -> bytes:
        """Decoders ignore what follows a picture's end."""
        return self._paths[number % len(self._paths)].read_bytes() + str(number).encode()

    def send(
        self, client: httpx.Client, number: int, wait: bool = True, patient: int | None = None
    ) -> httpx.Response:
        patient, side = number // 2 if patient is None else patient, number % 2
        form = {"patient": f"P{patient}", "visit": "2026-03-01", "eye": ["left", "right"][side]}
        form["camera"] = f"room {patient % NUM_CAMERAS}"
        files = {"file": ("eye.jpg", self.content(number))}
        return client.post("/api/photographs", params={"wait": wait}, data=form, files=files)


def by_all_clients(work: Callable[[int], _T], numbers: Iterable[int]) -> list[_T]:
    with futures.ThreadPoolExecutor(NUM_CLIENTS) as pool:
        return list(pool.map(work, numbers))


def ungraded(client: httpx.Client) -> int:
    return client.get("/api/status").raise_for_status().json()["ungraded"]


def wait_until(is_done: Callable[[], object], seconds: float = 1800) -> None:
    end = time.monotonic() + seconds
    while not is_done():
        require(time.monotonic() < end, f"the service was not done after {seconds} s")
        time.sleep(0.1)


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"Failed: {fault}.")
