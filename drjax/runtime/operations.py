"""Counts the floating-point operations of a program's products and convolutions, uncompiled."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

from drjax.runtime import platforms


def of(trace: Callable[[], jax.stages.Traced]) -> float:
    """For the stock operations, of which the CPU's own kernels need fewer."""
    with platforms.assume(platforms.STOCK):
        return _count(trace().jaxpr)


def of_call(function: Callable[..., Any], *arguments: Any) -> float:
    """The arguments may be shapes."""
    return of(lambda: jax.jit(function).trace(*arguments))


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
    inner = [x for x in settings.values() if isinstance(x, (core.Jaxpr, core.ClosedJaxpr))]
    return settings.get("length", 1) * sum(map(_count, inner))
