"""Starts the service's parts, and stops them."""

import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import uvicorn

from drjax import errors, records
from drjax.data.images import photographs
from drjax.identity import patterns
from drjax.runtime import console
from drjax.screening.engine import Engine
from drjax.service import (
    accounts,
    archive,
    audit,
    dust_maps,
    erasure,
    log,
    originals,
    outbox,
    receiver,
    watcher,
)
from drjax.service.clinic import TITLE, Clinic, Peer
from drjax.service.grading import Grader
from drjax.service.store import Store
from drjax.service.web import app

_OUTBOX_SECONDS, _AUDIT_SECONDS, _SCRUB_SECONDS, _STOP_SECONDS = 1, 60, 60, 10
_DUST_SECONDS = 5
_MAX_BUSY_SHARE = 0.05  # Of the time, for the audit, and for mapping dust


class Web(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8420
    tls: tuple[Path, Path] | None = None  # The certificate and its key
    is_behind_proxy: bool = False


class Dicom(NamedTuple):
    host: str
    port: int
    senders: Sequence[Peer]
    tls: ssl.SSLContext | None = None


class Watched(NamedTuple):
    folder: Path
    options: patterns.Options = patterns.Options()


def serve(
    clinic: Clinic, engine: Engine, web: Web, dicom: Dicom | None, watched: Watched | None
) -> None:
    """Serves until SIGINT or SIGTERM. The ports are taken before the slow opening of the model."""
    with _alone_in(clinic.store), _listening(web) as listener, contextlib.ExitStack() as parts:
        parts.enter_context(clinic.store.holding_temporary_files())
        recover(clinic)
        if dicom:
            parts.enter_context(_receiving(clinic, dicom))
        grader = Grader(clinic, engine)
        grader.prepare()
        parts.enter_context(background(clinic, grader, watched))
        _announce(clinic, web, listener.getsockname()[1])
        config = uvicorn.Config(
            app.make(clinic, grader, bool(web.tls), web.is_behind_proxy),
            ssl_certfile=web.tls and web.tls[0],
            ssl_keyfile=web.tls and web.tls[1],
            proxy_headers=web.is_behind_proxy,
            access_log=False,  # Addresses hold patients' ids.
            log_level="warning",
            server_header=False,
            lifespan="off",
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        uvicorn.Server(config).run([listener])


def recover(clinic: Clinic) -> None:
    """Makes up for a crash, or for a restored backup."""
    originals.sweep(clinic.store)
    erasure.scrub(clinic)
    if outbox.resend_if_restored(clinic.store) and clinic.archive:
        console.say("This folder was restored or copied, so each report will be sent again.")


@contextlib.contextmanager
def background(clinic: Clinic, grader: Grader, watched: Watched | None = None) -> Iterator[None]:
    """One grader more than cores keeps them busy while another waits for the disk."""
    stop = threading.Event()
    tasks: list[Callable[[threading.Event], None]] = [grader.work] * (photographs.num_cores() + 1)
    tasks.append(_repeated("The audit", audit.refresh, clinic, _AUDIT_SECONDS, _MAX_BUSY_SHARE))
    tasks.append(
        _repeated("Mapping dust", dust_maps.refresh, clinic, _DUST_SECONDS, _MAX_BUSY_SHARE)
    )
    tasks.append(_repeated("Finishing an erasure", erasure.scrub, clinic, _SCRUB_SECONDS))
    if peer := clinic.archive:
        how = "by TLS" if peer.tls else "without encryption"
        console.say(f"Sending reports to {peer.title} at {peer.host}, {how}.")
        with clinic.store.writing() as db:
            outbox.retry_now(db)
        tasks.append(_repeated("Sending", archive.send_due, clinic, _OUTBOX_SECONDS))
    if watched:
        tasks.append(watcher.Watcher(clinic, *watched).watch)
        console.say(f"Watching {watched.folder}.")
    threads = [threading.Thread(target=task, args=(stop,), daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        clinic.arrivals.release(len(threads))
        for thread in threads:
            thread.join(_STOP_SECONDS)


def _repeated(
    name: str, task: Callable[[Clinic], object], clinic: Clinic, pause: float, max_share: float = 0
) -> Callable[[threading.Event], None]:
    def repeat(stop: threading.Event) -> None:
        while True:
            start = time.monotonic()
            with log.surviving(name):
                task(clinic)
            if stop.wait(max(pause, (time.monotonic() - start) / max_share if max_share else 0)):
                return

    return repeat


@contextlib.contextmanager
def _alone_in(store: Store) -> Iterator[None]:
    try:
        lock = filelock.FileLock(store.folder / "serving.lock", mode=0o600).acquire(timeout=0)
    except filelock.Timeout as error:
        raise errors.DrjaxError(
            f"another drjax serve uses {store.folder}; stop it first"
        ) from error
    with lock:
        yield


@contextlib.contextmanager
def _binding(flag: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise errors.DrjaxError(
            f"cannot listen on port {port} of {host} ({error.strerror}); choose another {flag}"
        ) from error


def _listening(web: Web) -> socket.socket:
    with _binding("--port", web.host, web.port):
        family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
        listener = socket.create_server((web.host, web.port), family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Else each reply lags 40 ms.
    return listener


@contextlib.contextmanager
def _receiving(clinic: Clinic, dicom: Dicom) -> Iterator[None]:
    receiving = receiver.Receiver(clinic, dicom.senders)
    with _binding("--dicom-port", dicom.host, dicom.port):
        port = receiving.start(dicom.host, dicom.port, dicom.tls)
    console.say(f"Receiving DICOM as {TITLE} on port {port} of {dicom.host}.")
    try:
        yield
    finally:
        receiving.stop()


def _announce(clinic: Clinic, web: Web, port: int) -> None:
    host = socket.gethostname() if web.host in ("0.0.0.0", "::") else web.host
    address = f"http{'s' if web.tls else ''}://{f'[{host}]' if ':' in host else host}:{port}"
    console.say(records.DISCLAIMER)
    console.say(f"Serving {clinic.store.folder} at {address}")
    with clinic.store.writing() as db:
        log.record(db, log.SERVICE, f"started, with the model {clinic.metadata.digest[:12]}")
        invitation = accounts.invite_first(db)
    if invitation:
        how = ", at the proxy's address" if web.is_behind_proxy else ""
        console.say(f"To make the first administrator, open this link once{how}:")
        console.say(f"  {address}/welcome/{invitation}")
