"""Diabetic retinopathy grading that keeps working at a hospital it has never seen.

The public surface is `run`, `load`, `DrjaxError`, `losses` and `config.defaults`, and what
docs/extending.md gives a method. Every other name is internal.

drjax is research software, not a medical device.
"""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from drjax import files
from drjax.errors import DrjaxError

if TYPE_CHECKING:
    from drjax import config, losses
    from drjax.tasks import predict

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
    from drjax.config import loading

    experiment = loading.load(str(config), overrides or {})
    from drjax.tasks import experiments, runtime  # After the checks, as this takes seconds.

    runtime.start()
    return experiments.run(experiment, workdir)


def load(path: files.PathLike | None = None, *, precision: str = "float32") -> "predict.Model":
    """Opens a run's folder, its `model` folder, or with no path the built-in grader.

    Call `.predict(paths)` on the result. On an accelerator, the `precision` `auto`, `bfloat16` or
    `float16` grades faster, and changes a few grades.
    """
    from drjax.tasks import predict, runtime

    runtime.start()
    return predict.Model(path, precision)


def __getattr__(name: str) -> Any:
    if name in ("config", "losses"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
