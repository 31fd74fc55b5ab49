"""Tells in one line that a command needs packages which drjax does not install by default."""

import contextlib
from collections.abc import Iterator

from drjax import errors


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise errors.DrjaxError(
            f'this command needs {error.name}; in a checkout, run: pip install ".[{extra}]"'
        ) from error
