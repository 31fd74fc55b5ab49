"""ONNX files: opening one, and the record with which an exported one describes itself."""

import base64
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from drjax import errors
from drjax.runtime import files
from drjax.screening import drift, dust
from drjax.screening.decision import Decision
from drjax.screening.engine import ModelMetadata

FORMAT_VERSION = 3  # Of the record. Version 2 has no dust maps, and version 1 no summaries either.
RECORD, INPUT = "drjax", "crops"


def silence_runtime() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or its import alone reports to its makers.


def session(graph: Path | bytes, num_threads: int = 0) -> Any:
    """By default, each call of it uses all cores."""
    silence_runtime()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors come as exceptions.
    options.intra_op_num_threads = num_threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Others need cores.
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common class.
        name = graph if isinstance(graph, Path) else "the model's graph"
        raise errors.DrjaxError(f"ONNX Runtime cannot open {name}: {error}") from error


def run(opened: Any, crops: np.ndarray) -> dict[str, np.ndarray]:
    """Returns all outputs of a session of drjax's graph, by name."""
    names = [output.name for output in opened.get_outputs()]
    return dict(zip(names, opened.run(names, {INPUT: crops}), strict=True))


def record(known: ModelMetadata) -> str:
    origin = dict(known.origin)
    origin.pop("backbone", None)  # It may be a path.
    content = {
        "format_version": FORMAT_VERSION,
        "lesions": known.lesions,
        "decision": known.decision._asdict(),
        "origin": origin,
        "summaries": known.summaries,
        "dust": base64.b64encode(dust.to_bytes(known.dust)).decode(),
    }
    return json.dumps(content, default=lambda values: values.tolist())


def metadata(path: Path, opened: Any) -> ModelMetadata | None:
    """Returns None unless drjax exported the file. `opened` is its session."""
    text = opened.get_modelmeta().custom_metadata_map.get(RECORD)
    if not text:
        return None
    try:
        content = json.loads(text)
        if content["format_version"] not in (1, 2):
            files.check_version(path, content["format_version"], FORMAT_VERSION)
        summaries = [
            drift.Summary(size, np.array(mean), np.array(covariance), referred)
            for size, mean, covariance, referred, *_ in content.get("summaries", [])
        ]
        return ModelMetadata(
            files.digest(path),
            crop_size=opened.get_inputs()[0].shape[1],
            decision=Decision.from_json(content["decision"]),
            origin=content["origin"],
            scores=[output.name for output in opened.get_outputs() if len(output.shape) == 1],
            lesions=content.get("lesions", ()),
            summaries=summaries,
            dust=dust.from_bytes(base64.b64decode(content["dust"])) if "dust" in content else (),
        )
    except (AttributeError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise errors.DrjaxError(f"{path} is damaged; export it again") from error
