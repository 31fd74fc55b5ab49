"""Messages on standard output, and progress bars on standard error."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    """Prints a line without tearing a progress bar, whatever characters a file's name has."""
    encoding = sys.stdout.encoding or "utf-8"
    tqdm.write(message.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


@contextlib.contextmanager
def quiet_decoders() -> Iterator[None]:
    """A file's status says all that a decoder would warn of.

    The warning filters are put back afterwards, also where an import has changed them.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\b")
        yield


def progress(items: Iterable[Any] | None, label: str, total: int, unit: str, done: int = 0) -> tqdm:
    """Iterates with a bar that shows the time left. In a log file it is redrawn rarely."""
    seconds = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        items,
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        mininterval=seconds,
        maxinterval=4 * seconds,
        delay=1,
        leave=False,
    )
