"""A function that the user names as `file.py:function` or `package.module:function`."""

import importlib.util
import inspect
import pkgutil
import re
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.runtime import files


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


def digest(reference: str) -> str:
    """Returns a digest of the function's file, and of the neighbours which that imports.

    It is empty if there is no such file.
    """
    place = reference.rpartition(":")[0]
    try:
        spec = None if place.endswith(".py") else importlib.util.find_spec(place)
    except (ImportError, ValueError):  # `load` says why.
        return ""
    first = Path(spec.origin if spec and spec.origin else place)
    waiting, texts = [first], {}
    while waiting:
        path = waiting.pop()
        if path.name not in texts and path.suffix == ".py" and path.is_file():
            texts[path.name] = text = path.read_bytes()
            modules = re.findall(rb"^\s*(?:from|import) +\.?(\w+)", text, re.MULTILINE)
            waiting += [first.with_name(f"{name.decode()}.py") for name in modules]
    return files.digest_of(list(texts.values())) if texts else ""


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
