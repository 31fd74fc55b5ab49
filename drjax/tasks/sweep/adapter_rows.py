"""The config and the values with which each of a sweep's adapters runs."""

import inspect
from pathlib import Path
from typing import NamedTuple

from drjax import errors
from drjax.adapters import catalogue
from drjax.config import keys, loading
from drjax.config.recipes import adapt
from drjax.runtime import user_code

_USUAL_CONFIG = "gues"


class Adapter(NamedTuple):
    name: str  # As listed
    config: str  # With its preset
    overrides: keys.Overlay
    batch_size: int = 0  # If the sweep varies it


def expand(listed: str, sizes: list[int], given: keys.Overlay, preset: str) -> list[Adapter]:
    """`given` is for every adapter's run, but an option goes only to those that have it."""
    names = list(dict.fromkeys(map(catalogue.spell, keys.between_commas(listed))))
    options = keys.pick(given, adapt.OPTIONS)
    adapters, unused = [], set(options)
    for name in names:
        config, adapter = _with_config(name, preset)
        own = keys.flatten(loading.load(config, {}).config.to_dict())
        values = {key: x for key, x in given.items() if key not in options or key in own}
        unused -= set(values)
        values["adapter"] = adapter
        sized = [Adapter(name, config, values | {"stream.batch_size": n}, n) for n in sizes]
        adapters += sized or [Adapter(name, config, values)]
    if unused:
        raise errors.DrjaxError(f"no adapter's config has {min(unused)}; check adapt.{min(unused)}")
    return adapters


def _with_config(name: str, preset: str) -> tuple[str, str]:
    """The config of a listed adapter, and the value of its key `adapter`.

    The user's function runs with the config in its file, if that is the function's own.
    """
    usual = loading.with_preset(_USUAL_CONFIG, preset)
    *built_in, last = sorted(name.split("+"), key=lambda part: part not in catalogue.NAMES)
    if loading.split_preset(last)[0].endswith(".py") and not _names_function(last):
        config = loading.with_preset(last, preset)
        settings = loading.load(config, {}).config
        errors.require(settings.task == "adapt", f"{last} is no adapter's config; check adapters")
        return config, "+".join([*built_in, settings.adapter])
    reference = catalogue.parse(name).grading
    if not user_code.is_reference(reference):
        return usual, name
    file = _file_of(reference)
    if not file or b"get_config" not in file.read_bytes():
        return usual, name
    config = loading.with_preset(str(file), preset)
    named = catalogue.parse(loading.load(config, {}).config.get("adapter", "none")).grading
    is_its_own = named.rpartition(":")[2] == reference.rpartition(":")[2]
    return config if is_its_own else usual, name


def _names_function(entry: str) -> bool:
    return loading.split_preset(entry)[1] not in ("", *adapt.RECIPE.presets)


def _file_of(reference: str) -> Path | None:
    function, place = user_code.load(reference, "adapter", "adapters"), reference.rpartition(":")[0]
    file = place if place.endswith(".py") else getattr(inspect.getmodule(function), "__file__", "")
    return Path(file) if file else None
