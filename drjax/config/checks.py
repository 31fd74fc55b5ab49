"""The ranges that settings may have. Names are checked where they are looked up."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from drjax import errors


class Check(NamedTuple):
    holds: Callable[[Any], bool]
    allowed: str  # In words, to follow "use"

    def require(self, value: Any, label: str) -> None:
        """`label` is the name by which the user gave the value."""
        errors.require(self.holds(value), f"{label} is {value!r}; use {self.allowed}")


def between(low: float, high: float) -> Check:
    return Check(lambda value: low <= value <= high, f"{low} to {high}")


def at_least(low: float) -> Check:
    return Check(lambda value: value >= low, f"{low} or more")


def one_of(*names: str) -> Check:
    return Check(lambda value: value in names, f"{', '.join(names[:-1])} or {names[-1]}")


def numbers(count: int) -> Check:
    pattern = ",".join([r" *[+-]?(\d+\.?\d*|\.\d+) *"] * count)
    return Check(lambda text: bool(re.fullmatch(pattern, text)), f"{count} numbers between commas")


NOT_NEGATIVE = at_least(0)
POSITIVE = Check(lambda value: value > 0, "more than 0")
SHARE = between(0, 1)
SHARE_ABOVE_0 = Check(lambda value: 0 < value <= 1, "more than 0 and at most 1")
SHARE_UNDER_1 = Check(lambda value: 0 <= value < 1, "at least 0 and under 1")
SEED = between(0, 2**31 - 2)
IMAGE_SIZE = between(32, 2048)
PRECISION = one_of("auto", "float32", "bfloat16", "float16")
