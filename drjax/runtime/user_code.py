"""A function that the user names as `file.py:function` or `package.module:function`."""

import inspect
import pkgutil
import re
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from drjax import errors


def is_reference(name: str) -> bool:
    return bool(re.search(r".:[\w.]+$", name))


def load(reference: str, role: str, key: str) -> Callable[..., Any]:
    """`role` says what the function is, and `key` where the user named it."""
    place, _, name = reference.rpartition(":")
    is_file = place.endswith(".py")
    errors.require(not is_file or Path(place).is_file(), f"there is no file {place}; check {key}")
    try:
        if is_file:
            sys.path.append(str(Path(place).parent))  # As a script, it may import its neighbours.
            function = runpy.run_path(place).get(name)
        else:
            function = pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        message = f"loading the {role} {reference} raised {type(error).__name__}: {error}"
        raise errors.DrjaxError(message) from error
    if not callable(function):
        raise errors.DrjaxError(f"{place} has no function {name!r}; check {key}")
    return function


def require_options(
    make: Callable[..., Any], options: Mapping[str, Any], what: str, remedy: str
) -> None:
    """Refuses options that `make(setup, **options)` does not take, or that it lacks."""
    try:
        inspect.signature(make).bind(None, **options)
    except TypeError as error:
        raise errors.DrjaxError(f"{what} {error}; {remedy}") from error


def require_pair(made: Any, what: str, names: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    is_pair = isinstance(made, tuple) and len(made) == 2 and all(map(callable, made))
    errors.require(is_pair, f"{what} must return its two functions, {names}")
    return made
