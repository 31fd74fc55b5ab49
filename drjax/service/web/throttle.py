"""Slows the guessing of passwords."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterator

from drjax.service import refusals

WINDOW_SECONDS = 300
MAX_FOR_A_NAME, MAX_FOR_AN_ADDRESS = 5, 50  # Failures within the window


class Throttle:
    def __init__(self) -> None:
        self._tries: collections.deque[tuple[float, str, str]] = collections.deque()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def attempt(self, name: str, address: str) -> Iterator[None]:
        """It counts as a failure until it has succeeded, so guesses sent at once count too."""
        now, name = time.monotonic(), name.strip().casefold()
        with self._lock:
            while self._tries and self._tries[0][0] < now - WINDOW_SECONDS:
                self._tries.popleft()
            if (
                sum(tried == name for _, tried, _ in self._tries) >= MAX_FOR_A_NAME
                or sum(tried == address for _, _, tried in self._tries) >= MAX_FOR_AN_ADDRESS
            ):
                minutes = WINDOW_SECONDS // 60
                raise refusals.TooOften(f"too many wrong passwords; try again in {minutes} minutes")
            self._tries.append((now, name, address))
        yield
        with self._lock:
            self._tries = collections.deque(
                attempt for attempt in self._tries if attempt[1:] != (name, address)
            )
