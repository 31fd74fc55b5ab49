"""Estimates the memory of a training step from its traced program, without compiling it.

XLA fuses elementwise operations into their neighbours. So an array takes memory only if a matrix
multiplication, a convolution or a reduction reads or writes it, and only until its last use.
"""

import collections
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
from jax.extend import core

from drjax.models import kernels

_UNFUSED = "dot_general", "conv_general_dilated", "reduce_sum", "reduce_max"
_HEAVY = _UNFUSED[:2]


class Need(NamedTuple):
    """Sizes in bytes, over all devices."""

    state: int  # The weights, the optimizer's state and the batch
    activations: int  # At their peak, with the gradients
    without_scores: int  # The same with cuDNN's attention, which stores no scores


def of(step: jax.stages.Traced, is_half: bool) -> Need:
    """With `is_half`, activations that were traced as float32 count as 16 bits."""
    program, item_limit = step.jaxpr.jaxpr, 2 if is_half else 4
    return Need(
        state=sum(_bytes(variable, 4) for variable in program.invars),
        activations=_peak(program, item_limit, stores_scores=True),
        without_scores=_peak(program, item_limit, stores_scores=False),
    )


def inner_programs(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        for part in value if isinstance(value, tuple) else [value]:
            if isinstance(part, core.Jaxpr | core.ClosedJaxpr):
                yield getattr(part, "jaxpr", part)


def _peak(program: Any, item_limit: int, stores_scores: bool) -> int:
    def is_skipped(equation: Any) -> bool:
        scope = str(equation.source_info.name_stack)
        return not stores_scores and kernels.ATTENTION_SCORES in scope

    stored: set[Any] = set()
    for equation in program.eqns:
        if not is_skipped(equation) and (
            equation.primitive.name in _UNFUSED or _is_heavy(equation)
        ):
            stored.update(_inputs(equation), equation.outvars)
    # A fused value is computed from stored ones wherever it is used, which keeps those alive.
    behind: dict[Any, set[Any]] = {}
    first_use, last_use = {}, {}
    for time, equation in enumerate(program.eqns):
        read = set().union(*(behind.get(variable, ()) for variable in _inputs(equation)))
        last_use.update(dict.fromkeys(read, time))
        for variable in equation.outvars:
            if variable in stored:
                first_use[variable] = last_use[variable] = time
            behind[variable] = {variable} if variable in stored else read
    changes: dict[int, int] = collections.defaultdict(int)
    for variable, time in first_use.items():
        changes[time] += _bytes(variable, item_limit)
        changes[last_use[variable] + 1] -= _bytes(variable, item_limit)
    peak = alive = 0
    for time, equation in enumerate(program.eqns):
        alive += changes[time]
        inner = [] if is_skipped(equation) else inner_programs(equation)
        within = max((_peak(part, item_limit, stores_scores) for part in inner), default=0)
        peak = max(peak, alive + within)
    return peak


def _is_heavy(equation: Any) -> bool:
    inner = (part for program in inner_programs(equation) for part in program.eqns)
    return equation.primitive.name in _HEAVY or any(map(_is_heavy, inner))


def _inputs(equation: Any) -> list[Any]:
    return [variable for variable in equation.invars if not isinstance(variable, core.Literal)]


def _bytes(variable: Any, item_limit: int) -> int:
    return math.prod(variable.aval.shape) * min(variable.aval.dtype.itemsize, item_limit)
