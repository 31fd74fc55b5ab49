"""Diabetic retinopathy grading that keeps working at a hospital it has never seen.

The public surface is `run`, `load`, `DrjaxError`, `losses`, `parts` and `config.defaults`, and
what docs/extending.md gives a method. Every other name is internal.

drjax is research software, not a medical device.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from drjax.errors import DrjaxError
from drjax.runtime import console, files

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from drjax import config, losses, parts, predictor

__version__ = "0.3.0"
__all__ = ["DrjaxError", "config", "load", "losses", "parts", "run"]


def run(
    config: "files.PathLike | ConfigDict",
    *,
    workdir: files.PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    callback: Callable[[str, int, dict[str, float]], object] | None = None,
) -> dict[str, Any]:
    """Runs or resumes a config, as the command line does, and returns its `metrics.json`.

    For a grader, `results["targets"]` has each target's scores, and `results["validation"]` those
    on the sources. During the call drjax handles SIGTERM, unless you have a handler.

    Args:
        config: a file, with a preset if wanted, such as `"configs/dgadr.py:cpu"`; or a
            `ConfigDict`, which is left unchanged. Without `data.root`, the demo replaces those of
            its values that are a default or a preset's.
        workdir: the run's folder or `gs://` path; by default one under `runs/`.
        overrides: values by dotted key, such as `{"data.target": "idrid"}`. A list stands for its
            items between commas. To adapt to a
            grader in this process, give the function itself as `"model"`.
        callback: called with the run's folder, the step and the scalars, at each point of the
            training curves.
    """
    with console.quiet_decoders():
        from drjax.commands import experiment

        return experiment.run(config, workdir, overrides or {}, callback=callback)


def load(
    path: files.PathLike | Sequence[files.PathLike] | None = None,
    *,
    precision: str = "float32",
    code: files.PathLike | Sequence[files.PathLike] = (),
) -> "predictor.Predictor":
    """Opens a run, a model, `hf:OWNER/NAME`, an exported file, or by default the built-in grader.

    A list of them gives the mean of their models. Call `predict`, `visits`, `embed` or `explain`
    on the result. On an accelerator, the `precision` `auto`, `bfloat16` or `float16` grades faster,
    and changes a few grades. `code` names the files that drjax may run, if the model is a network
    of your own.

    Each method takes one item or several: the path of a photograph or folder, a file's bytes, a
    Pillow image, or a uint8 RGB array. Each item is a whole photograph, which drjax crops. Only
    `predict` and `visits` look for quality defects. Threads may share the grader.
    """
    with console.quiet_decoders():
        from drjax import predictor

        return predictor.Predictor(path, precision, code)


def __getattr__(name: str) -> Any:
    """Imports `config`, `losses` and `parts` on first use, as JAX takes seconds."""
    if name in ("config", "losses", "parts"):
        return importlib.import_module(f"drjax.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
