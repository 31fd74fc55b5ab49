"""The form in which each task declares its settings, and the ranges that they may have."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from drjax import errors

Overlay = dict[str, Any]  # Values by dotted key


class Check(NamedTuple):
    holds: Callable[[Any], bool]
    allowed: str  # In words, to follow "use"

    def require(self, value: Any, label: str) -> None:
        """`label` is the name by which the user gave the value."""
        errors.require(self.holds(value), f"{label} is {value!r}; use {self.allowed}")


class Key(NamedTuple):
    """All that is known of a setting. The manual's reference page is made from these."""

    default: Any
    meaning: str
    check: Check | None = None
    may_change: bool = False  # When a run resumes


class Recipe(NamedTuple):
    keys: dict[str, Key]  # By dotted name
    presets: dict[str, Overlay]
    demo: Overlay  # What shrinks the task onto phantoms

    @property
    def defaults(self) -> Overlay:
        return {name: key.default for name, key in self.keys.items()}

    def may_change(self, name: str) -> bool:
        return name in self.keys and self.keys[name].may_change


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


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Overlay:
    """Returns the values of nested settings by dotted key."""
    flat: Overlay = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def pick(values: Overlay, *names: str) -> Overlay:
    """Returns the values of the named keys and groups."""
    groups = tuple(f"{name}." for name in names)
    return {key: value for key, value in values.items() if key in names or key.startswith(groups)}


def with_defaults(declared: Mapping[str, Key], defaults: Overlay) -> dict[str, Key]:
    """Returns the keys of another task that `defaults` names, with these defaults."""
    return {name: declared[name]._replace(default=value) for name, value in defaults.items()}


def between_commas(listed: str) -> list[str]:
    return [part.strip() for part in listed.split(",") if part.strip()]
