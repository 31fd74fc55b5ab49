"""The profiler's switch."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

import jax

from drjax.runtime import console, files

_FIRST, _LAST = 5, 9  # By then a step is compiled, and the input has caught up.
Item = TypeVar("Item")


def traced(steps: Iterable[Item]) -> Iterator[Item]:
    """If `DRJAX_PROFILE` names a folder, the work on five of the steps is traced into it."""
    folder = os.environ.get("DRJAX_PROFILE")
    with contextlib.ExitStack() as stack:
        for number, item in enumerate(steps, 1):
            if folder and number == _FIRST:
                stack.callback(console.say, f"Profile: {folder}")
                options = jax.profiler.ProfileOptions()
                options.python_tracer_level = 0  # It can crash beside a checkpoint's threads.
                trace = jax.profiler.trace(files.local(folder), profiler_options=options)
                stack.enter_context(trace)
            yield item
            if number == _LAST:
                stack.close()
