"""From a config's name and the user's values to the settings of a run."""

import difflib
import itertools
import re
import runpy
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from drjax import errors, files
from drjax.config import checks, recipe, settings, sweep

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Experiment(NamedTuple):
    name: str  # Such as `dgadr` or `dgadr-cpu`
    config: ConfigDict
    grader: Callable[..., Any] | None = None  # A function that was given as `model`


def load(reference: str, overrides: Mapping[str, Any]) -> Experiment:
    """Loads `path[:preset]`, applies the demo overlay if there is no data, then `overrides`."""
    file, preset = re.findall(r"(?s)\A(.*?)(?::(\w+))?\Z", reference)[0]
    path = _find(file)
    config = _execute(path, preset)
    _check_keys(config, path)
    current = recipe.flatten(config.to_dict())
    errors.require("task" not in overrides, "task follows from the config file; name another file")
    grader = overrides["model"] if callable(overrides.get("model")) else None
    if grader:
        overrides = {**overrides, "model": getattr(grader, "__name__", type(grader).__name__)}
    for key, other in itertools.product(overrides, (*current, *overrides)):
        errors.require(not other.startswith(f"{key}."), f"{key} is a group; name a key, as {other}")
    values = {key: _convert(key, value, current) for key, value in overrides.items()}
    errors.require(
        values.get("data.root") != "", "data.root is empty; name a folder, or omit it for the demo"
    )
    for key in [key for key in values if key.endswith("train.num_epochs")]:
        values.setdefault(key.replace("epochs", "steps"), 0)  # Or a preset's steps would win.
    demo = settings.RECIPES[config.task].demo
    with config.ignore_type():  # A sweep passes its runs' values on as it was given them.
        settings.assign(config, values)
        if settings.is_demo(config):
            settings.assign(config, demo | values)
    config.update_from_flattened_dict(_absolute(_own(config)))
    if config.get("model") and not grader:
        config.model = _absolute_function(config.model)
    if ".py:" in config.get("method", {}).get("name", ""):
        config.method.name = _absolute_function(config.method.name)
    checks.check(_own(config))
    return Experiment("-".join(filter(None, [path.stem, preset])), config.lock(), grader)


def between_commas(listed: str) -> list[str]:
    return [part.strip() for part in listed.split(",") if part.strip()]


def _is_passed_on(key: str, values: Mapping[str, Any]) -> bool:
    """Whether a key is for a sweep's runs, which check it."""
    return values["task"] == "sweep" and key.startswith(sweep.OPEN_GROUPS)


def _own(config: ConfigDict) -> recipe.Overlay:
    values = recipe.flatten(config.to_dict())
    return {key: value for key, value in values.items() if not _is_passed_on(key, values)}


def _absolute(values: recipe.Overlay) -> recipe.Overlay:
    """The folders among the settings, spelled alike from any working directory."""

    def resolve(name: str) -> str:
        return name if files.is_bucket(name) else str(files.local(name).resolve())

    resolved = {}
    for key, value in values.items():
        if key.endswith(("unlabelled", "quality_labels")):
            resolved[key] = ",".join(map(resolve, between_commas(value)))
        elif key.endswith(("data.root", "data.synthetic", "diffusion.reuse")) and value:
            resolved[key] = (
                resolve(value) if key == "data.root" else str(files.local(value).resolve())
            )
        elif key.endswith("diffusion.model") and value and files.local(value).is_dir():
            resolved[key] = resolve(value)
    return resolved


def _absolute_function(name: str) -> str:
    """A path, or the file in `file.py:function`. A module's name stays as it is."""
    place, function = re.findall(r"(?s)\A(.*?)((?<=\.py):\w+)?\Z", name)[0]
    path = files.local(place)
    return f"{path.resolve()}{function}" if path.exists() else name


def _find(name: str) -> Path:
    path = files.local(name)
    if path.is_file():
        return path
    # A wheel has the configs inside the package, and a checkout beside it.
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    shipped = {f"configs/{config.name}": config for config in folder.glob("*.py")}
    key = f"configs/{path.name.removesuffix('.py')}.py"
    if key not in shipped or path.parent not in (Path(), Path("configs")):
        raise errors.unknown("config file", key if path.parent == Path() else name, shipped)
    return shipped[key]


def _execute(path: Path, preset: str) -> ConfigDict:
    errors.require(path.suffix == ".py", f"{path} is not a Python file; see configs/dgadr.py")
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        config = get_config and (get_config(preset) if preset else get_config())
    except (AttributeError, ImportError, KeyError, NameError, SyntaxError, TypeError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = "".join(f", line {f.lineno}" for f in frames if f.filename == str(path))
        raise errors.DrjaxError(f"{path}{where}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise errors.DrjaxError(f"{path} needs a get_config() that returns its config")
    return config


def _check_keys(config: ConfigDict, path: Path) -> None:
    """A mistyped key in a config file would otherwise be added, and never read."""
    found = recipe.flatten(config.to_dict())
    known = recipe.flatten(settings.defaults(task=found.get("task", "grade")).to_dict())
    for key in found:
        # A grading method checks its own options.
        is_option = key.startswith("method.") and "method.name" in known
        if key not in known and not is_option and not _is_passed_on(key, known):
            raise unknown_key(key, known)
    errors.require(
        set(known) <= set(found), f"{path} lacks settings; start from drjax.config.defaults()"
    )


def unknown_key(key: str, known: Mapping[str, Any]) -> errors.DrjaxError:
    """Also finds the right name in the wrong group, such as `batch_size`."""
    groups = {name.rpartition(".")[2]: name for name in reversed(list(known))}
    if known.get("task") == "sweep" and key in settings.RECIPES["pipeline"].defaults:
        remedy = "use seeds" if key == "seed" else f"for its runs, use run.{key}"
        return errors.DrjaxError(f"a sweep has no key {key!r}; {remedy}")
    in_stage = [name for name in known if name.endswith(f".{key}")][:1]
    nearest = (
        in_stage
        or difflib.get_close_matches(key, known, 1, cutoff=0.85)
        or [groups[name] for name in difflib.get_close_matches(key.rpartition(".")[2], groups, 1)]
    )
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
    return errors.DrjaxError(f"unknown config key {key!r}; {remedy}")


def _convert(key: str, value: Any, current: dict[str, Any]) -> Any:
    """Gives `value`, which may be text from the command line, the type of the key's own."""
    if _is_passed_on(key, current):
        errors.require(key.rpartition(".")[0] not in current, f"unknown config key {key!r}")
        return value if isinstance(value, bool | int | float) else _as_text(value)
    if key not in current:
        raise unknown_key(key, current)
    kind = type(current[key])
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    errors.require(kind in wanted, f"{key} can only be set in the config file")
    text = _as_text(value)
    try:
        return _BOOLEANS[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise errors.DrjaxError(f"{key} is {value!r}; use {wanted[kind]}") from None


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value)
