"""From the names that a user gives to an engine."""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from drjax import errors
from drjax.config import keys
from drjax.engines import calibrated, function, jax_engine, mean, onnx_engine
from drjax.graders import model_folder
from drjax.runtime import console, files, user_code
from drjax.screening.engine import Engine, ModelMetadata

DEMO = "This demo model has seen only phantom eyes; it cannot grade real ones."
JAX, ONNX, OPENVINO = "jax", "onnx", "openvino"
_PACKAGES = {ONNX: onnx_engine.ONNX_RUNTIME, OPENVINO: onnx_engine.OPENVINO}
_PLUGINS = "jax_plugins", "libtpu"  # Without one of these, JAX has only the CPU.


def open_models(
    names: Sequence[files.PathLike | None],
    precision: str = "float32",
    grader: str | None = None,
    code: Sequence[str] = (),
) -> Engine:
    """Opens the one model, or the mean of several."""
    errors.require(names, "the list of models is empty; name one or more")
    members = [open_model(name, precision, grader, code) for name in names]
    return members[0] if len(members) == 1 else mean.MeanEngine(members)


def open_model(
    name: files.PathLike | None = None,
    precision: str = "float32",
    grader: str | None = None,
    code: Sequence[str] = (),
) -> Engine:
    """Opens a run's, model's or site's folder, or an exported file; by default the built-in.

    `grader` names the function, if the folder holds only its calibration. `code` names the files
    of a network of the user's own.
    """
    keys.PRECISION.require(precision, "the precision")
    path = model_folder.named(name)
    if calibrated.is_in(path) and not (path / calibrated.EXPORTED).exists():
        return _calibrated_function(path, grader)
    errors.require(not grader, f"{path} holds a whole model, and needs no --grader; leave that out")
    if calibrated.is_in(path):
        engine = _calibrated_file(path)
    elif model_folder.is_onnx(path):
        engine = _exported(path)
    else:
        engine = of_folder(path, precision, code=code)
    if engine.metadata.is_demo:
        console.warn(DEMO)
    return engine


def of_folder(
    folder: Path, precision: str = "float32", runtime: str = "", code: Sequence[str] = ()
) -> Engine:
    """Unless the `runtime` is given, a CPU uses the one that the model was made for."""
    description = model_folder.description(folder)
    needed = model_folder.needed_code(folder, description, code)
    metadata = model_folder.metadata(folder, description)._replace(code=tuple(needed.values()))
    on_cpu = JAX
    if description["eight_bits"]:
        on_cpu = ONNX
    elif metadata.origin.get("screening", {}).get("openvino"):
        on_cpu = OPENVINO
    if (chosen := runtime or choose_engine(on_cpu, precision)) != JAX:
        return onnx_engine.of_folder(metadata, description, _PACKAGES[chosen])
    return jax_engine.JaxEngine(metadata, choose_precision(precision))


def names_function(name: str | None) -> bool:
    """Returns whether what was given for a model is a `file.py:function`."""
    return bool(name and user_code.is_reference(name) and not Path(name).exists())


def of_function(reference: str, image_size: int, flag: str) -> Engine:
    """Opens a function that gives probabilities. `flag` is where the user named it."""
    loaded = user_code.load(reference, "grader", flag)
    metadata = ModelMetadata(files.digest_of([user_code.digest(reference), image_size]), image_size)
    engine = function.FunctionEngine(reference, loaded, metadata)
    engine.needs_probabilities = True
    return engine


def choose_engine(on_cpu: str, precision: str) -> str:
    """Returns any `DRJAX_ENGINE`. Else accelerators keep JAX, and so does a half `precision`."""
    wanted = os.environ.get("DRJAX_ENGINE")
    if wanted and wanted not in (JAX, *_PACKAGES):
        raise errors.unknown("DRJAX_ENGINE", wanted, [JAX, *_PACKAGES])
    is_half = precision not in ("float32", "auto")
    errors.require(
        wanted not in _PACKAGES or not is_half,
        f"only JAX grades in {precision}; unset DRJAX_ENGINE",
    )
    return wanted or (JAX if on_cpu == JAX or is_half or _has_accelerator() else on_cpu)


def choose_precision(setting: str) -> str:
    """Returns JAX's type of activations, for a setting that may be `auto`."""
    if setting != "auto":
        return setting
    from drjax.runtime import platforms

    platforms.start()
    return platforms.precision(setting)


def _exported(path: Path) -> Engine:
    errors.require(path.is_file(), f"there is no file {path}; check the path")
    engine = onnx_engine.of_file(path)
    if not engine:
        raise errors.DrjaxError(
            f"drjax did not export {path}, so it does not know what that takes; call it from a "
            "function, and give that to drjax calibrate as file.py:function"
        )
    return engine


def _calibrated_file(folder: Path) -> Engine:
    calibration, inner = calibrated.load(folder), _exported(folder / calibrated.EXPORTED)
    errors.require(
        inner.metadata.digest == calibration.digest,
        f"{folder / calibrated.EXPORTED} is not the file that was calibrated; calibrate again",
    )
    return calibrated.CalibratedEngine(inner, calibration)


def _calibrated_function(folder: Path, reference: str | None) -> Engine:
    calibration = calibrated.load(folder)
    errors.require(
        calibration.image_size,
        f"{folder} calibrates a table of probabilities; give drjax predict such a table",
    )
    if not reference:
        raise errors.DrjaxError(
            f"{folder} calibrates a function; name that to drjax predict, as --grader file.py:name"
        )
    inner = of_function(reference, calibration.image_size, "--grader")
    errors.require(
        user_code.digest(reference) == calibration.digest,
        f"{reference} is not the code that {folder} was calibrated for; calibrate again",
    )
    return calibrated.CalibratedEngine(inner, calibration)


def _has_accelerator() -> bool:
    named = os.environ.get("JAX_PLATFORMS")
    if named == "cpu" or not (named or any(map(importlib.util.find_spec, _PLUGINS))):
        return False
    from drjax.runtime import platforms

    platforms.start()
    return platforms.has_accelerator()
