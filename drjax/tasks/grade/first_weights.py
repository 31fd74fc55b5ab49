"""The weights from which a grading run starts: a backbone, or a trained model."""

from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from drjax import errors
from drjax.data import provenance
from drjax.graders import model, model_folder, storage
from drjax.models import classifier, families, hub, low_rank, stages, weights
from drjax.runtime import console, files, mesh
from drjax.tasks import networks


class Start(NamedTuple):
    name: str
    backbone: weights.Backbone  # With the heads, if it is a trained model's
    seen: provenance.Seen | None  # None unless drjax has trained it
    reference: dict[str, str] | None


def load(config: ConfigDict, backbone_name: str) -> Start:
    """Loads the model that `network.start` names, or else the backbone."""
    settings = config.network
    name = settings.start or backbone_name
    if settings.start:
        errors.require(
            backbone_name == settings.backbone,
            "network.start and SimCLR both give weights; add --config.simclr.enabled=false",
        )
        grader = first_model(settings)
        backbone = networks.fitted(name, _backbone_of(grader, config), settings)
        seen: provenance.Seen | None = provenance.of_model(_folder(settings), grader.origin)
        console.say(f"Starting from the model {name}.")
    else:
        backbone, seen = networks.load_backbone(name, settings)
    return Start(name, backbone, seen, _reference(settings, name, backbone))


def first_model(settings: ConfigDict) -> model.Grader:
    return storage.load(_folder(settings), networks.named_code(settings))


def screening(config: ConfigDict) -> ConfigDict:
    """Returns the run's settings, which fit `unusual` anew if the first model has that output."""
    settings = ConfigDict(config.screening.to_dict())
    if config.network.start and not settings.unusual_share:
        facts = model_folder.metadata(_folder(config.network)).origin.get("screening", {})
        settings.unusual_share = facts.get("unusual_share", 0.0)
    return settings


def _backbone_of(grader: model.Grader, config: ConfigDict) -> weights.Backbone:
    settings = config.network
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
    if classifier.CUMULATIVE in params:
        console.say(f"The head of {settings.start} is no softmax, so a new one is trained.")
    if grader.spec.findings.lesions and not config.findings.lesions:
        console.say(
            "Warning: the new model will have no output for lesions, as tuning would degrade one "
            "that has no labels; set findings.lesions to keep it."
        )
    pretrained = {"params": params.pop("backbone")}
    if statistics := variables.get("batch_stats"):
        pretrained["batch_stats"] = statistics["backbone"]
    return weights.Backbone(grader.spec.architecture, pretrained, heads=params)


def _reference(
    settings: ConfigDict, name: str, backbone: weights.Backbone
) -> dict[str, str] | None:
    """Returns what stands for the backbone's weights in a model that does not hold them."""
    if settings.store_backbone:
        return None
    has_statistics = families.of(backbone.architecture).has_batch_statistics
    is_unchanged = settings.low_rank or settings.frozen_stages == len(stages.ALL)
    if has_statistics or not (is_unchanged and backbone.path):
        raise errors.DrjaxError(
            "network.store_backbone can be false only for a pretrained transformer or ConvNeXt "
            "with network.frozen_stages=5 or network.low_rank; set it to true"
        )
    is_local = files.local(name).exists()
    return {
        "name": str(backbone.path.absolute()) if is_local else hub.pinned(name, backbone.path),
        "sha256": files.digest(backbone.path),
    }


def _folder(settings: ConfigDict) -> Path:
    return model_folder.locate(model_folder.named(settings.start))
