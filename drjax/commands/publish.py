"""`drjax publish`: uploads a model and its card to the Hugging Face hub.

The upload is written anew from the opened model. So it has neither `seen.safetensors`, which can
recognize the training photographs, nor any other file that lies in the folder.
"""

import argparse
import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from drjax import errors
from drjax.config import keys, settings
from drjax.evaluation import scoring
from drjax.graders import model, model_folder, storage
from drjax.models import hub, weights
from drjax.report import model_card
from drjax.runtime import console, files, platforms, run_folder
from drjax.tasks import workdir


def main(values: argparse.Namespace) -> None:
    name = values.to.removeprefix(model_folder.ON_HUB)
    errors.require(hub.NAME.fullmatch(name) and "@" not in name, f"--to is {name}; use OWNER/NAME")
    platforms.start()
    folder = model_folder.locate(model_folder.named(values.model))
    grader = _without_local_paths(storage.load(folder, values.code))
    run = folder.resolve().parent if folder.resolve().name == run_folder.MODEL else None
    card = model_card.render(name, grader, _recipe(run), _held_out_scores(run))
    with tempfile.TemporaryDirectory() as upload:
        storage.write_into(grader, Path(upload))
        files.write_text(Path(upload, "README.md"), card)
        commit, is_public = hub.upload(Path(upload), name, values.public)
    console.say(
        f"Published to the {'public' if is_public else 'private'} repository {name}. To grade with "
        f"exactly this model, use --model {model_folder.ON_HUB}{name}@{commit}"
    )


def _without_local_paths(grader: model.Grader) -> model.Grader:
    """A backbone that lies in a local file goes into the model, as nobody else has that file."""
    reference = grader.reference
    if reference and not weights.is_hub_name(reference["name"]):
        reference = None
    origin = {key: _shown(value) for key, value in grader.origin.items()}
    return dataclasses.replace(grader, reference=reference, origin=origin)


def _shown(value: Any) -> Any:
    """Cuts each path down to its last part, as folders may be named for people or places."""
    if isinstance(value, list):
        return list(map(_shown, value))
    if not isinstance(value, str) or "/" not in value:
        return value
    if weights.is_hub_name(value) and not Path(value).exists():
        return value
    return ",".join(Path(part).name for part in value.split(","))


def _recipe(run: Path | None) -> keys.Overlay:
    """Returns the run's settings that differ from the defaults, without those of its data."""
    if not run or not (run / run_folder.CONFIG).is_file():
        return {}
    stored = keys.flatten(files.read_json(run / run_folder.CONFIG, workdir.FORMAT_VERSION))
    defaults = settings.RECIPES[stored.pop("task", "grade")].defaults
    return {
        key: _shown(value)
        for key, value in stored.items()
        if value != defaults.get(key) and "." in key and not key.startswith("data.")
    }


def _held_out_scores(run: Path | None) -> dict[str, Any]:
    if not run or not (run / run_folder.METRICS).is_file():
        return {}
    return files.read_json(run / run_folder.METRICS, scoring.FORMAT_VERSION)
