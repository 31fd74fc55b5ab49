"""Assembles a stream's grader and adapter from a config, and tells their size for `--plan`."""

import functools
import inspect
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.adapters import black_box, blend, catalogue, custom, gues
from drjax.config import keys
from drjax.engines import calibrated, function, jax_engine, onnx_engine, opening
from drjax.engines.function import FunctionEngine
from drjax.graders import model, model_folder, storage
from drjax.runtime import files, hosts, mesh, user_code
from drjax.screening import engine as engines
from drjax.tasks import workload


class StreamGrader:
    """An engine as adapters call it: on padded batches that lie on the devices of all hosts."""

    def __init__(
        self, engine: engines.Engine, digest: str, white_box: model.Grader | None = None
    ) -> None:
        self.engine = engine
        self.digest = digest  # Of its weights, or of a function's own lines
        self.white_box = white_box  # If it is drjax's, and so can be opened
        self._last: tuple[Any, Any] = None, None

    @property
    def has_probabilities(self) -> bool:
        return not isinstance(self.engine, FunctionEngine) or self.engine.has_probabilities

    def __call__(self, images: Any, valid: Any) -> np.ndarray:
        # The unadapted grade and an adapter often ask the same, and a call may cost money.
        if images is not self._last[0]:
            if self.white_box and isinstance(self.engine, jax_engine.JaxEngine):
                self._last = images, mesh.get(self.white_box(images))
            else:
                self._last = images, self._share(images, valid)
        return self._last[1]

    def remember(self, images: Any, probabilities: Sequence[Any]) -> None:
        """Takes the probabilities of a batch that has been graded already, without its padding."""
        known = np.array(probabilities, np.float32)
        self._last = images, known[np.arange(len(images)) % len(known)]

    def _share(self, images: Any, valid: Any) -> np.ndarray:
        """The hosts share the real photographs out, and then their answers or a fault."""
        pixels, valid = mesh.get((images, valid))
        share = np.array_split(np.flatnonzero(valid), jax.process_count())[jax.process_index()]
        probabilities = np.zeros((len(valid), records.NUM_GRADES), np.float32)
        probabilities[share] = np.nan
        try:
            if len(share):
                probabilities[share] = self._grade(pixels[share])
        finally:
            probabilities = hosts.gather(probabilities).sum(0)
        errors.require(
            not np.isnan(probabilities).any(),
            "the grader gave NaN, or failed on another host, whose output names the cause",
        )
        return np.where(valid[:, None], probabilities, np.float32(1 / records.NUM_GRADES))

    def _grade(self, crops: np.ndarray) -> np.ndarray:
        if isinstance(self.engine, FunctionEngine):  # It gets the stream's own batches.
            return self.engine(crops)
        answers = engines.answer_crops(self.engine, crops)
        return np.stack([answer.probabilities for answer in answers])


def load_grader(
    name: str, settings: ConfigDict, function: Callable[..., Any] | None
) -> StreamGrader:
    if function:
        return _of_function(name, function, _source_digest(function), settings)
    path = model_folder.named(name)
    if path.is_dir() and not calibrated.is_in(path):
        code = keys.between_commas(settings.code)
        engine, grader = opening.of_folder(path, code=code), storage.load(path, code)
        digest = files.digest(model_folder.locate(path) / model_folder.WEIGHTS)
        if isinstance(engine, jax_engine.JaxEngine):
            engine = jax_engine.JaxEngine(engine.metadata, grader.precision, grader)
        return StreamGrader(engine, digest, grader)
    if path.is_dir():
        engine = opening.open_model(path)
        return StreamGrader(engine, engine.metadata.digest)
    if path.is_file() and model_folder.is_onnx(path):
        if exported := onnx_engine.of_file(path):
            return StreamGrader(exported, exported.metadata.digest)
        return _of_function(name, _foreign(path, settings), files.digest(path), settings)
    errors.require(
        user_code.is_reference(name),
        f"there is no grader {name}; set model to a run's folder, an .onnx file, or "
        "file.py:function",
    )
    return load_grader(name, settings, user_code.load(name, "grader", "model"))


def _of_function(
    name: str, function: Callable[..., Any], digest: str, settings: ConfigDict
) -> StreamGrader:
    metadata = engines.ModelMetadata(digest, settings.image_size)
    return StreamGrader(FunctionEngine(name, function, metadata, settings.logits), digest)


def _source_digest(function: Callable[..., Any]) -> str:
    try:
        return files.digest_of(inspect.getsource(function))
    except (OSError, TypeError):  # It is an object, or was typed at a prompt.
        return ""


def _foreign(path: Path, settings: ConfigDict) -> Callable[..., Any]:
    mean, std = (_numbers(f"grader.{key}", settings[key], 3) for key in ("mean", "std"))
    errors.require(min(std) > 0, f"grader.std is {settings.std!r}; use numbers above 0")
    rest = {key: settings[key] for key in ("image_size", "layout", "pixel_range", "output")}
    return function.of_onnx_file(path, mean=mean, std=std, **rest)


def _numbers(key: str, listed: str, count: int) -> list[float]:
    words = re.split(r"\s*,\s*|\s+", listed.strip("[]() "))
    errors.require(
        len(words) == count
        and all(re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e-\d+)?", word) for word in words),
        f"{key} is {listed!r}; use {count} numbers between commas",
    )
    return [float(word) for word in words]


def build(config: ConfigDict, grader: StreamGrader | None) -> records.Adapter:
    choice = catalogue.parse(config.adapter)
    errors.require(
        not config.options or user_code.is_reference(choice.grading),
        f"options are for an adapter of your own, and adapter is {config.adapter}; remove them",
    )
    if not grader:
        adapter = black_box.unadapted(lambda images, valid: None)
    else:
        if isinstance(grader.engine, FunctionEngine):
            averages = choice.grading == "mirror" or choice.anchors or choice.corrects_prevalence
            grader.engine.needs_probabilities = averages
        adapter = _grading(choice.grading, config, grader)
    if grader and choice.removes_dust:
        errors.require(
            grader.engine.metadata.allows_dust_removal,
            f"{config.model} was fitted to labels with any dust left in, and would miss disease "
            "without it; calibrate it again with its labels",
        )
    if grader and choice.anchors:
        decision = grader.engine.metadata.decision
        errors.require(
            not decision.shift,
            f"{config.model} is anchored already; name the model that it was made from",
        )
        adapter = black_box.anchor(adapter, decision, **config.anchor)
    if choice.corrects_prevalence:
        shares = _source_prevalence(config.prevalence.source, grader)
        adapter = black_box.prevalence(adapter, **{**config.prevalence, "source": shares})
    if choice.picture == "blend":
        return blend.make(adapter)
    if choice.picture == "gues":
        return gues.make(adapter, gues.GuesSettings(**config.gues))
    return adapter


def _grading(name: str, config: ConfigDict, grader: StreamGrader) -> records.Adapter:
    """Returns the innermost adapter, which gives the probabilities."""
    if not name:
        return black_box.unadapted(grader)
    if name == "mirror":
        return black_box.mirror(grader)
    if name not in catalogue.WHITE_BOX:
        setup = custom.AdapterSetup(grader, grader.white_box)
        return custom.make(name, setup, config.options.to_dict())
    if not grader.white_box:
        raise errors.DrjaxError(
            f"{name} changes the grader itself, so model must be a drjax run; for a black box, "
            "use dust, anchor, gues, blend, mirror or prevalence"
        )
    return catalogue.WHITE_BOX[name](grader.white_box, config.white_box.learning_rate)


def _source_prevalence(listed: str, grader: StreamGrader | None) -> list[float]:
    recorded = grader.engine.metadata.origin.get("prevalence") if grader else None
    errors.require(
        listed or recorded,
        "prevalence needs the share or count of each grade in the grader's training data; give "
        "five, as in --config.prevalence.source=730,70,150,25,25",
    )
    shares = _numbers("prevalence.source", listed, records.NUM_GRADES) if listed else recorded
    errors.require(
        shares and min(shares) > 0,
        f"the grader's training data has the grade shares {shares}; set prevalence.source to five "
        "numbers above 0",
    )
    return shares or []


def stages(config: ConfigDict, count: int, grader: model.Grader | None) -> list[workload.Stage]:
    """Returns the work on `count` photographs. `grader` is None for a black box."""
    choice, batch_size = catalogue.parse(config.adapter), config.stream.batch_size
    stage = functools.partial(workload.Stage, num_steps=math.ceil(count / batch_size))
    found = []
    if choice.picture == "gues":
        settings = gues.GuesSettings(**config.gues)
        alone = gues.make(black_box.unadapted(lambda images, valid: None), settings)
        each = _step_operations(alone, batch_size, settings.image_size)
        found.append(stage(f"GUES's generator, in batches of {batch_size}", step_operations=each))
    title = f"Grading with and without {config.adapter}, in batches of {batch_size}"
    if not grader:
        return [*found, stage(title)]
    plain = batch_size * workload.grading_operations(grader.spec)
    if choice.grading in catalogue.WHITE_BOX:
        adapter = catalogue.WHITE_BOX[choice.grading](grader, config.white_box.learning_rate)
        adapted = _step_operations(adapter, batch_size, grader.spec.crop_size)
    else:
        adapted = 2 * plain if choice.grading == "mirror" else plain
    return [*found, stage(title, step_operations=plain + adapted)]


def _step_operations(adapter: records.Adapter, batch_size: int, side: int) -> float:
    key, images = jax.random.key(0), jax.ShapeDtypeStruct((batch_size, side, side, 3), np.uint8)
    state = jax.eval_shape(adapter.init, key)
    return workload.operations_of_call(adapter.step, state, images, np.ones(batch_size, bool), key)
