"""The size of a stream, for `--plan`."""

import functools
import math

import jax
import numpy as np
from ml_collections import ConfigDict

from drjax.adapters import catalogue, gues, source
from drjax.graders import model
from drjax.records import Adapter
from drjax.runtime import operations
from drjax.tasks import workload
from drjax.tasks.grade import size as grade_size


def stages(config: ConfigDict, count: int, grader: model.Grader | None) -> list[workload.Stage]:
    """For `count` photographs. `grader` is None for a black box, whose work is not known."""
    choice, batch_size = catalogue.parse(config.adapter), config.stream.batch_size
    stage = functools.partial(workload.Stage, num_steps=math.ceil(count / batch_size))
    found = []
    if choice.picture == "gues":
        settings = gues.GuesSettings(**config.gues)
        alone = gues.make(source.make(lambda images, valid: None), settings)
        each = _step_operations(alone, batch_size, settings.image_size)
        found.append(stage(f"GUES's generator, in batches of {batch_size}", step_operations=each))
    title = f"Grading with and without {config.adapter}, in batches of {batch_size}"
    if not grader:
        return [*found, stage(title)]
    plain = batch_size * grade_size.photograph_operations(grader.spec)
    if choice.grading in catalogue.WHITE_BOX:
        adapter = catalogue.WHITE_BOX[choice.grading].make(grader, config.white_box.learning_rate)
        adapted = _step_operations(adapter, batch_size, grader.spec.crop_size)
    else:
        adapted = 2 * plain if choice.grading == "mirror" else plain
    return [*found, stage(title, step_operations=plain + adapted)]


def _step_operations(adapter: Adapter, batch_size: int, side: int) -> float:
    key, images = jax.random.key(0), jax.ShapeDtypeStruct((batch_size, side, side, 3), np.uint8)
    state = jax.eval_shape(adapter.init, key)
    return operations.of_call(adapter.step, state, images, np.ones(batch_size, bool), key)
