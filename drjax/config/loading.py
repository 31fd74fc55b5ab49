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

from drjax import errors
from drjax.config import keys, settings
from drjax.config.recipes import adapt, grade, sweep
from drjax.runtime import files

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Experiment(NamedTuple):
    name: str  # Such as `dgadr` or `dgadr-cpu`
    config: ConfigDict
    grader: Callable[..., Any] | None = None  # A function that was given as `model`


def load(given: files.PathLike | ConfigDict, overrides: Mapping[str, Any]) -> Experiment:
    """Loads `path[:preset]`, applies the demo overlay if there is no data, then `overrides`."""
    if isinstance(given, ConfigDict):
        config = ConfigDict(given.to_dict())
        _check_keys(config, "the config")
        name, chosen = config.task, _chosen_values(config)
    else:
        file, preset = split_preset(str(given))
        path = _find(file)
        config = _execute(path, preset)
        _check_keys(config, str(path))
        name, chosen = f"{path.stem}-{preset}" if preset else path.stem, {}
    grader = overrides["model"] if callable(overrides.get("model")) else None
    if grader:
        overrides = {**overrides, "model": getattr(grader, "__name__", type(grader).__name__)}
    values = _read_overrides(overrides, keys.flatten(config.to_dict()))
    with config.ignore_type():  # A sweep passes its runs' values on as it was given them.
        settings.assign(config, values)
        if settings.is_demo(config):
            settings.assign(config, _demo(config) | chosen | values)
    config.update_from_flattened_dict(absolute_paths(_own_values(config)))
    if grader:
        config.model = overrides["model"]  # A function's name is no path.
    settings.check(_own_values(config))
    return Experiment(name, config.lock(), grader)


def split_preset(reference: str) -> tuple[str, str]:
    """Returns the file and the preset of `path:preset`. The preset may be absent."""
    file, colon, preset = reference.rpartition(":")
    if colon and re.fullmatch(r"\w+", preset):
        return file, preset
    return reference, ""


def with_preset(reference: str, preset: str) -> str:
    """A preset that the reference names itself comes first."""
    _, has_its_own = split_preset(reference)
    return f"{reference}:{preset}" if preset and not has_its_own else reference


def _demo(config: ConfigDict) -> keys.Overlay:
    """Returns the task's demo overlay, with a backbone that suits the config."""
    overlay, network = settings.RECIPES[config.task].demo, config.get("network", {})
    if ".py:" in network.get("backbone", ""):  # The user's own network is what they want to try.
        return overlay | {"network.backbone": network.backbone}
    if network.get("pooling") == "token":
        return overlay | {"network.backbone": "random:tiny_vit"}
    return overlay


def _chosen_values(config: ConfigDict) -> keys.Overlay:
    """Returns the values that a program has set, which the demo overlay must not undo."""
    recipe = settings.RECIPES[config.task]
    offered = [recipe.defaults, *recipe.presets.values()]
    values = keys.flatten(config.to_dict())
    return {
        key: value
        for key, value in values.items()
        if all(value != other.get(key) for other in offered)
    }


def _read_overrides(overrides: Mapping[str, Any], current: keys.Overlay) -> keys.Overlay:
    errors.require("task" not in overrides, "task follows from the config file; name another file")
    for key, other in itertools.product(overrides, (*current, *overrides)):
        errors.require(not other.startswith(f"{key}."), f"{key} is a group; name a key, as {other}")
    values = {key: _convert(key, value, current) for key, value in overrides.items()}
    errors.require(
        values.get("data.root") != "", "data.root is empty; name a folder, or omit it for the demo"
    )
    for key in list(values):
        if key.endswith("train.num_epochs"):
            values.setdefault(key.replace("epochs", "steps"), 0)  # Or a preset's steps would win.
    return values


def _is_passed_on(key: str, values: Mapping[str, Any]) -> bool:
    """Returns whether a key is for a sweep's runs, which check it."""
    return values["task"] == "sweep" and key.startswith(sweep.OPEN_GROUPS)


def _own_values(config: ConfigDict) -> keys.Overlay:
    values = keys.flatten(config.to_dict())
    return {key: value for key, value in values.items() if not _is_passed_on(key, values)}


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
        arguments = [preset] if preset else []
        config = get_config(*arguments) if get_config else None
    except (AttributeError, ImportError, KeyError, NameError, SyntaxError, TypeError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = "".join(f", line {f.lineno}" for f in frames if f.filename == str(path))
        raise errors.DrjaxError(f"{path}{where}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise errors.DrjaxError(f"{path} needs a get_config() that returns its config")
    return config


def _check_keys(config: ConfigDict, name: str) -> None:
    """A mistyped key in a config file would otherwise be added, and never read."""
    given = keys.flatten(config.to_dict())
    declared = keys.flatten(settings.defaults(task=given.get("task", "grade")).to_dict())
    for key in given:
        # A grading method and a user's adapter check their own options.
        is_option = key.startswith("method.") and "method.name" in declared
        is_option |= key.startswith(f"{adapt.OPTIONS}.") and "adapter" in declared
        if key not in declared and not is_option and not _is_passed_on(key, declared):
            raise unknown_key(key, declared)
    errors.require(
        set(declared) <= set(given), f"{name} lacks settings; start from drjax.config.defaults()"
    )


def unknown_key(key: str, declared: Mapping[str, Any]) -> errors.DrjaxError:
    """Suggests the nearest key, even the right name in the wrong group, such as `batch_size`."""
    if declared.get("task") == "sweep" and key in settings.RECIPES["pipeline"].keys:
        remedy = "use seeds" if key == "seed" else f"for its runs, use run.{key}"
        return errors.DrjaxError(f"a sweep has no key {key!r}; {remedy}")
    nearest = _nearest(key, list(declared))
    remedy = f"did you mean {nearest!r}?" if nearest else f"choose from {', '.join(declared)}"
    return errors.DrjaxError(f"unknown config key {key!r}; {remedy}")


def _nearest(key: str, names: list[str]) -> str | None:
    """Returns a key that has this one as its ending, or else one that is spelled alike."""
    for name in names:
        if name.endswith(f".{key}"):
            return name
    if close := difflib.get_close_matches(key, names, 1, cutoff=0.85):
        return close[0]
    endings = [name.rpartition(".")[2] for name in names]
    close = difflib.get_close_matches(key.rpartition(".")[2], endings, 1)
    return names[endings.index(close[0])] if close else None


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


def absolute_paths(values: keys.Overlay) -> keys.Overlay:
    """Returns the values that name files or folders, spelled alike from any working directory."""
    resolved = {}
    for key, value in values.items():
        if not value or not isinstance(value, str):
            continue
        if key == "data.unlabelled":
            resolved[key] = ",".join(map(_word_or_folder, keys.between_commas(value)))
        elif key.endswith(("unlabelled", "quality_labels", "findings.oedema")):
            resolved[key] = ",".join(map(_folder_or_bucket, keys.between_commas(value)))
        elif key == "data.root":
            resolved[key] = _folder_or_bucket(value)
        elif key.endswith(("data.synthetic", "diffusion.reuse", "findings.lesions")) or (
            key.endswith(("diffusion.model", "diffusion.autoencoder"))
            and files.local(value).is_dir()
        ):
            resolved[key] = str(files.local(value).resolve())
        elif key in ("model", "network.start"):
            resolved[key] = _function(value) if ".py:" in value else _if_present(value)
        elif key in ("method.name", "network.backbone", "network.head"):
            resolved[key] = _function(value)
        elif key == "method.teacher" and values.get("method.name") == "distill":
            resolved[key] = ",".join(map(_if_present, keys.between_commas(value)))
        elif key == "grader.code" or (key, values.get("method.name")) == ("method.code", "distill"):
            names = map(_if_present, keys.between_commas(value))
            resolved[key] = ",".join(map(_function, names))
        elif key == "adapter":
            resolved[key] = "+".join(map(_function, value.split("+")))
    return resolved


def _word_or_folder(name: str) -> str:
    is_word = name.lower() in (grade.SOURCES, grade.TARGET)
    return name.lower() if is_word else _folder_or_bucket(name)


def _folder_or_bucket(name: str) -> str:
    return name if files.is_bucket(name) else str(files.local(name).resolve())


def _function(name: str) -> str:
    """Resolves the file in `file.py:function`. Any other name stays as it is."""
    file, _, function = name.rpartition(":")
    return f"{_if_present(file)}:{function}" if file.endswith(".py") else name


def _if_present(name: str) -> str:
    path = files.local(name)
    return str(path.resolve()) if path.exists() else name
