"""The size of a grading run, for `--plan`."""

import functools

import jax
import numpy as np

from drjax.graders import model
from drjax.models import classifier
from drjax.runtime import operations
from drjax.tasks import inputs, workload
from drjax.training import loop


def stages(
    job: loop.Job, untrained: model.Grader, prepared: inputs.Inputs, num_stored_views: int
) -> list[workload.Stage]:
    num_graded = len(prepared.validation.rows) + int((prepared.targets["row"] >= 0).sum())
    if untrained.frozen_maps:
        title = "The frozen stages, once for each photograph"
        num_graded += num_stored_views
    else:
        title = "Validation and the targets, by photograph"
        num_graded += (job.num_steps - 1) // job.validate_every * len(prepared.validation.rows)
    training = workload.training(f"Training {untrained.origin['method']}", job)
    return [training, workload.Stage(title, num_graded, photograph_operations(untrained.spec))]


def photograph_operations(spec: model.Spec) -> float:
    """Of grading one photograph, with its mirror images."""
    variables = classifier.variable_shapes(model.network({"params": {}}, spec))
    crops = jax.ShapeDtypeStruct((1, spec.crop_size, spec.crop_size, 3), np.uint8)
    return operations.of_call(functools.partial(model.logits, spec=spec), variables, crops)
