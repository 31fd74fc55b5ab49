"""Assembles a grader and an adapter from a config."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from drjax import errors, records
from drjax.adapters import anchor, blend, catalogue, custom, gues, mirror, prevalence, source
from drjax.config import keys
from drjax.engines import calibrated, foreign_onnx, jax_engine, onnx_engine, opening
from drjax.engines.function import FunctionEngine
from drjax.graders import model, model_folder, storage
from drjax.runtime import files, user_code
from drjax.screening.engine import Engine, ModelMetadata
from drjax.tasks.adapt import black_box


class StreamGrader(NamedTuple):
    engine: Engine
    call: black_box.BlackBox  # The engine, for adapters
    digest: str = ""  # Of its weights, or of a function's own lines
    white_box: model.Grader | None = None  # If it is drjax's, and so can be opened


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
        if not isinstance(engine, jax_engine.JaxEngine):
            return StreamGrader(engine, black_box.BlackBox(engine), digest, grader)
        engine = jax_engine.JaxEngine(engine.metadata, grader.precision, grader)
        return StreamGrader(engine, black_box.BlackBox(engine, grader), digest, grader)
    if path.is_dir():
        engine = opening.open_model(path)
        return StreamGrader(engine, black_box.BlackBox(engine), engine.metadata.digest)
    if path.is_file() and model_folder.is_onnx(path):
        if exported := onnx_engine.of_file(path):
            return StreamGrader(exported, black_box.BlackBox(exported), exported.metadata.digest)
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
    engine = FunctionEngine(
        name, function, ModelMetadata(digest, settings.image_size), settings.logits
    )
    return StreamGrader(engine, black_box.BlackBox(engine), digest)


def build(config: ConfigDict, grader: StreamGrader | None) -> records.Adapter:
    choice = catalogue.parse(config.adapter)
    errors.require(
        not config.options or user_code.is_reference(choice.grading),
        f"options are for an adapter of your own, and adapter is {config.adapter}; remove them",
    )
    if not grader:
        adapter = source.make(lambda images, valid: None)
    else:
        if isinstance(grader.engine, FunctionEngine):
            averages = choice.grading == "mirror" or choice.anchors or choice.corrects_prevalence
            grader.engine.needs_probabilities = averages
        adapter = _grading(choice.grading, config, grader)
    if grader and choice.anchors:
        decision = grader.engine.metadata.decision
        errors.require(
            not decision.shift,
            f"{config.model} is anchored already; name the model that it was made from",
        )
        adapter = anchor.make(adapter, decision, **config.anchor)
    if choice.corrects_prevalence:
        shares = _source_prevalence(config.prevalence.source, grader)
        adapter = prevalence.make(adapter, **{**config.prevalence, "source": shares})
    if choice.picture == "blend":
        return blend.make(adapter)
    if choice.picture == "gues":
        return gues.make(adapter, gues.GuesSettings(**config.gues))
    return adapter


def _source_digest(function: Callable[..., Any]) -> str:
    try:
        return files.digest_of(inspect.getsource(function))
    except (OSError, TypeError):  # It is an object, or was typed at a prompt.
        return ""


def _grading(name: str, config: ConfigDict, grader: StreamGrader) -> records.Adapter:
    """The innermost adapter, which gives the probabilities."""
    if not name:
        return source.make(grader.call)
    if name == "mirror":
        return mirror.make(grader.call)
    if name not in catalogue.WHITE_BOX:
        setup = custom.AdapterSetup(grader.call, grader.white_box)
        return custom.make(name, setup, config.options.to_dict())
    if not grader.white_box:
        raise errors.DrjaxError(
            f"{name} changes the grader itself, so model must be a drjax run; for a black box, "
            "use anchor, gues, blend, mirror or prevalence"
        )
    return catalogue.WHITE_BOX[name].make(grader.white_box, config.white_box.learning_rate)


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


def _foreign(path: Path, settings: ConfigDict) -> Callable[..., Any]:
    mean, std = (_numbers(f"grader.{key}", settings[key], 3) for key in ("mean", "std"))
    errors.require(min(std) > 0, f"grader.std is {settings.std!r}; use numbers above 0")
    rest = {key: settings[key] for key in ("image_size", "layout", "pixel_range", "output")}
    return foreign_onnx.load(path, mean=mean, std=std, **rest)


def _numbers(key: str, listed: str, count: int) -> list[float]:
    words = re.split(r"\s*,\s*|\s+", listed.strip("[]() "))
    errors.require(
        len(words) == count and all(re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e-\d+)?", x) for x in words),
        f"{key} is {listed!r}; use {count} numbers between commas",
    )
    return [float(word) for word in words]
