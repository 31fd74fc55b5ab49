"""Assembles a grading job for the loop, from a config and prepared sources."""

import dataclasses
import functools
import math

import jax
import numpy as np
from ml_collections import ConfigDict

from drjax import console, decision, errors, mesh, methods, metrics, optim, platforms, records
from drjax.augment import views
from drjax.data import crop, loader, provenance
from drjax.graders import memo, model
from drjax.methods import grading, network
from drjax.models import classifier, weights
from drjax.records import Tree
from drjax.training import averaging, loop, selection


def check_batch_size(batch_size: int) -> None:
    errors.require(
        batch_size == mesh.round_up(batch_size),
        f"train.batch_size is {batch_size}, which {jax.device_count()} devices do not divide; "
        f"use --config.train.batch_size={mesh.round_up(batch_size)}",
    )


def load_backbone(
    name: str, settings: ConfigDict
) -> tuple[weights.Backbone, provenance.Seen | None]:
    """The backbone, and what it has seen if drjax pretrained it. `settings` are the network's."""
    backbone = weights.load(name, settings.depth)
    is_resnet = isinstance(backbone.architecture, str)
    errors.require(
        not is_resnet or settings.image_size % 4 == 0,
        f"network.image_size is {settings.image_size}; for a ResNet, use a multiple of 4",
    )
    errors.require(
        not is_resnet or settings.get("pooling") != "token",
        "network.pooling is token, and a ResNet has no class token; use mean or attention",
    )
    dropped = f"; not used: {', '.join(backbone.dropped)}" if backbone.dropped else ""
    console.say(f"Backbone {name}{dropped}.")
    record = provenance.read(backbone.path) if backbone.path else None
    return backbone, record[0] if record else None


def num_steps(plan: ConfigDict, num_photographs: int) -> int:
    errors.require(
        plan.batch_size <= num_photographs,
        f"train.batch_size is {plan.batch_size}, but there are {num_photographs} training "
        "photographs; lower it",
    )
    return plan.num_steps or math.ceil(plan.num_epochs * num_photographs / plan.batch_size)


def network_setup(config: ConfigDict, backbone: weights.Backbone) -> network.Setup:
    dtype = platforms.precision(config.network.precision)
    return network.Setup(
        network=classifier.Classifier(
            backbone.architecture,
            dtype,
            pooling=config.network.get("pooling", "mean"),
        ),
        pretrained=backbone.variables,
        frozen_stages=config.network.frozen_stages,
        image_size=config.network.image_size,
        policy=views.Policy(**config.augment),
    )


def spec(config: ConfigDict, backbone: weights.Backbone) -> model.Spec:
    size = config.network.image_size
    return model.Spec(
        backbone.architecture, size, crop.side(size), config.network.pooling, config.screening.flips
    )


def grading_precision(config: ConfigDict) -> str:
    return platforms.precision(config.screening.precision)


def frozen_maps(config: ConfigDict, backbone: weights.Backbone) -> memo.Memo | None:
    """A ResNet has none, as even its frozen stages normalize by the batch."""
    setup = network_setup(config, backbone)
    is_fixed = setup.frozen_stages and setup.pretrained and "batch_stats" not in setup.pretrained
    if not (config.network.precompute and is_fixed and setup.policy == views.Policy()):
        return None
    return memo.Memo(
        setup.network, setup.pretrained["params"], setup.frozen_stages, setup.image_size
    )


def job(
    config: ConfigDict,
    backbone: weights.Backbone,
    train: loader.Examples,
    validation: loader.Examples | None,
    known: memo.Memo | None = None,
) -> loop.Job:
    """Checks all that is left to check, and compiles nothing."""
    plan = config.train
    length = num_steps(plan, len(train.rows))
    errors.require(
        len(set(train.grades)) > 1,
        f"every source photograph has grade {train.grades[0]}; check that these are the labels",
    )
    if validation is not None and len(validation.rows) == 0:
        validation = None
    errors.require(
        plan.selection in ("last", "ema") or (validation and len(set(validation.grades)) > 1),
        f"train.selection={plan.selection} needs two grades among the validation photographs; "
        "raise data.validation_fraction, or use --config.train.selection=last",
    )
    interval = math.ceil(plan.validate_every_epochs * len(train.rows) / plan.batch_size)
    if plan.selection == "swad":
        interval = min(interval, math.ceil(length / averaging.SWAD_VALIDATIONS))
    rules = {
        "best": selection.best("auc"),
        "last": selection.last(),
        "ema": averaging.moving_average(plan.ema_decay),
        "swad": averaging.swad(),
    }
    decides = decision.Decision(config.screening.rule)
    untrained = model.Grader(
        spec(config, backbone), {}, {}, decides, known, grading_precision(config)
    )
    return loop.Job(
        method=methods.build(_setup(config, backbone, train, length), **config.method),
        optimizer=optim.make(length, **config.optimizer),
        batches=functools.partial(
            loader.batches, [train], plan.batch_size, config.seed, maps=known
        ),
        seed=config.seed,
        num_steps=length,
        log_every=plan.log_every_steps,
        checkpoint_every=plan.checkpoint_every_steps,
        validate_every=interval,
        validate=functools.partial(_validate, untrained, validation) if validation else None,
        rule=rules[plan.selection],
        precision=platforms.precision(config.network.precision),
    )


def prevalence(config: ConfigDict, train: loader.Examples) -> list[float]:
    """The grades' shares as the loss weighs them, which the grader's probabilities assume."""
    counts = np.bincount(train.grades, minlength=records.NUM_GRADES)
    is_weighted = config.loss.name == "weighted_cross_entropy"
    power = 1 if is_weighted else config.method.get("balance_power", 0)
    shares = (counts > 0) * counts ** (1.0 - power)
    return (shares / shares.sum()).tolist()


def _setup(
    config: ConfigDict, backbone: weights.Backbone, train: loader.Examples, length: int
) -> grading.Setup:
    counts = np.zeros((train.domains.max() + 1, records.NUM_GRADES), int)
    np.add.at(counts, (train.domains, train.grades), 1)
    return grading.Setup(
        **vars(network_setup(config, backbone)),
        grade_loss=grading.grade_loss(counts, **config.loss),
        grade_counts=counts,
        num_steps=length,
        restart_step=optim.restart_at(config.optimizer.restart_step, length),
    )


def _validate(
    untrained: model.Grader, examples: loader.Examples, params: Tree, frozen: Tree, carry: Tree
) -> dict[str, float]:
    grader = dataclasses.replace(untrained, variables=network.variables(params, frozen, carry))
    probabilities = grader.grade_all(examples.pixels[row] for row in examples.rows)
    errors.require(
        np.isfinite(probabilities).all(),
        "training stopped: the validation probabilities are not finite; lower "
        "optimizer.learning_rate and use a new --workdir",
    )
    scores = metrics.score(examples.grades, grader.decides.grades(probabilities), probabilities)
    true = probabilities[np.arange(len(probabilities)), examples.grades]
    loss = -float(np.log(np.maximum(true, 1e-30)).mean())
    return {name: scores[name] for name in metrics.TITLES if scores[name] is not None} | {
        "loss": loss
    }
