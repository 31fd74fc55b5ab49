"""How steps are timed, each kind in a process of its own."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NamedTuple

WARMUP_STEPS = 3


class Workload(NamedTuple):
    batches: Iterator[Any]
    step: Callable[[Any], Any]  # Gives a scalar on the device; reading it waits for the work.
    num_images: int  # In a batch
    details: dict[str, Any]
    device_bytes: Callable[[], int | None]  # The peak so far; None on the CPU
    flops: Callable[[], float | None] = lambda: None  # Of a step


def on_cpu() -> bool:
    import jax  # PyTorch's processes do without it.

    return jax.default_backend() == "cpu"


def isolated(function: Any, *arguments: Any) -> Any:
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(workload: Workload, num_steps: int, num_warmups: int = WARMUP_STEPS) -> dict[str, Any]:
    """As the training loop does, it reads each step's result one step later."""
    firsts = []
    for _ in range(num_warmups):
        batch, started = next(workload.batches), time.perf_counter()
        workload.step(batch).item()
        firsts.append(time.perf_counter() - started)
    started, waited, results = time.perf_counter(), 0.0, []
    for _ in range(num_steps):
        asked = time.perf_counter()
        batch = next(workload.batches)
        waited += time.perf_counter() - asked
        results.append(workload.step(batch))
        if len(results) > 1:
            results.pop(0).item()
    results.pop().item()
    seconds = (time.perf_counter() - started) / num_steps
    peak, flops = workload.device_bytes() or _process_bytes(), workload.flops()
    return {
        "images_per_second": workload.num_images / seconds,
        "compile_seconds": max(firsts[0] - firsts[-1], 0),
        "peak_gib": peak / 2**30,
        "input_wait": waited / num_steps / seconds,
        "gflops": flops and flops / seconds / 1e9,
        **workload.details,
    }


def _process_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak
