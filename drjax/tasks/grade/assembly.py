"""Assembles a grading job for the loop, from a config and prepared sources."""

import dataclasses
import functools
import math

import numpy as np
from ml_collections import ConfigDict

from drjax import errors, methods
from drjax.augment import views
from drjax.data import loader
from drjax.data.images import crop
from drjax.evaluation import metrics
from drjax.graders import frozen_maps, int8, model
from drjax.methods import findings, grading, network
from drjax.models import classifier, families, stages, weights
from drjax.records import Tree
from drjax.runtime import platforms
from drjax.screening.decision import Decision
from drjax.tasks import networks
from drjax.tasks.grade import finding_labels
from drjax.training import loop, optim, selection


def spec(
    config: ConfigDict,
    backbone: weights.Backbone,
    outputs: classifier.Findings = classifier.GRADE_ONLY,
) -> model.Spec:
    size = config.network.image_size
    return model.Spec(
        backbone.architecture,
        size,
        crop.side(size),
        config.network.pooling,
        config.screening.flips,
        outputs,
        backbone.head_code,
    )


def untrained(
    config: ConfigDict,
    backbone: weights.Backbone,
    outputs: classifier.Findings,
    maps: frozen_maps.FrozenMaps | None,
) -> model.Grader:
    precision = platforms.precision(config.screening.precision)
    return model.Grader(
        spec(config, backbone, outputs), {}, {}, frozen_maps=maps, precision=precision
    )


def stored_maps(
    config: ConfigDict,
    backbone: weights.Backbone,
    outputs: classifier.Findings = classifier.GRADE_ONLY,
) -> frozen_maps.FrozenMaps | None:
    """A backbone with BatchNorm has none, as even its frozen stages normalize by the batch."""
    setup = networks.setup(config, backbone, outputs)
    is_fixed = (
        setup.frozen_stages
        and setup.pretrained
        and not families.of(backbone.architecture).has_batch_statistics
    )
    is_augmented, num_views = setup.policy != views.Policy(), config.network.stored_views
    if not (config.network.precompute and is_fixed) or (is_augmented and not num_views):
        return None
    is_whole = setup.frozen_stages == len(stages.ALL)
    in_int8 = config.screening.eight_bits and is_whole
    kind = int8.Int8Maps if in_int8 else frozen_maps.FrozenMaps
    return kind(setup.network, setup.pretrained["params"], setup.frozen_stages, setup.image_size)


def training_views(config: ConfigDict) -> frozen_maps.StoredViews:
    policy = views.Policy(**config.augment)
    is_augmented = policy != views.Policy()
    return frozen_maps.StoredViews(policy, config.network.stored_views if is_augmented else 0)


def job(
    config: ConfigDict,
    backbone: weights.Backbone,
    train: loader.Examples,
    validation: loader.Examples | None,
    maps: frozen_maps.FrozenMaps | None = None,
    labels: finding_labels.Labels = finding_labels.NONE,
    unlabelled: loader.Examples | None = None,
) -> loop.Job:
    """Checks all that is left to check, and compiles nothing."""
    plan = config.train
    length = networks.num_steps(plan, len(train.rows))
    errors.require(
        len(set(train.grades)) > 1,
        f"every source photograph has grade {train.grades[0]}; check that these are the labels",
    )
    if validation is not None and len(validation.rows) == 0:
        validation = None
    rule, interval = _selection(plan, train, validation, length)
    grader = untrained(config, backbone, labels.outputs, maps)
    grader = dataclasses.replace(grader, decision=Decision(config.screening.rule))
    setup = _setup(config, backbone, train, length, labels.outputs)
    method = methods.build(setup, **config.method)
    if any(labels.outputs):
        shares = config.findings
        method = findings.add(
            method, setup, oedema_weight=shares.oedema_weight, lesion_weight=shares.lesion_weight
        )
    draw = training_views(config).drawn
    stored = (lambda *batch: maps.of(draw(*batch))) if maps else None
    batches: loader.Batches = functools.partial(
        loader.batches, [train], plan.batch_size, config.seed, maps=stored, sampler=plan.sampler
    )
    if unlabelled:
        batches = loader.with_unlabelled(
            batches, unlabelled, plan.unlabelled_batch_size, config.seed
        )
    return loop.Job(
        method=method,
        optimizer=optim.make(length, **config.optimizer),
        batches=finding_labels.with_masks(batches, labels, plan.batch_size, config.seed, maps),
        seed=config.seed,
        num_steps=length,
        log_every=plan.log_every_steps,
        checkpoint_every=plan.checkpoint_every_steps,
        validate_every=interval,
        validate=functools.partial(_validate, grader, validation) if validation else None,
        rule=rule,
        precision=platforms.precision(config.network.precision),
    )


def _selection(
    plan: ConfigDict, train: loader.Examples, validation: loader.Examples | None, length: int
) -> tuple[selection.Rule, int]:
    """Returns the rule that chooses the weights, and the steps between validations."""
    errors.require(
        plan.selection in ("last", "ema") or (validation and len(set(validation.grades)) > 1),
        f"train.selection={plan.selection} needs two grades among the validation photographs; "
        "raise data.validation_fraction, or use --config.train.selection=last",
    )
    interval = math.ceil(plan.validate_every_epochs * len(train.rows) / plan.batch_size)
    if plan.selection == "swad":
        interval = min(interval, math.ceil(length / selection.SWAD_VALIDATIONS))
    rules = {
        "best": selection.best("auc"),
        "last": selection.last(),
        "ema": selection.moving_average(plan.ema_decay),
        "swad": selection.swad(),
    }
    return rules[plan.selection], interval


def prevalence(config: ConfigDict, train: loader.Examples) -> list[float]:
    """Returns the grades' shares as training draws and weighs them, which the model assumes."""
    counts = loader.counts_as_drawn(train, config.train.sampler).sum(0)
    is_weighted = config.loss.name == "weighted_cross_entropy"
    power = 1 if is_weighted else config.method.get("balance_power", 0)
    shares = (counts > 0) * counts ** (1.0 - power)
    return (shares / shares.sum()).tolist()


def _setup(
    config: ConfigDict,
    backbone: weights.Backbone,
    train: loader.Examples,
    length: int,
    outputs: classifier.Findings,
) -> grading.GradingSetup:
    counts = loader.counts_as_drawn(train, config.train.sampler)
    return grading.GradingSetup(
        **vars(networks.setup(config, backbone, outputs)),
        grade_loss=grading.grade_loss(counts, **config.loss),
        grade_counts=counts,
        num_steps=length,
        restart_step=optim.restart_at(config.optimizer.restart_step, length),
    )


def _validate(
    grader: model.Grader, examples: loader.Examples, params: Tree, frozen: Tree, carry: Tree
) -> dict[str, float]:
    grader = dataclasses.replace(grader, variables=network.variables(params, frozen, carry))
    probabilities = grader.grade_all(examples.pixels[row] for row in examples.rows)
    errors.require(
        np.isfinite(probabilities).all(),
        "training stopped: the validation probabilities are not finite; lower "
        "optimizer.learning_rate and use a new --workdir",
    )
    scores = metrics.score(examples.grades, grader.decision.grades(probabilities), probabilities)
    true = probabilities[np.arange(len(probabilities)), examples.grades]
    loss = -float(np.log(np.maximum(true, 1e-30)).mean())
    defined = {name: scores[name] for name in metrics.TITLES if scores[name] is not None}
    return {**defined, "loss": loss}
