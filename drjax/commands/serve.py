"""`drjax serve`: receives photographs, grades them, and has readers sign the results."""

import argparse
import contextlib
import ipaddress
import re
import signal
import ssl
import warnings
from pathlib import Path

from drjax import errors
from drjax.commands import arguments
from drjax.engines import opening
from drjax.identity import patterns
from drjax.screening.engine import Engine
from drjax.service.clinic import Clinic, Peer
from drjax.service.store import Store

with arguments.needing_extra("serve"):
    from drjax.service import running

_TITLE = r"(?P<title>[ -?A-\[\]-~]{1,16})"  # DICOM allows ASCII but the backslash. An @ ends it.
_SENDER = re.compile(rf"{_TITLE}(@(?P<host>.+))?")
_ARCHIVE = re.compile(rf"{_TITLE}@\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{{1,5}})")
_MAX_PORT = 65535


def main(values: argparse.Namespace) -> None:
    errors.require(
        0 < values.sample <= 1, f"--sample is {values.sample:g}; use a share above 0, such as 0.1"
    )
    web, dicom, watched = _web(values), _dicom(values), _watched(values)
    archive = _archive(values)
    engine = _engine(values)
    warnings.filterwarnings("ignore", module=r"(highdicom|pynetdicom)\b")  # They quote names.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.closing(Store(values.data)) as store:
            clinic = Clinic(store, engine.metadata, values.sample, archive)
            running.serve(clinic, engine, web, dicom, watched)
    except KeyboardInterrupt:
        pass  # Being stopped is how it ends, and loses nothing.
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)


def _engine(values: argparse.Namespace) -> Engine:
    if opening.names_function(values.model):
        return opening.of_function(values.model, values.image_size, "--model")
    return opening.open_model(values.model, grader=values.grader, code=values.code)


def _web(values: argparse.Namespace) -> running.Web:
    _check_port("--port", values.port)
    errors.require(
        bool(values.certificate) == bool(values.key), "TLS needs both --certificate and --key"
    )
    errors.require(
        _is_loopback(values.host) or values.certificate or values.behind_proxy,
        f"--host {values.host} is beyond this machine, and needs TLS; give --certificate and "
        "--key, or --behind-proxy if a proxy provides it",
    )
    tls = (values.certificate, values.key) if _tls(values) else None
    return running.Web(values.host, values.port, tls, values.behind_proxy)


def _tls(values: argparse.Namespace) -> ssl.SSLContext | None:
    if not values.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(values.certificate, values.key, password="")
    except OSError as error:
        raise errors.DrjaxError(
            f"cannot use {values.certificate} with {values.key} ({error.strerror}); give a "
            "certificate and its key as PEM files, without a password"
        ) from error
    return context


def _dicom(values: argparse.Namespace) -> running.Dicom | None:
    errors.require(
        (values.dicom_port is None) == (not values.dicom_from),
        "--dicom-port and --dicom-from go together: the port, and each camera's AE title",
    )
    if values.dicom_port is None:
        return None
    _check_port("--dicom-port", values.dicom_port)
    host, senders = values.dicom_host or values.host, list(map(_sender, values.dicom_from))
    errors.require(
        _is_loopback(host) or all(sender.host for sender in senders),
        "on a network anyone can claim an AE title; add each camera's address, as in "
        f"--dicom-from {senders[0].title}@192.0.2.7",
    )
    errors.require(
        _is_loopback(host) or values.certificate or values.dicom_without_tls,
        f"DICOM on {host} is beyond this machine, and needs TLS; give --certificate and --key, "
        "or --dicom-without-tls if the cameras have a network of their own",
    )
    tls = None if values.dicom_without_tls else _tls(values)
    return running.Dicom(host, values.dicom_port, senders, tls)


def _sender(text: str) -> Peer:
    match = _SENDER.fullmatch(text.strip())
    with contextlib.suppress(ValueError):
        if match:
            return Peer(
                match["title"], str(ipaddress.ip_address(host)) if (host := match["host"]) else ""
            )
    raise errors.DrjaxError(
        f"--dicom-from is {text!r}; give an AE title of 1 to 16 characters, or TITLE@IP_ADDRESS"
    )


def _archive(values: argparse.Namespace) -> Peer | None:
    text, has_choice = values.send_to, values.send_ca or values.send_without_tls
    if not text:
        errors.require(not has_choice, "--send-ca and --send-without-tls need --send-to")
        return None
    if not (match := _ARCHIVE.fullmatch(text.strip())):
        raise errors.DrjaxError(f"--send-to is {text!r}; write TITLE@HOST:PORT, as PACS@pacs:104")
    _check_port("--send-to", int(match["port"]))
    errors.require(
        not (values.send_ca and values.send_without_tls),
        "give either --send-ca or --send-without-tls",
    )
    errors.require(
        has_choice or _is_loopback(match["host"]),
        f"the archive at {match['host']} is beyond this machine, and reports name patients; give "
        "--send-ca for TLS, or --send-without-tls if the network to it is trusted",
    )
    return Peer(match["title"], match["host"], int(match["port"]), _tls_to_archive(values))


def _tls_to_archive(values: argparse.Namespace) -> ssl.SSLContext | None:
    """An archive that asks for a certificate gets the service's own."""
    if not values.send_ca:
        return None
    try:
        context = ssl.create_default_context(cafile=values.send_ca)
    except OSError as error:
        raise errors.DrjaxError(
            f"cannot use --send-ca {values.send_ca} ({error.strerror}); give the certificate of "
            "the archive, or of its authority, as a PEM file"
        ) from error
    if values.certificate:
        context.load_cert_chain(values.certificate, values.key, password="")
    return context


def _watched(values: argparse.Namespace) -> running.Watched | None:
    if not values.watch:
        is_stated = values.names or values.eyes or values.ignore_columns
        errors.require(not is_stated, "--names, --eyes and --ignore-columns need --watch")
        return None
    folder: Path = values.watch.resolve()
    errors.require(folder.is_dir(), f"there is no folder {values.watch} to watch; check the path")
    data = values.data.resolve()
    errors.require(
        not (data.is_relative_to(folder) or folder.is_relative_to(data)),
        "--watch and --data lie in one another; choose two folders apart",
    )
    return running.Watched(
        folder, patterns.options(values.names, values.eyes, values.ignore_columns)
    )


def _check_port(flag: str, port: int) -> None:
    errors.require(0 <= port <= _MAX_PORT, f"the port of {flag} is {port}; use 1 to {_MAX_PORT}")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
