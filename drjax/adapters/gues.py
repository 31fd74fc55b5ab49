"""GUES (Su et al.): a VAE learns, from saliency alone, how to perturb a stream's photographs."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util

from drjax.adapters import blend
from drjax.augment import color, views
from drjax.models import imagenet, vae
from drjax.records import Adapted, Adapter, Scalars, Tree

_MAX_GRADIENT_NORM = 20_000
_DARK = -6.0  # A logit
SALIENCY_RADII = (1, 3, 7)
_FAINTEST = 1e-3  # Scaling a flatter map up would show nothing but rounding.


@dataclasses.dataclass(frozen=True)
class GuesSettings:
    width: int
    num_latents: int
    image_size: int
    reconstruction_weight: float
    kl_weight: float
    optimizer: str
    learning_rate: float
    start_dark: bool


def make(inner: Adapter, settings: GuesSettings) -> Adapter:
    """Hands the perturbed photographs to `inner`, and learns nothing from what it returns."""

    def init(key: jax.Array) -> Tree:
        own_key, inner_key = jax.random.split(key)
        return {"gues": start(settings, own_key), "inner": inner.init(inner_key)}

    def step(state: Tree, images: Any, valid: Any, key: jax.Array) -> tuple[Tree, Adapted]:
        own_key, inner_key = jax.random.split(key)
        learned, overlays, scalars = learn(settings, state["gues"], images, valid, own_key)
        rest, result = inner.step(state["inner"], blend.mix(images, overlays), valid, inner_key)
        adapted = Adapted(result.probabilities, {**result.scalars, **scalars}, overlays)
        return {"gues": learned, "inner": rest}, adapted

    return Adapter(init, step)


@functools.partial(jax.jit, static_argnums=0)
def start(settings: GuesSettings, key: jax.Array) -> Tree:
    generator = vae.Generator(settings.width, settings.num_latents)
    params = vae.first_weights(generator, settings.image_size, key)
    if settings.start_dark:
        # The ideal output is 0 at nine pixels in ten. From grey, the sigmoid saturates on the way
        # there before the others are told apart. So start dark, and free of the latents' noise.
        kernel = params["output"]["kernel"]
        kernel *= 2.8 / (kernel.std() * math.sqrt(kernel[..., 0].size))
        params["output"] = {"kernel": kernel, "bias": jnp.full(3, _DARK, jnp.float32)}
        params["expand"]["kernel"] *= 0
    return {"params": params, "optimizer": _optimizer(settings).init(params)}


@functools.partial(jax.jit, static_argnums=0)
def learn(
    settings: GuesSettings,
    state: Tree,
    images: jax.Array,
    valid: jax.Array,
    key: jax.Array,
) -> tuple[Tree, jax.Array, Scalars]:
    """Updates on a batch. Returns the state, the overlays from the latent mean, and the losses."""
    generator = vae.Generator(settings.width, settings.num_latents)
    view = views.plain(images, settings.image_size)
    x = imagenet.normalize(view)
    # The perturbation with which the blend would equal the saliency map
    ideal = (imagenet.normalize(saliency_maps(view)) - (1 - blend.SHARE) * x) / blend.SHARE
    # Each image has a key of its own, so that padding changes nothing.
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(len(images)))
    noise = jax.vmap(lambda key: jax.random.normal(key, (settings.num_latents,)))(keys)

    def generate(params: Tree, noise: jax.Array) -> Any:
        return generator.apply({"params": params}, x, valid, noise)

    def reconstruction(output: jax.Array) -> jax.Array:
        squares = (blend.SHARE * (output - ideal)) ** 2
        return settings.reconstruction_weight / 2 * squares.sum((1, 2, 3)).mean(where=valid)

    def loss(params: Tree) -> tuple[jax.Array, Scalars]:
        output, mean, log_variance = generate(params, noise)
        kl = (mean**2 + jnp.expm1(log_variance) - log_variance).sum(1).mean(where=valid) / 2
        error = reconstruction(output)
        return error + settings.kl_weight * kl, {"reconstruction": error, "kl": kl}

    grads, scalars = jax.grad(loss, has_aux=True)(state["params"])
    updates, optimizer = _optimizer(settings).update(grads, state["optimizer"], state["params"])
    params = optax.apply_updates(state["params"], updates)
    # A generator that has learned anything beats the best flat colour that it could have given.
    flat = ideal.mean((1, 2)).mean(0, where=valid[:, None]).clip(0, 1)
    scalars["constant"] = reconstruction(flat)
    overlays = blend.to_overlay(generate(params, 0 * noise).output)
    return {"params": params, "optimizer": optimizer}, overlays, scalars


def saliency_maps(images: jax.Array) -> jax.Array:
    """Returns maps [B, H, W, 1] that each reach from 0 to 1, for images [B, H, W, 3] in [0, 1].

    A pixel is salient by how much brighter it is than the mean of each square around it. At the
    border, that is the mean of the neighbours that exist.
    """
    grey = color.grey(images)
    total = jnp.zeros_like(grey)
    for radius in SALIENCY_RADII:
        rows, columns = (_overlap(side, radius) for side in grey.shape[1:3])
        count = np.outer(rows, columns)[..., None] - 1
        total += jnp.maximum(grey - (_box_sum(grey, radius) - grey) / count, 0)
    return total / jnp.maximum(total.max((1, 2), keepdims=True), _FAINTEST)


def _optimizer(settings: GuesSettings) -> optax.GradientTransformation:
    clip = optax.clip_by_global_norm(_MAX_GRADIENT_NORM)
    if settings.optimizer == "sgd":
        return optax.chain(clip, optax.sgd(settings.learning_rate, momentum=0.9))
    rmsprop = optax.rmsprop(settings.learning_rate, 0.9, 1e-24, bias_correction=True)
    by_layer = optax.stateless(lambda updates, _: traverse_util.path_aware_map(_scaled, updates))
    return optax.chain(clip, rmsprop, by_layer)


def _scaled(path: tuple[Any, ...], update: jax.Array) -> jax.Array:
    """RMSProp moves all weights alike, so a kernel's rate must fall with its number of inputs.

    The decoder's first bias, which says where things are, learns fastest. The last layer learns
    slowest, or it would turn the whole output down to zero.
    """
    layer, kind = path
    if kind != "kernel":
        return update * {"expand": 1, "output": 0.01}.get(layer, 0.1)
    factor = 0.1 if update.ndim == 2 else 0.5 if layer == "output" else 10
    return update * factor / update[..., 0].size


def _overlap(side: int, radius: int) -> np.ndarray:
    """Returns how many pixels of a row lie within `radius` of each."""
    before = np.minimum(np.arange(side, dtype=np.float32), radius)
    return before + 1 + before[::-1]


def _box_sum(x: jax.Array, radius: int) -> jax.Array:
    side = 2 * radius + 1
    for window in (1, side, 1, 1), (1, 1, side, 1):
        x = jax.lax.reduce_window(x, 0.0, jax.lax.add, window, (1, 1, 1, 1), "SAME")
    return x
