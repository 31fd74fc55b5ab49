"""Writes the manual's reference pages from the code: `python docs/generate.py`."""

import argparse
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import drjax
from drjax import predictor
from drjax.commands import arguments, experiment
from drjax.config import reference

_PYTHON = """# Python

These functions, the commands, the keys, and what [a method or adapter](extending.md) gets are
public. Every other name is internal. This page is made from the docstrings.

```python
import drjax

grader = drjax.load()
grades = grader.predict("photos/")  # A pandas table, as drjax predict writes it
```

Bad input raises `drjax.DrjaxError`, with one line that names the cause and the remedy. The library
prints nothing, and logs to the logger `drjax`. Set that to `logging.INFO` to see progress.

drjax points JAX's compilation cache at its own folder, unless you have set one. It sets
`NO_GCE_CHECK` and `ORT_DISABLE_TELEMETRY` when it needs TFDS or ONNX Runtime, and it imports
OpenVINO without its converter. So none of them contacts a host."""
_COMMANDS = """# Commands

`drjax` and `python -m drjax.main` are the same program. Bad input gets one line and the status 1.
This page is made from the commands' own help."""


def python_page() -> str:
    public: dict[str, Callable[..., Any]] = {"drjax.run": drjax.run, "drjax.load": drjax.load}
    for name in "predict", "visits", "embed", "explain":
        public[f"grader.{name}"] = getattr(predictor.Predictor, name)
    public["drjax.config.defaults"] = drjax.config.defaults
    for module in drjax.parts, drjax.losses:
        public |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return "\n\n".join([_PYTHON, *(_function(*entry) for entry in public.items())])


def commands_page() -> str:
    parsers = {"drjax --config": experiment.make_parser()}
    parsers |= {f"drjax {name}": make() for name, make in arguments.COMMANDS.items()}
    return "\n\n".join([_COMMANDS, *(_command(*entry) for entry in parsers.items())])


PAGES = {"keys.md": reference.page, "python.md": python_page, "commands.md": commands_page}


def _function(name: str, function: Callable[..., Any]) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = inspect.getdoc(function) or ""
    text = re.sub(r"(?m)^Args:\n", "", text).replace("Returns:\n", "It returns:\n")
    text = re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", text)
    text = re.sub(r"\n {4,}", " ", text)
    return f"## `{name}`\n\n```python\n{name}{inspect.Signature(parameters)}\n```\n\n{text}"


def _command(title: str, parser: argparse.ArgumentParser) -> str:
    rows = ["| Argument | Meaning |", "|---|---|"]
    for action in parser._actions[1:]:  # The first is --help.
        value = action.metavar or action.dest.upper()
        if action.choices:
            value = "{" + ",".join(action.choices) + "}"
        words = [*action.option_strings, *([] if action.nargs == 0 else [str(value)])]
        rows.append(f"| `{' '.join(words)}` | {action.help or ''} |")
    return f"## `{title}`\n\n{parser.description}\n\n" + "\n".join(rows)


if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page() + "\n")
