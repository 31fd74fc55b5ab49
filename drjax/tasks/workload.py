"""What a task has planned: the work itself, and its size, which `--plan` prints."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from drjax.graders import model
from drjax.models import classifier
from drjax.runtime import platforms
from drjax.training import loop, step

# The operations a second that the estimate assumes. A GPU's is about a tenth of its peak. A TPU's
# is a fifth of its eight chips' peak, and has not been measured.
_RATES = {"a TPU v5e-8": 8 * 40e12, "an H100": 100e12, "a T4": 7e12, "two CPU cores": 0.1e12}


class Stage(NamedTuple):
    title: str
    num_steps: int | None  # None if it follows from a run that is yet to be done
    step_operations: float | None = None  # None if it is not counted

    @property
    def num_operations(self) -> float:
        return (self.num_steps or 0) * (self.step_operations or 0)


@dataclasses.dataclass(frozen=True)
class Work:
    """What is left when every check has passed. Calling it does it."""

    run: Callable[[], None]
    stages: Callable[[], list[Stage]] = list  # It traces programs, so a run never calls it.

    def __call__(self) -> None:
        self.run()


def training(title: str, job: loop.Job) -> Stage:
    (batch,) = job.batches(0, 1)
    each = operations(lambda: step.trace(job.method, job.optimizer, batch))
    return Stage(f"{title}, in batches of {len(batch.image)}", job.num_steps, each)


def describe(stages: Sequence[Stage]) -> str:
    if not stages:
        return "Nothing is left to compute."
    rows = [("Stage", "Steps", "Operations"), *map(_cells, stages)]
    width = max(len(title) for title, _, _ in rows)
    lines = [f"{title:<{width}}  {steps:>10}  {count:>11}" for title, steps, count in rows]
    total = sum(stage.num_operations for stage in stages)
    lines.append(f"In all {total:.1e} operations from the start, which take about:")
    for device, rate in _RATES.items():
        hours = _hours(total / rate / 3600)
        lines.append(f"  {hours} hours on {device}, at an assumed {rate / 1e12:g} TFLOP/s")
    lines.append(
        "Only matrix multiplications and convolutions count, and an accelerator's rate is for "
        "half precision. Preparing, compiling, saving and small batches add to the time, and "
        "several devices share it."
    )
    return "\n".join(lines)


def _cells(stage: Stage) -> tuple[str, str, str]:
    steps = "" if stage.num_steps is None else f"{stage.num_steps:,}"
    count = "not counted" if stage.step_operations is None else f"{stage.num_operations:.1e}"
    return stage.title, steps, count


def _hours(hours: float) -> str:
    """Rounds to two digits, as the rate is a guess."""
    return f"{float(f'{hours:.2g}'):,g}" if hours >= 0.01 else "under 0.01"


def operations(trace: Callable[[], jax.stages.Traced]) -> float:
    """Counts the floating-point operations of a program's matrix multiplications and convolutions.

    Nothing is compiled. The count is for the stock kernels; the CPU's own need fewer.
    """
    with platforms.assume(platforms.STOCK):
        return _count(trace().jaxpr)


def operations_of_call(function: Callable[..., Any], *arguments: Any) -> float:
    """Counts the operations of a call, whose arguments may be shapes."""
    return operations(lambda: jax.jit(function).trace(*arguments))


def grading_operations(spec: model.Spec) -> float:
    """Counts the operations of grading one photograph, with its mirror images."""
    variables = classifier.variable_shapes(model.network({"params": {}}, spec))
    crops = jax.ShapeDtypeStruct((1, spec.crop_size, spec.crop_size, 3), np.uint8)
    return operations_of_call(functools.partial(model.logits, spec=spec), variables, crops)


def _count(program: Any) -> float:
    return sum(map(_of_equation, program.eqns))


def _of_equation(equation: Any) -> float:
    name, settings = equation.primitive.name, equation.params
    if name == "dot_general":
        (summed_axes, _), _ = settings["dimension_numbers"]
        shape = equation.invars[0].aval.shape
        return 2.0 * equation.outvars[0].aval.size * math.prod(shape[axis] for axis in summed_axes)
    if name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        num_terms = kernel.size / kernel.shape[settings["dimension_numbers"].rhs_spec[0]]
        # A transposed convolution spreads its input out with zeros, which cost nothing.
        return 2.0 * equation.outvars[0].aval.size * num_terms / math.prod(settings["lhs_dilation"])
    if name == "cond":
        return max(map(_count, settings["branches"]))
    # A loop of unknown length counts once.
    inner = [part for part in settings.values() if isinstance(part, core.Jaxpr | core.ClosedJaxpr)]
    return settings.get("length", 1) * sum(map(_count, inner))
