"""Receives photographs by DICOM C-STORE, from the named senders alone."""

import collections
import functools
import socket
import ssl
import threading
from collections.abc import Sequence

import pynetdicom
from pydicom import uid
from pynetdicom import evt, sop_class

from drjax.service import arrivals, log, refusals
from drjax.service.clinic import TITLE, Clinic, Peer

# A widefield picture is taken, so that its photographer is told why it has no grade.
CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
)
_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
)
STORED, OUT_OF_RESOURCES, NOT_UNDERSTOOD, FAILED = 0x0000, 0xA700, 0xC000, 0x0110
MAX_ASSOCIATIONS, _MAX_PDU_BYTES = 32, 2**20
MAX_HELD_BYTES = 2 * arrivals.MAX_BYTES  # Of all the files that are arriving
SILENT_SECONDS = 30  # Within a message, after which its sender is taken for dead
_IDLE_SECONDS = 600  # Between messages, as between a patient's two eyes


class Receiver:
    def __init__(self, clinic: Clinic, senders: Sequence[Peer]) -> None:
        self._clinic, self._senders = clinic, senders
        # The bytes of the file that each association is sending
        self._received = collections.Counter[pynetdicom.Association]()
        self._lock = threading.Lock()
        self._entity = pynetdicom.AE(TITLE)
        self._entity.maximum_associations = MAX_ASSOCIATIONS
        self._entity.acse_timeout, self._entity.network_timeout = SILENT_SECONDS, _IDLE_SECONDS
        self._entity.maximum_pdu_size = _MAX_PDU_BYTES
        self._entity.require_calling_aet = [sender.title for sender in senders]
        self._entity.add_supported_context(sop_class.Verification)  # type: ignore[attr-defined]
        for name in CLASSES:
            self._entity.add_supported_context(name, list(_SYNTAXES))

    def start(self, host: str, port: int, tls: ssl.SSLContext | None = None) -> int:
        """Gives the port."""
        handlers: list = [
            (evt.EVT_CONN_OPEN, self._check_address),
            (evt.EVT_REQUESTED, _prefer_the_senders_syntax),
            (evt.EVT_CONN_CLOSE, self._forget),
            (evt.EVT_REJECTED, self._rejected),
            (evt.EVT_DATA_RECV, self._count),
            (evt.EVT_C_STORE, self._store),
        ]
        if tls:  # Else one caller that stays silent would hold up all who come after it.
            lazily = functools.partial(tls.wrap_socket, do_handshake_on_connect=False)
            tls.wrap_socket = lazily  # type: ignore[method-assign]
        server = self._entity.start_server((host, port), False, tls, handlers)
        assert server
        return server.server_address[1]

    def stop(self) -> None:
        self._entity.shutdown()

    def _check_address(self, event: evt.Event) -> None:
        """Hangs up on a stranger before a byte is read."""
        address = event.assoc.requestor.address
        if not any(sender.host in ("", address) for sender in self._senders):
            log.warn(f"Refused DICOM from {address}, which --dicom-from does not name.")
            _hang_up(event.assoc)
        elif (wrapper := event.assoc.dul.socket) and wrapper.socket:
            wrapper.socket.settimeout(SILENT_SECONDS)

    def _rejected(self, event: evt.Event) -> None:
        sender, reason = event.assoc.requestor, "see --dicom-from"
        if any(known.title == sender.ae_title for known in self._senders):
            reason = f"{MAX_ASSOCIATIONS} connections are open, so it must try again"
        log.warn(f"Refused DICOM from {sender.ae_title!r} at {sender.address}; {reason}.")

    def _count(self, event: evt.Event) -> None:
        with self._lock:
            size = self._received[event.assoc] = self._received[event.assoc] + len(event.data)
            held = self._received.total()
        if size > arrivals.MAX_BYTES + _MAX_PDU_BYTES:
            reason = arrivals.TOO_LARGE
        elif held > MAX_HELD_BYTES and size > _MAX_PDU_BYTES:
            reason = "too many large files are arriving at once, so it must be sent again"
        else:
            return
        log.warn(f"Broke off a DICOM transfer: {reason}.")
        self._forget(event)
        _hang_up(event.assoc)

    def _forget(self, event: evt.Event) -> None:
        with self._lock:
            del self._received[event.assoc]

    def _store(self, event: evt.Event) -> int:
        try:
            return self._take(event)
        finally:
            self._forget(event)

    def _take(self, event: evt.Event) -> int:
        title, address = event.assoc.requestor.ae_title, event.assoc.requestor.address
        if not any(
            sender.title == title and sender.host in ("", address) for sender in self._senders
        ):
            return NOT_UNDERSTOOD
        try:
            arrivals.take(self._clinic, arrivals.of_dicom(event.encoded_dataset(), title), title)
        except refusals.Refusal as refusal:  # None of these names a patient.
            log.warn(f"Refused a file from {title}: {refusal}.")
            return OUT_OF_RESOURCES if isinstance(refusal, refusals.NoRoom) else NOT_UNDERSTOOD
        except Exception as error:
            log.failure(f"Storing a file from {title}", error)
            return FAILED
        return STORED


def _prefer_the_senders_syntax(event: evt.Event) -> None:
    """A sender names first the syntax that its file has, and may be unable to convert it."""
    offered = event.assoc.requestor.requested_contexts
    supported = event.assoc.acceptor.supported_contexts
    for context in supported:
        own = [one for one in offered if one.abstract_syntax == context.abstract_syntax]
        own.sort(key=lambda one: len(one.transfer_syntax) == 1)  # These leave no choice.
        wanted = dict.fromkeys(syntax for one in own for syntax in one.transfer_syntax)
        if known := [syntax for syntax in wanted if syntax in context.transfer_syntax]:
            context.transfer_syntax = [*known]


def _hang_up(association: pynetdicom.Association) -> None:
    if (wrapper := association.dul.socket) and wrapper.socket:
        wrapper.socket.shutdown(socket.SHUT_RDWR)
