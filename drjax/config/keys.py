"""The form in which each task declares its settings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from drjax.config import checks

Overlay = dict[str, Any]  # Values by dotted key


class Key(NamedTuple):
    """All that is known of a setting. The manual's reference page is made from these."""

    default: Any
    meaning: str
    check: checks.Check | None = None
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
