"""Diabetic retinopathy grading that keeps working at a hospital it has never seen.

The public surface is `run`, `load`, `DrjaxError`, `losses` and `config.defaults`, and what
docs/extending.md gives a method. Every other name is internal.

drjax is research software, not a medical device.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from drjax.errors import DrjaxError
from drjax.runtime import console, files

if TYPE_CHECKING:
    from drjax import config, losses
    from drjax.graders import predictor

__all__ = ["DrjaxError", "config", "load", "losses", "run"]


def run(
    config: files.PathLike,
    *,
    workdir: files.PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Runs or resumes a config, as the command line does, and returns its metrics.

    Args:
        config: a file, with a preset if wanted, such as `"configs/dgadr.py:cpu"`.
        workdir: the run's folder or `gs://` path; by default one under `runs/`.
        overrides: values by dotted key, such as `{"data.target": "idrid"}`. To adapt to a
            grader in this process, give the function itself as `"model"`.
    """
    with console.quiet_decoders():
        from drjax.commands import experiment

        return experiment.run(str(config), workdir, overrides or {})


def load(
    path: files.PathLike | None = None, *, precision: str = "float32"
) -> "predictor.Predictor":
    """Opens a run's folder, its `model` folder, or with no path the built-in grader.

    Call `.predict(paths)` on the result. On an accelerator, the `precision` `auto`, `bfloat16` or
    `float16` grades faster, and changes a few grades.
    """
    with console.quiet_decoders():
        from drjax.graders import predictor

        return predictor.Predictor(path, precision)


def __getattr__(name: str) -> Any:
    """Imports `config` and `losses` on first use, as JAX takes seconds."""
    if name == "config":
        import drjax.config

        return drjax.config
    if name == "losses":
        import drjax.losses

        return drjax.losses
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
