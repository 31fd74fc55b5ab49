"""What a trained grader sees: its features, and the places that speak for its grade."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np

from drjax import records
from drjax.augment import views
from drjax.graders import batching, model
from drjax.models import families, imagenet, stages
from drjax.records import Tree
from drjax.screening import engine, lesion_overlays

_DARK = 12  # Outside the field of view, no channel is brighter.


def features(grader: model.Grader, images: Iterable[np.ndarray]) -> np.ndarray:
    """Returns the pooled features [N, C] of crops."""
    spec, frozen_maps = grader.spec, grader.frozen_maps
    first = frozen_maps.num_stages if frozen_maps else 0
    inputs = frozen_maps.each(images) if frozen_maps else images
    function = functools.partial(_features, spec, first, grader.variables)
    return batching.join(batching.each(function, inputs, grader.batch_size))


def heat_map_batch_size(grader: model.Grader) -> int:
    """Gradients take more memory than grading, and few pictures are wanted."""
    return min(grader.batch_size, 16 * jax.device_count())


def heat_maps(
    grader: model.Grader, images: Iterable[np.ndarray], of_referral: bool = False
) -> np.ndarray:
    """Returns Grad-CAM (Selvaraju et al. 2017) for each crop: [N, S, S] in [0, 1].

    It shows what speaks for the likeliest grade against grade 0, or for grade 0 against all; or
    else for a referable grade against the others.
    """
    spec = grader.spec
    function = functools.partial(_heat_maps, spec, of_referral, grader.variables)
    return batching.join(batching.each(function, images, heat_map_batch_size(grader)))


def draw_explanations(
    grader: model.Grader, crops: Sequence[np.ndarray], of_referral: bool = False
) -> list[np.ndarray]:
    kinds, threshold = grader.spec.findings.lesions, grader.decision.lesion_level
    if not kinds:
        return list(map(heated, crops, heat_maps(grader, crops, of_referral)))
    return [
        lesion_overlays.outlined(crop, lesion_overlays.choose(found, threshold), kinds)
        for crop, found in zip(crops, grader.outputs(crops)[engine.LESIONS], strict=True)
    ]


def heated(crop: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Returns the photograph in grey, under its heat map."""
    strength = 0.7 * heat[..., None] * (crop.max(-1, keepdims=True) > _DARK)
    colours = 255 * matplotlib.colormaps["inferno"](0.25 + 0.75 * heat)[..., :3]
    return ((1 - strength) * crop.mean(-1, keepdims=True) + strength * colours).astype(np.uint8)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _features(spec: model.Spec, first: int, variables: Tree, x: Any) -> jax.Array:
    x = x if first else imagenet.normalize(views.plain(x, spec.image_size))
    return model.network(variables, spec).bind(variables).from_stage(x, first)[1]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _heat_maps(spec: model.Spec, of_referral: bool, variables: Tree, images: Any) -> jax.Array:
    network, member = model.network(variables, spec).bind(variables), families.of(spec.architecture)
    below = member.heat_map_stages(spec.image_size, spec.pooling)
    view = imagenet.normalize(views.plain(images, spec.image_size))
    maps = network.maps(view, stages.ALL[:below])

    def evidence(maps: jax.Array) -> jax.Array:
        logits, _ = network.from_stage(maps, below)
        if of_referral:
            milder, referable = jnp.split(logits, [records.REFERABLE_GRADE], 1)
            return jnp.sum(jax.nn.logsumexp(referable, 1) - jax.nn.logsumexp(milder, 1))
        # Against all grades, a middle one's evidence would be the places without lesions.
        against = jnp.where(logits.argmax(1) > 0, logits[:, 0], logits.mean(1))
        return jnp.sum(logits.max(1) - against)

    weights = network.cells(jax.grad(evidence)(maps)).mean((1, 2), keepdims=True)
    heat = jnp.sum(weights * network.cells(maps), -1)
    if not member.is_rectified:
        heat -= heat.mean((1, 2), keepdims=True)
    heat = network.in_place(heat[..., None], 0)[..., 0]
    heat = jax.image.resize(jax.nn.relu(heat), images.shape[:3], "bilinear")
    return heat / jnp.maximum(heat.max((1, 2), keepdims=True), 1e-12)
