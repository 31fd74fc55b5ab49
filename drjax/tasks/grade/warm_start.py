"""A trained model as the start of another run."""

from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from drjax import errors
from drjax.data import provenance
from drjax.graders import model, model_folder, storage
from drjax.models import classifier, low_rank, weights
from drjax.runtime import console, mesh
from drjax.tasks import networks


class Start(NamedTuple):
    backbone: weights.Backbone  # With the model's heads
    seen: provenance.Seen


def first_model(settings: ConfigDict) -> model.Grader:
    return storage.load(_folder(settings), networks.named_code(settings))


def screening(config: ConfigDict) -> ConfigDict:
    """The run's settings, with which it fits `unusual` anew if its first model has that output."""
    settings = ConfigDict(config.screening.to_dict())
    if config.network.start and not settings.unusual_share:
        facts = model_folder.metadata(_folder(config.network)).origin.get("screening", {})
        settings.unusual_share = facts.get("unusual_share", 0.0)
    return settings


def load(config: ConfigDict) -> Start:
    settings = config.network
    folder, grader = _folder(settings), first_model(settings)
    variables = mesh.get(low_rank.folded(grader.variables))
    params = variables["params"]
    errors.require(
        settings.pooling == grader.spec.pooling,
        f"the head of {settings.start} reads other features; add "
        f"--config.network.pooling={grader.spec.pooling}",
    )
    errors.require(
        classifier.ENCODER not in params or config.method.name == "vae_dg",
        f"the head of {settings.start} reads VAE-DG's latents; start from configs/vae_dg.py",
    )
    errors.require(
        settings.head or not grader.spec.head_code,
        f"{settings.start} has a head of your own; name that as network.head",
    )
    if grader.spec.findings.lesions and not config.findings.lesions:
        console.say(
            "Warning: the new model will have no output for lesions, as tuning would spoil one "
            "that has no labels; set findings.lesions to keep it."
        )
    pretrained = {"params": params.pop("backbone")}
    if statistics := variables.get("batch_stats"):
        pretrained["batch_stats"] = statistics["backbone"]
    backbone = weights.Backbone(grader.spec.architecture, pretrained, heads=params)
    return Start(backbone, provenance.of_model(folder, grader.origin))


def _folder(settings: ConfigDict) -> Path:
    return model_folder.locate(model_folder.named(settings.start))
