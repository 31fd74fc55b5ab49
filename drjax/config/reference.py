"""The manual's page of keys, which `docs/generate.py` writes."""

from collections.abc import Mapping

from drjax.config import keys, settings
from drjax.config.recipes import methods

_INTRODUCTION = """# Config keys

Set a key with `--config.KEY=VALUE`, as [Training](training.md#configs-and-presets) shows. This page
is made from the code. A key with a star may change when a run resumes."""
_TASKS = {
    "grade": ("Grading", "The defaults are those of `configs/erm.py`."),
    "simclr": ("SimCLR", "In `configs/pipeline.py`, these keys start with `simclr.`."),
    "draug": ("DR-Aug", "In `configs/pipeline.py`, these keys start with `draug.`."),
    "adapt": ("Adaptation", "`options.NAME` is an option of your own adapter."),
    "sweep": (
        "Sweeps",
        "`run.KEY` sets a key of every training run that has it, and `adapt.KEY` one of every "
        "adapter's run.",
    ),
}


def page() -> str:
    grading, parts = settings.RECIPES["grade"].keys, [_INTRODUCTION]
    for task, (title, remark) in _TASKS.items():
        declared = settings.RECIPES[task].keys
        shared = [
            name for name in declared if task != "grade" and declared[name] == grading.get(name)
        ]
        parts += [f"## {title}", remark]
        if shared:
            parts.append(f"As in grading: {', '.join(f'`{name}`' for name in shared)}.")
        parts.append(_table({name: key for name, key in declared.items() if name not in shared}))
    parts.append("## The methods' options")
    for name, options in methods.OPTIONS.items():
        parts += [f"`configs/{name}.py`", _table(keys.flatten(options, "method."))]
    return "\n\n".join(parts)


def _table(declared: Mapping[str, keys.Key]) -> str:
    rows = ["| Key | Default | Meaning | Allowed |", "|---|---|---|---|"]
    for name, key in declared.items():
        mark, allowed = " *" if key.may_change else "", key.check.allowed if key.check else ""
        rows.append(f"| `{name}`{mark} | {_shown(key.default)} | {key.meaning} | {allowed} |")
    return "\n".join(rows)


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f"`{value}`" if value else ""
    return f"{value:g}"
