"""`drjax serve` in a process of its own, on loopback, as benchmarks and tests drive it."""

import contextlib
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import httpx
import numpy as np

from drjax import records
from drjax.service import accounts, store

_PATIENCE_SECONDS = 600  # The built-in grader's first start builds its graph.
STAND_IN = "--model", f"{__file__}:stand_in", "--image-size", 256


def stand_in(crops: np.ndarray) -> np.ndarray:
    """A grader that takes no time, and refers one photograph in eight for no reason."""
    is_referred = crops.sum((1, 2, 3)) % 8 == 0
    return 0.02 + 0.9 * np.eye(records.NUM_GRADES)[records.REFERABLE_GRADE * is_referred]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """What it prints goes into `console`, by default beside its folder."""

    def __init__(
        self, folder: Path, flags: Sequence[object] = (), console: Path | None = None
    ) -> None:
        self.folder, self.console, port = folder, console or folder.with_suffix(".log"), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._command = [sys.executable, "-m", "drjax.main", "serve", "--data", str(folder)]
        self._command += map(str, ["--port", port, *flags])
        with contextlib.closing(store.Store(folder)) as opened, opened.writing() as db:
            self._token = accounts.make_token(db, "benchmark", accounts.ADMINISTRATOR)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def client(self) -> httpx.Client:
        """An administrator's."""
        headers = {"Authorization": f"Bearer {self._token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def start(self) -> None:
        with self.console.open("a") as console:
            self.process = subprocess.Popen(self._command, stdout=console, stderr=console)
        end = time.monotonic() + _PATIENCE_SECONDS
        with self.client() as client:
            while self.process.poll() is None and time.monotonic() < end:
                with contextlib.suppress(httpx.TransportError):
                    client.get("/health").raise_for_status()
                    return
                time.sleep(0.1)
        self.stop(signal.SIGKILL)
        raise RuntimeError(f"the service did not start:\n{self.console.read_text()}")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.process.wait()
