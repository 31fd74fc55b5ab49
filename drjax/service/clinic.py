"""What all parts of one running service share."""

import collections
import dataclasses
import ssl
import threading
from collections.abc import Iterable
from typing import NamedTuple

from drjax.identity.record import Identity
from drjax.screening import groups
from drjax.screening.engine import ModelMetadata
from drjax.screening.results import Result
from drjax.service.store import Store

TITLE = "DRJAX"  # The service's own name in DICOM


class Peer(NamedTuple):
    """A camera or an archive that speaks DICOM."""

    title: str
    host: str = ""
    port: int = 0
    tls: ssl.SSLContext | None = None


class Incoming:
    """The watched files that are not taken yet, by name. Change it only while the store writes."""

    def __init__(self) -> None:
        self._by_name: dict[str, Result] = {}
        self._by_key: dict[str, set[str]] = collections.defaultdict(set)

    def names(self) -> list[str]:
        return list(self._by_name)

    def get(self, name: str) -> Result | None:
        return self._by_name.get(name)

    def has(self, name: str, who: Identity) -> bool:
        return name in self._by_name and self._by_name[name].who._replace(file_day="") == who

    def put(self, result: Result) -> None:
        self.pop(result.image)
        self._by_name[result.image] = result
        for key in groups.bears_on(result):
            self._by_key[key].add(result.image)

    def pop(self, name: str) -> Result | None:
        result = self._by_name.pop(name, None)
        for key in groups.bears_on(result) if result else ():
            self._by_key[key].remove(name)
            if not self._by_key[key]:
                del self._by_key[key]
        return result

    def bearing_on(self, these: Iterable[Result]) -> list[Result]:
        keys = {key for result in these for key in groups.known_by(result)}
        names = {name for key in keys for name in self._by_key.get(key, ())}
        return [self._by_name[name] for name in sorted(names)]


@dataclasses.dataclass(frozen=True)
class Clinic:
    store: Store
    metadata: ModelMetadata
    sample_share: float  # Of the cleared visits, which readers see too
    archive: Peer | None = None
    incoming: Incoming = dataclasses.field(default_factory=Incoming)
    # It is released for each photograph that arrives, which wakes a grader.
    arrivals: threading.Semaphore = dataclasses.field(default_factory=threading.Semaphore)
