"""What all parts of one running service share."""

import dataclasses
import threading
from typing import NamedTuple

from drjax.screening.engine import ModelMetadata
from drjax.service.store import Store

TITLE = "DRJAX"  # The service's own name in DICOM


class Peer(NamedTuple):
    """A camera or an archive that speaks DICOM."""

    title: str
    host: str = ""
    port: int = 0


@dataclasses.dataclass(frozen=True)
class Clinic:
    store: Store
    metadata: ModelMetadata
    sample_share: float  # Of the cleared visits, which readers see too
    archive: Peer | None = None
    # It is released for each photograph that arrives, which wakes a grader.
    arrivals: threading.Semaphore = dataclasses.field(default_factory=threading.Semaphore)
