"""What the tasks that train a backbone share: loading it, setting it up, and their length."""

import math

import jax
from ml_collections import ConfigDict

from drjax import errors
from drjax.augment import views
from drjax.data import provenance
from drjax.methods import network
from drjax.models import blocks, classifier, families, own, stages, vit, weights
from drjax.runtime import console, mesh, platforms, user_code

_MAX_LISTED = 6  # Of the tensors in a file that are no part of the backbone


def check_batch_sizes(plan: ConfigDict) -> None:
    for key in "batch_size", "micro_batch_size":
        errors.require(
            plan[key] == mesh.round_up(plan[key]),
            f"train.{key} is {plan[key]}, which {jax.device_count()} devices do not divide; "
            f"use --config.train.{key}={mesh.round_up(plan[key])}",
        )
    errors.require(
        not plan.micro_batch_size or plan.batch_size % plan.micro_batch_size == 0,
        f"train.micro_batch_size is {plan.micro_batch_size}, which does not divide the batch of "
        f"{plan.batch_size}; change one of them",
    )


def load_backbone(
    name: str, settings: ConfigDict
) -> tuple[weights.Backbone, provenance.Seen | None]:
    """Returns the backbone that the network's `settings` want, and what drjax pretrained it on."""
    backbone = fitted(name, weights.load(name, settings.depth), settings)
    unused = ", ".join(backbone.dropped[:_MAX_LISTED])
    if len(backbone.dropped) > _MAX_LISTED:
        unused += f" and {len(backbone.dropped) - _MAX_LISTED} more"
    console.say(f"Backbone {name}; not used: {unused}." if unused else f"Backbone {name}.")
    record = provenance.read(backbone.path) if backbone.path else None
    return backbone, record[0] if record else None


def named_code(settings: ConfigDict) -> list[str]:
    """Returns the user's own functions among the network's `settings`."""
    return [name for name in (settings.backbone, settings.head) if weights.is_code(name)]


def fitted(name: str, backbone: weights.Backbone, settings: ConfigDict) -> weights.Backbone:
    """Returns the backbone as the network's `settings` want it, if they suit it."""
    member = families.of(backbone.architecture)
    errors.require(
        settings.image_size % member.size_multiple == 0,
        f"network.image_size is {settings.image_size}; for {name}, use a multiple of "
        f"{member.size_multiple}",
    )
    errors.require(
        member.has_class_token(backbone.architecture) or settings.get("pooling") != "token",
        f"network.pooling is token, and {name} has no class token; use mean or attention",
    )
    errors.require(
        not settings.get("low_rank") or (member.low_rank_layers and backbone.variables),
        f"network.low_rank tunes a pretrained transformer or ConvNeXt, and {name} is none; "
        "set it to 0",
    )
    errors.require(
        not settings.get("low_rank") or settings.frozen_stages < len(stages.ALL),
        "network.low_rank has nothing to tune with network.frozen_stages=5; lower one of them",
    )
    if isinstance(backbone.architecture, own.Architecture):
        backbone = _fitted_own(backbone, settings)
    if settings.get("head"):
        backbone = _with_own_head(backbone, settings)
    for key in "corners", "two_depths":
        usual = vit.Architecture._field_defaults[key]
        if settings.get(key, usual) != usual:
            errors.require(
                isinstance(backbone.architecture, vit.Architecture),
                f"network.{key}={str(not usual).lower()} is for a transformer, and {name} is none; "
                f"set it to {str(usual).lower()}",
            )
            changed = backbone.architecture._replace(**{key: not usual})
            backbone = backbone._replace(architecture=changed)
    return backbone


def _fitted_own(backbone: weights.Backbone, settings: ConfigDict) -> weights.Backbone:
    errors.require(
        not settings.remat and not settings.drop_path,
        "network.remat and network.drop_path need blocks that drjax knows; unset them, and use "
        "nn.remat or nn.Dropout in your own network",
    )
    architecture = backbone.architecture._replace(image_size=settings.image_size)
    own.check_backbone(architecture, backbone.variables)
    if 0 < settings.frozen_stages < len(stages.ALL):
        console.say("Your own network counts as the last stage, so all of it is trained.")
    return backbone._replace(architecture=architecture)


def _with_own_head(backbone: weights.Backbone, settings: ConfigDict) -> weights.Backbone:
    errors.require(
        user_code.is_reference(settings.head),
        f"network.head is {settings.head!r}; use file.py:function, or leave it empty",
    )
    code, variables = own.load(settings.head, "network.head")
    errors.require(not variables, f"{settings.head} must return a module without variables")
    plain = classifier.Classifier(backbone.architecture, pooling=settings.pooling)
    own.check_head(code, classifier.num_features(plain))
    return backbone._replace(head_code=code)


def num_steps(plan: ConfigDict, num_photographs: int) -> int:
    errors.require(
        plan.batch_size <= num_photographs,
        f"train.batch_size is {plan.batch_size}, but there are {num_photographs} training "
        "photographs; lower it",
    )
    return plan.num_steps or math.ceil(plan.num_epochs * num_photographs / plan.batch_size)


def setup(
    config: ConfigDict,
    backbone: weights.Backbone,
    findings: classifier.Findings = classifier.GRADE_ONLY,
) -> network.NetworkSetup:
    dtype = platforms.precision(config.network.precision)
    return network.NetworkSetup(
        network=classifier.Classifier(
            backbone.architecture,
            dtype,
            pooling=config.network.get("pooling", "mean"),
            findings=findings,
            head_code=backbone.head_code,
            training=blocks.Training(
                config.network.remat, config.network.drop_path, config.network.frozen_stages
            ),
        ),
        pretrained=backbone.variables,
        frozen_stages=config.network.frozen_stages,
        image_size=config.network.image_size,
        policy=views.Policy(**config.augment),
        rank=config.network.get("low_rank", 0),
        heads=backbone.heads,
        micro_batch_size=config.train.micro_batch_size,
    )
