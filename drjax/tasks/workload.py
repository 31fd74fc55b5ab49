"""What a task has planned: the work itself, and its size, which `--plan` prints."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from drjax.graders import model
from drjax.models import classifier
from drjax.runtime import platforms
from drjax.training import loop, memory, step


class Device(NamedTuple):
    rate: float  # The operations a second that the estimate assumes
    memory: float = 0  # The bytes that JAX takes of each chip; 0 if it is not known
    num_chips: int = 1
    has_fused_attention: bool = False


# A GPU's rate is about a tenth of its peak. A TPU's is a fifth, and has not been measured.
_DEVICES = {
    "a TPU v5e-8": Device(8 * 40e12, 15 * 2**30, num_chips=8),
    "an H100": Device(100e12, 59.3 * 2**30, has_fused_attention=True),
    "a T4": Device(7e12, 11.1 * 2**30),
    "two CPU cores": Device(0.1e12),
}
_HEADROOM = 0.7  # The share of the free memory that a suggested micro-batch aims to fill


class Footprint(NamedTuple):
    """A training step's memory, and the settings that gave it."""

    need: memory.Need
    micro_batch_size: int  # The batch's size, if it is not split
    has_remat: bool
    is_half: bool

    def on(self, device: Device) -> float:
        """Returns the bytes on each chip."""
        is_fused = device.has_fused_attention and self.is_half
        activations = self.need.without_scores if is_fused else self.need.activations
        return self.need.state + activations / device.num_chips


class Stage(NamedTuple):
    title: str
    num_steps: int | None  # None if it follows from a run that is yet to be done
    step_operations: float | None = None  # None if it is not counted
    footprint: Footprint | None = None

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


def training(title: str, job: loop.Job, config: ConfigDict) -> Stage:
    (batch,) = job.batches(0, 1)
    with platforms.assume(platforms.STOCK):
        traced = step.trace(job.method, job.optimizer, batch)
    is_half = config.network.precision != "float32"  # On an accelerator, `auto` is half.
    footprint = Footprint(
        need=memory.of(traced, is_half),
        micro_batch_size=config.train.micro_batch_size or config.train.batch_size,
        has_remat=config.network.remat,
        is_half=is_half,
    )
    title = f"{title}, in batches of {len(batch.image)}"
    return Stage(title, job.num_steps, _count(traced.jaxpr), footprint)


def describe(stages: Sequence[Stage]) -> str:
    if not stages:
        return "Nothing is left to compute."
    rows = [("Stage", "Steps", "Operations"), *map(_cells, stages)]
    width = max(len(title) for title, _, _ in rows)
    lines = [f"{title:<{width}}  {steps:>10}  {count:>11}" for title, steps, count in rows]
    total = sum(stage.num_operations for stage in stages)
    lines.append(f"In all {total:.1e} operations from the start, which take about:")
    footprints = [stage.footprint for stage in stages if stage.footprint]
    for name, device in _DEVICES.items():
        hours = _hours(total / device.rate / 3600)
        line = f"  {hours} hours on {name}, at an assumed {device.rate / 1e12:g} TFLOP/s"
        if footprints and device.memory:
            largest = max(footprints, key=lambda footprint: footprint.on(device))
            needed = largest.on(device)
            room = f"about {needed / 2**30:.1f} of {device.memory / 2**30:.0f} GiB"
            if needed <= device.memory:
                line += f"; a step fits, with {room}"
            else:
                line = f"  On {name} a step does not fit, as it needs {room}; "
                line += _remedy(largest, device)
        lines.append(line)
    lines.append(
        "Only matrix multiplications and convolutions count, and an accelerator's rate is for "
        "half precision. Preparing, compiling, saving and small batches add to the time, and "
        "several devices share it. Memory is estimated only for training a grader and for SimCLR."
    )
    return "\n".join(lines)


def _remedy(footprint: Footprint, device: Device) -> str:
    """Takes the activations to shrink with the micro-batch, which most of them do."""
    state, size = footprint.need.state, footprint.micro_batch_size
    if state >= _HEADROOM * device.memory:
        return "use a smaller backbone, or tune less of it with network.low_rank"
    largest = size * _HEADROOM * (device.memory - state) / (footprint.on(device) - state)
    smaller = [n for n in range(device.num_chips, size, device.num_chips) if size % n == 0]
    if fitting := [n for n in smaller if n <= largest]:
        return f"plan again with --config.train.micro_batch_size={fitting[-1]}"
    flags = [f"--config.train.micro_batch_size={smaller[0]}"] if smaller else []
    if not footprint.has_remat:
        flags.append("--config.network.remat=true")
    if flags:
        return f"plan again with {' '.join(flags)}"
    return "lower network.image_size or train.batch_size"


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
    return settings.get("length", 1) * sum(map(_count, memory.inner_programs(equation)))
