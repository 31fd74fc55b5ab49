"""Restarts the command with glibc's allocator set up for XLA's CPU backend.

XLA maps its scratch memory anew at every step, and faulting it in 4 KiB at a time is a fifth
of a step. With huge pages that cost all but vanishes. glibc takes the setting only from the
environment that a process starts with.

`mallopt` is no substitute. It can keep the scratch memory on the heap, but glibc seldom reuses
a freed aligned block for the next of its size, so the heap grows by gigabytes a step.
"""

import os
import sys
from pathlib import Path

TUNABLES = ":".join(
    f"glibc.malloc.{name}={value}"
    for name, value in {
        "hugetlb": 1,
        # Blocks under 32 MiB come from heaps that stay mapped from step to step.
        "mmap_threshold": 32 << 20,
        "top_pad": 64 << 20,
        "trim_threshold": 1 << 30,
    }.items()
)


def restart() -> None:
    """Returns only if the user has set GLIBC_TUNABLES, or drjax is not the program itself."""
    program = Path(sys.orig_argv[-len(sys.argv) :][0]).name
    is_command = program in ("drjax", "drjax.main")
    if is_command and sys.platform == "linux" and "GLIBC_TUNABLES" not in os.environ:
        environment = {**os.environ, "GLIBC_TUNABLES": TUNABLES}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
