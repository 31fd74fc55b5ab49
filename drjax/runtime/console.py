"""Messages and progress bars. They go to the logger `drjax`, which the commands print."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

_LOGGER = logging.getLogger("drjax")


def say(message: str) -> None:
    """Logs a line, as a warning if it says that it is one."""
    _LOGGER.log(logging.WARNING if message.startswith("Warning") else logging.INFO, message)


def warn(message: str) -> None:
    _LOGGER.warning(message)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Prints a line without tearing a progress bar, whatever characters a file's name has."""
        from tqdm import tqdm

        encoding = sys.stdout.encoding or "utf-8"
        tqdm.write(record.getMessage().encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()


@contextlib.contextmanager
def printing() -> Iterator[None]:
    """Inside, every message goes to standard output, and nowhere else."""
    handlers, level, propagates = _LOGGER.handlers, _LOGGER.level, _LOGGER.propagate
    _LOGGER.handlers, _LOGGER.propagate = [_Printer()], False
    _LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        _LOGGER.handlers, _LOGGER.propagate = handlers, propagates
        _LOGGER.setLevel(level)


@contextlib.contextmanager
def quiet_decoders() -> Iterator[None]:
    """A file's status says all that a decoder would warn of.

    The warning filters are put back afterwards, also where an import has changed them.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\b")
        yield


def progress(
    items: Iterable[Any] | None, label: str, total: int, unit: str, done: int = 0
) -> "tqdm":
    """Iterates with a bar that shows the time left. In a log file it is redrawn rarely.

    There is no bar unless messages are shown.
    """
    from tqdm import tqdm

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
        disable=not _LOGGER.isEnabledFor(logging.INFO),
    )
