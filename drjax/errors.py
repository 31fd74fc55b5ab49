"""The failures that a user can mend, each told in one line."""

import difflib
from collections.abc import Iterable


class DrjaxError(Exception):
    """A problem with the input or the run. The message names the cause and the remedy."""


class Stopped(KeyboardInterrupt):
    """SIGTERM has ended the run, which the same command resumes."""

    def __init__(self, is_agreed: bool = False) -> None:
        self.is_agreed = is_agreed  # Whether all hosts stop at this point


def unknown(kind: str, name: str, names: Iterable[str]) -> DrjaxError:
    """Returns the error for a mistyped name, with the nearest known one or else all of them."""
    choices = sorted(names)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return DrjaxError(f"unknown {kind} {name!r}; {remedy}")


def require(condition: object, message: str) -> None:
    """Raises `message` as a `DrjaxError` unless `condition` holds."""
    if not condition:
        raise DrjaxError(message)
