"""Assembles a grader and an adapter from a config."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from drjax import decision, errors, files, records, user_code
from drjax.adapters import blend, gues, mirror, prevalence, sar, shot_im, source, statistics, tent
from drjax.graders import black_box, model, onnx_file, storage

_WHITE_BOX = {"statistics": statistics, "tent": tent, "shot_im": shot_im, "sar": sar}
PICTURE_ADAPTERS = ("gues", "blend")
_NAMES = ("none", "mirror", "prevalence", *PICTURE_ADAPTERS, *_WHITE_BOX)


class Grader(NamedTuple):
    call: black_box.Checked
    digest: str = ""  # Of its weights, where they are a file
    own: model.Grader | None = None  # If it is drjax's, and so can be opened
    origin: Mapping[str, Any] = {}  # If it is drjax's, or was exported by drjax
    decides: decision.Decision = decision.Decision()


def parts(config: ConfigDict) -> set[str]:
    """The adapters that `adapter` joins with plus signs."""
    names = {name.strip().lower().replace("-", "_") for name in config.adapter.split("+")}
    for name in sorted(names - set(_NAMES)):
        raise errors.unknown("adapter", name, _NAMES)
    for group in PICTURE_ADAPTERS, ("mirror", *_WHITE_BOX):
        chosen = sorted(names & set(group))
        errors.require(len(chosen) < 2, f"{' and '.join(chosen)} do not combine; choose one")
    return names - {"none"}


def load_grader(name: str, settings: ConfigDict, function: Callable[..., Any] | None) -> Grader:
    if function:
        return Grader(black_box.Checked(name, function, settings.image_size, settings.logits))
    path = files.local(name)
    if path.is_dir():
        own = storage.load(path)
        call = black_box.Checked(name, own, own.spec.crop_size, takes_padding=True)
        digest = files.digest(storage.locate(path) / storage.WEIGHTS)
        return Grader(call, digest, own, own.origin, own.decides)
    if path.is_file() and path.suffix.lower() == ".onnx":
        function, side, record = _onnx(path, settings)
        call = black_box.Checked(name, function, side, settings.logits and not record)
        decides = decision.Decision(**record.get("decision", {}))
        return Grader(call, files.digest(path), None, record.get("origin", {}), decides)
    errors.require(
        user_code.is_reference(name),
        f"there is no grader {name}; set model to a run's folder, an .onnx file, or "
        "file.py:function",
    )
    return load_grader(name, settings, user_code.load(name, "grader", "model"))


def build(config: ConfigDict, grader: Grader | None) -> records.Adapter:
    """From the inside out: the grader, mirrored or opened; the prevalence; the pictures."""
    names = parts(config)
    adapter = source.make(grader.call if grader else lambda images, valid: None)
    if grader:
        grader.call.needs_probabilities = bool(names & {"mirror", "prevalence"})
        adapter = mirror.make(grader.call) if "mirror" in names else adapter
    for name in names & set(_WHITE_BOX):
        if not grader or not grader.own:
            raise errors.DrjaxError(
                f"{name} changes the grader itself, so model must be a drjax run; for a black box, "
                "use gues, blend, mirror or prevalence"
            )
        adapter = _WHITE_BOX[name].make(grader.own, config.white_box.learning_rate)
    if "prevalence" in names:
        shares = _source_prevalence(config.prevalence.source, grader)
        adapter = prevalence.make(adapter, **{**config.prevalence, "source": shares})
    if "blend" in names:
        return blend.make(adapter)
    return gues.make(adapter, gues.Settings(**config.gues)) if "gues" in names else adapter


def _source_prevalence(listed: str, grader: Grader | None) -> list[float]:
    recorded = grader.origin.get("prevalence") if grader else None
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


def _onnx(path: Path, settings: ConfigDict) -> onnx_file.Opened:
    mean, std = (_numbers(f"grader.{key}", settings[key], 3) for key in ("mean", "std"))
    errors.require(min(std) > 0, f"grader.std is {settings.std!r}; use numbers above 0")
    rest = {key: settings[key] for key in ("image_size", "layout", "pixel_range", "output")}
    return onnx_file.load(path, mean=mean, std=std, **rest)


def _numbers(key: str, listed: str, count: int) -> list[float]:
    words = re.split(r"\s*,\s*|\s+", listed.strip("[]() "))
    errors.require(
        len(words) == count and all(re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e-\d+)?", x) for x in words),
        f"{key} is {listed!r}; use {count} numbers between commas",
    )
    return [float(word) for word in words]
