"""Stable Diffusion's networks and schedulers as pure functions. Only this module imports diffusers.

Weights are a tree with `unet`, `autoencoder` and `text`, and after textual inversion `tokens`.
Images and latents are NHWC.
"""

import contextlib
import dataclasses
import functools
import inspect
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import diffusers
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util

from drjax import errors
from drjax.diffusion import patches
from drjax.diffusion.text import TextEncoder
from drjax.models import kernels
from drjax.records import Tree
from drjax.runtime import mesh

Config = Mapping[str, Any]  # The content of a component's JSON file
_SCHEDULERS = {"pndm": "FlaxPNDMScheduler", "ddim": "FlaxDDIMScheduler"}
_BLOCKS = ("FlaxResnetBlock2D", "FlaxTransformer2DModel")
_LAYOUT = "NHWC", "HWIO", "NHWC"
_LONG = 1024  # From so many tokens on, the scores are most of what a backward pass keeps.

# Every Flax class logs its deprecation each time that it is made. The release is pinned for them.
for _handler in logging.getLogger("diffusers").handlers:
    _handler.addFilter(lambda record: "Flax classes are deprecated" not in record.getMessage())


class Sampler(NamedTuple):
    timesteps: jax.Array  # Descending. PNDM repeats its second one.
    state: Any
    step: Callable[[Any, jax.Array, jax.Array, jax.Array], tuple[jax.Array, Any]]


@dataclasses.dataclass(frozen=True, eq=False)
class Networks:
    unet: Config
    autoencoder: Config | None  # None for the fixed transform of `patches`
    text: Config
    schedule: Config
    dtype: str = "float32"  # Of the UNet's and the autoencoder's activations
    rematerialize: bool = False

    @property
    def text_encoder(self) -> TextEncoder:
        return _construct(TextEncoder, self.text)

    @property
    def num_timesteps(self) -> int:
        return self._scheduler("pndm").config.num_train_timesteps

    @property
    def stride(self) -> int:
        """The side of an image must be a multiple of this."""
        return self._latent()[0] * 2 ** (len(self._unet.block_out_channels) - 1)

    def latent_shape(self, resolution: int) -> tuple[int, int, int]:
        factor, channels = self._latent()
        return resolution // factor, resolution // factor, channels

    def noise_shape(self, images: Any) -> tuple[int, ...]:
        """Returns the shape of one image's latents, for a batch of images or of their latents."""
        return images.shape[1:] if are_latents(images) else self.latent_shape(images.shape[1])

    def weight_shapes(self) -> Tree:
        key, encoder = jax.random.key(0), self.text_encoder
        tokens = jnp.zeros((1, encoder.max_position_embeddings), int)
        return jax.eval_shape(
            lambda: {
                "unet": self._unet.init_weights(key),
                "autoencoder": self._autoencoder.init_weights(key) if self.autoencoder else {},
                "text": encoder.init(key, tokens)["params"],
            }
        )

    def frozen(self, weights: Tree, but: Collection[str] = ()) -> Tree:
        """Casts the UNet's kernels to `dtype` once, as every step would otherwise do.

        The layers that are named in `but` stay as they are.
        """

        def cast(path: tuple[Any, ...], x: Any) -> Any:
            is_fixed = path[-1] == "kernel" and path[-2] not in but
            return x.astype(self.dtype) if is_fixed and x.dtype != self.dtype else x

        return {**weights, "unet": traverse_util.path_aware_map(cast, weights["unet"])}

    def embed(self, weights: Tree, tokens: jax.Array) -> jax.Array:
        with self._computing():
            variables = {"params": weights["text"]}
            return jnp.asarray(self.text_encoder.apply(variables, tokens, weights.get("tokens")))

    def encode(self, weights: Tree, images: jax.Array, noise: jax.Array) -> jax.Array:
        """Returns scaled latents of uint8 images: the posterior's mean, plus `noise` deviations.

        Latents that were computed before pass through.
        """
        if are_latents(images):
            return images
        x = images / 127.5 - 1
        if not self.autoencoder:
            return patches.encode(x)
        (posterior,) = self._apply_autoencoder(weights, x.transpose(0, 3, 1, 2), "encode")
        return (posterior.mean + posterior.std * noise) * self._autoencoder.scaling_factor

    def decode(self, weights: Tree, latents: jax.Array) -> jax.Array:
        """Returns images in [0, 1]."""
        if self.autoencoder:
            scaled = latents / self._autoencoder.scaling_factor
            x = self._apply_autoencoder(weights, scaled, "decode")[0].transpose(0, 2, 3, 1)
        else:
            x = patches.decode(latents)
        return jnp.clip(x.astype(jnp.float32) / 2 + 0.5, 0, 1)

    def predict_noise(
        self, weights: Tree, latents: jax.Array, timesteps: jax.Array, context: jax.Array
    ) -> jax.Array:
        inputs = latents.transpose(0, 3, 1, 2), jnp.asarray(timesteps), context
        with self._computing(), nn.intercept_methods(self._mend_unet):
            noise = self._unet.apply({"params": weights["unet"]}, *inputs).sample
        return noise.transpose(0, 2, 3, 1).astype(jnp.float32)

    def add_noise(self, latents: jax.Array, noise: jax.Array, timesteps: jax.Array) -> jax.Array:
        scheduler = self._scheduler("pndm")
        return scheduler.add_noise(scheduler.create_state(), latents, noise, timesteps)

    def sampler(self, name: str, num_steps: int, shape: tuple[int, ...]) -> Sampler:
        """Returns a sampler. `step(state, noise, timestep, latents)` gives latents and state."""
        scheduler = self._scheduler(name)
        state = scheduler.set_timesteps(scheduler.create_state(), num_steps, shape)
        return Sampler(state.timesteps, state, functools.partial(scheduler.step, return_dict=False))

    @functools.cached_property
    def _unet(self) -> Any:
        return _construct(diffusers.FlaxUNet2DConditionModel, {**self.unet, "dtype": self.dtype})

    @functools.cached_property
    def _autoencoder(self) -> Any:
        config = {**(self.autoencoder or {}), "dtype": self.dtype}
        return _construct(diffusers.FlaxAutoencoderKL, config)

    def _latent(self) -> tuple[int, int]:
        """Returns the factor by which the autoencoder shrinks a side, and its latent channels."""
        if not self.autoencoder:
            return patches.SIDE, patches.NUM_CHANNELS
        module = self._autoencoder
        return 2 ** (len(module.block_out_channels) - 1), module.latent_channels

    def _scheduler(self, name: str) -> Any:
        if name not in _SCHEDULERS:
            raise errors.unknown("scheduler", name, _SCHEDULERS)
        # Latents are unbounded, so DDIM must not clip them.
        config = {"set_alpha_to_one": False, **self.schedule}
        config |= {"clip_sample": False, "skip_prk_steps": True, "steps_offset": 1}
        return _construct(getattr(diffusers, _SCHEDULERS[name]), config)

    def _apply_autoencoder(self, weights: Tree, x: jax.Array, method: str) -> Any:
        with self._computing():
            variables = {"params": weights["autoencoder"]}
            return self._autoencoder.apply(variables, x, return_dict=False, method=method)

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        # Left to itself, an accelerator rounds the operands of a float32 multiplication.
        precision = "highest" if self.dtype == "float32" else None
        with jax.default_matmul_precision(precision), nn.intercept_methods(_run_layer):
            yield

    def _mend_unet(self, call: Any, args: Any, kwargs: Any, context: Any) -> Any:
        """Mends two departures of the Flax UNet from PyTorch's, and adds what it lacks."""
        module, kind = context.module, type(context.module).__name__
        if context.method_name != "__call__":
            return call(*args, **kwargs)
        if kind == "FlaxGEGLU":  # It has the tanh approximation.
            linear, gate = jnp.split(module.proj(args[0]), 2, -1)
            return linear * nn.gelu(gate, approximate=False)
        if kind == "GroupNorm" and module.name == "norm":
            # Its epsilon is 1e-5 instead of 1e-6, which ten times the variance makes up for.
            return call(args[0].astype(jnp.float32) * math.sqrt(10))
        if kind == "FlaxAttention":
            return _attend(module, *args)
        if kind == "FlaxUpsample2D":  # Its own resizing gathers.
            return module.conv(args[0].repeat(2, 1).repeat(2, 2))
        if kind in _BLOCKS and self.rematerialize and module.path:
            block, variables = module.unbind()  # Applied alone, it comes here without a path.
            return jax.checkpoint(functools.partial(block.apply, **kwargs))(variables, *args)
        return call(*args, **kwargs)


def are_latents(images: Any) -> bool:
    return bool(jnp.issubdtype(images.dtype, jnp.floating))


def _run_layer(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
    """Gives a convolution the platform's kernel, and every layer whole weights of its type.

    Left to itself, XLA moves the activations of all devices to the parts of a sharded weight. It
    may then split a query and its keys differently, which cuDNN refuses.
    """
    module, kind = context.module, type(context.module).__name__
    if context.method_name != "__call__" or kind not in ("Conv", "Dense", "LayerNorm"):
        return call(*args, **kwargs)
    if kind == "LayerNorm":  # It reads the sum of the embeddings, which are sharded too.
        return call(mesh.pinned(args[0]))
    dtype, params = module.dtype or jnp.float32, module.variables["params"]
    whole = {name: mesh.gathered(weight.astype(dtype)) for name, weight in params.items()}
    x, kernel = args[0].astype(dtype), whole["kernel"]
    if kind == "Dense":
        y = x @ kernel
    elif module.padding == "VALID" and len(kernel) > 1:  # The autoencoder pads these itself.
        y = jax.lax.conv_general_dilated(x, kernel, module.strides, "VALID", None, None, _LAYOUT)
    else:
        y = kernels.conv(x, kernel, module.strides[0])
    return mesh.pinned(y + whole["bias"] if "bias" in whole else y)


def _attend(module: Any, x: jax.Array, context: jax.Array | None = None) -> jax.Array:
    """The UNet's attention. Its own keeps 4096 x 4096 scores for each head at 512 px."""
    context = x if context is None else context
    projected = module.query(x), module.key(context), module.value(context)
    q, k, v = (y.reshape(*y.shape[:2], module.heads, module.dim_head) for y in projected)
    attended = kernels.attention(q, k, v, recompute=k.shape[1] >= _LONG)
    return module.proj_attn(attended.reshape(*x.shape[:2], -1))


def _construct(kind: Any, config: Config) -> Any:
    """Passes on the settings that the class has. `loading` refuses others that would matter."""
    is_module = dataclasses.is_dataclass(kind)
    accepted = kind.__dataclass_fields__ if is_module else inspect.signature(kind).parameters
    chosen = {name: value for name, value in config.items() if name in accepted}
    hashable = {name: tuple(value) for name, value in chosen.items() if isinstance(value, list)}
    return kind(**chosen | hashable)
