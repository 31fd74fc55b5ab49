"""The settings of each task, and those of the pipeline, which joins three of them."""

import math

from ml_collections import ConfigDict

from drjax import errors
from drjax.config import keys
from drjax.config.recipes import adapt, draug, grade, methods, simclr, sweep

STAGES = {"simclr": simclr.RECIPE, "draug": draug.RECIPE}


def _join(values: keys.Overlay, **stages: keys.Overlay) -> keys.Overlay:
    """Each stage's settings go under its name, but for those that it shares with grading."""
    joined = dict(values)
    for name, stage_values in stages.items():
        shared = keys.pick(stage_values, "seed", "data", "network")
        joined |= {
            f"{name}.{key}": value for key, value in stage_values.items() if key not in shared
        }
    return joined


_ON = {"enabled": keys.Key(True, "Whether this stage runs")}
RECIPES = {
    "grade": grade.RECIPE,
    "adapt": adapt.RECIPE,
    "sweep": sweep.RECIPE,
    **STAGES,
    "pipeline": keys.Recipe(
        keys=_join(grade.RECIPE.keys, **{n: _ON | recipe.keys for n, recipe in STAGES.items()}),
        presets={
            "paper": _join(
                grade.RECIPE.presets["paper"],
                **{n: recipe.presets["paper"] for n, recipe in STAGES.items()},
            ),
            "lora": _join({}, draug=draug.RECIPE.presets["lora"]),
            "cpu": _join(
                grade.RECIPE.presets["cpu"],
                simclr=simclr.RECIPE.presets["cpu"],
                draug={"enabled": False},
            ),
            "scratch": _join(
                grade.RECIPE.presets["cpu"],
                simclr=simclr.RECIPE.presets["cpu"],
                draug=draug.RECIPE.presets["scratch"],
            ),
        },
        demo=_join(grade.RECIPE.demo, **{name: recipe.demo for name, recipe in STAGES.items()}),
    ),
}


def defaults(preset: str = "", *, task: str = "grade") -> ConfigDict:
    """Returns the settings of a task: grade, simclr, draug, pipeline, adapt or sweep."""
    if task not in RECIPES:
        raise errors.unknown("task", task, RECIPES)
    chosen = RECIPES[task]
    if preset and preset not in chosen.presets:
        raise errors.unknown("preset", preset, chosen.presets)
    config = ConfigDict({"task": task})
    if task == "sweep":
        config.update({group.rstrip("."): ConfigDict() for group in sweep.OPEN_GROUPS})
    if task == "adapt":
        config[adapt.OPTIONS] = ConfigDict()
    return assign(config, chosen.defaults | chosen.presets.get(preset, {}))


def check(values: keys.Overlay) -> None:
    """Refuses the first of a config's values that is out of its range."""
    declared = RECIPES[values["task"]].keys
    declared = declared | keys.flatten(
        methods.OPTIONS.get(values.get("method.name", ""), {}), "method."
    )
    for name, value in values.items():
        if name not in declared:  # An option of the user's own method or adapter
            continue
        is_finite = not isinstance(value, float) or math.isfinite(value)
        errors.require(is_finite, f"{name} is {value}; use a finite number")
        if rule := declared[name].check:
            rule.require(value, name)


def assign(config: ConfigDict, values: keys.Overlay) -> ConfigDict:
    """Sets values by dotted key, and adds the groups that are missing."""
    for key, value in values.items():
        *groups, name = key.split(".")
        group = config
        for part in groups:
            if part not in group:
                group[part] = ConfigDict()
            group = group[part]
        group[name] = value
    return config


def stage(pipeline: ConfigDict, name: str) -> ConfigDict:
    """Returns the config with which a pipeline's stage would run by itself."""
    values, config = keys.flatten(pipeline.to_dict()), defaults(task=name)
    config.update_from_flattened_dict(
        {key: values.get(f"{name}.{key}", values.get(key)) for key in STAGES[name].defaults}
    )
    return config.lock()


def grading_stage(pipeline: ConfigDict, changes: keys.Overlay) -> ConfigDict:
    """Returns the grading config for the rest of a pipeline, once `changes` name its stages."""
    grading = {
        key: value for key, value in pipeline.to_dict().items() if key not in ("task", *STAGES)
    }
    return assign(defaults(), keys.flatten(grading) | changes).lock()


def is_demo(config: ConfigDict) -> bool:
    return not (config.data.root or config.get("unlabelled"))
