"""SIGTERM, with which a machine announces its preemption."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from drjax import errors
from drjax.runtime import mesh


def _stop(*_: Any) -> None:
    raise errors.Stopped


def on_sigterm() -> contextlib.AbstractContextManager[None]:
    """Unwinds the run as Ctrl-C does, unless the program has a handler of its own."""
    return _replacing(signal.SIG_DFL, _stop)


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Holds SIGTERM back until the block ends, and gives a loop the question to ask at each step.

    All hosts get the same answer, though only one may have had the signal.
    """
    is_signalled = is_agreed = False
    vote: Any = False

    def note(*_: Any) -> None:
        nonlocal is_signalled
        is_signalled = True

    def should_stop() -> bool:
        nonlocal is_agreed, vote
        if jax.process_count() == 1:
            return is_signalled
        # Reading the vote of one step back lets the devices work on meanwhile.
        is_agreed = bool(vote)
        vote = jnp.any(mesh.put(np.full(jax.device_count(), is_signalled), mesh.split()))
        return is_agreed

    with _replacing(_stop, note):
        yield should_stop
    if is_signalled or is_agreed:
        raise errors.Stopped(is_agreed)


@contextlib.contextmanager
def _replacing(old: Any, new: Callable[..., None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if is_main and signal.getsignal(signal.SIGTERM) is old:
            signal.signal(signal.SIGTERM, new)
            stack.callback(signal.signal, signal.SIGTERM, old)
        yield
