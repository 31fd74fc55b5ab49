"""The views that a network sees: a random one in training, and the plain one otherwise."""

import dataclasses

import jax
import jax.numpy as jnp

from drjax.augment import camera, color, geometry, trivial
from drjax.models import imagenet


@dataclasses.dataclass(frozen=True)
class Policy:
    """The augmentations, in the order in which they apply. The defaults switch them off."""

    min_area: float = 1.0  # Of the resized crop, as a fraction of the image
    horizontal_flip: bool = False
    vertical_flip: bool = False
    trivial: bool = False
    jitter: float = 0.0  # The largest relative change of brightness, contrast and saturation
    hue: float = 0.0  # The largest shift, as a fraction of the colour circle
    greyscale: float = 0.0  # A probability
    erase: float = 0.0  # A probability
    jitter_probability: float = 1.0  # Of `jitter` and `hue` together
    blur: float = 0.0  # A probability; it applies before `erase`
    camera: bool = False  # Its framing comes with the crop, and its faults before `erase`.


def plain(images: jax.Array, size: int) -> jax.Array:
    """Resizes uint8 images [B, S, S, 3] to floats [B, size, size, 3] in [0, 1]."""
    if images.shape[1:3] == (size, size):
        return images / 255
    return jax.image.resize(images / 255, (len(images), size, size, 3), "bilinear")


def random(key: jax.Array, images: jax.Array, size: int, policy: Policy) -> jax.Array:
    """Returns views as `plain` does, with augmentations drawn for each image."""
    keys = jax.random.split(key, len(images))
    views = jax.vmap(lambda key, image: _view(key, image, size, policy))(keys, images)
    # Or XLA repeats the last operations for every kernel position of the first convolution.
    return jax.lax.optimization_barrier(views)


def masks(key: jax.Array, originals: jax.Array, size: int, policy: Policy) -> jax.Array:
    """Moves uint8 masks [B, S, S, C] as `random` moves their images with the same key."""
    keys = jax.random.split(key, len(originals))
    return jax.vmap(lambda key, mask: _frame(key, mask, size, policy))(keys, originals)


def _frame(key: jax.Array, image: jax.Array, size: int, policy: Policy) -> jax.Array:
    crop_key, trivial_key, _, key = jax.random.split(key, 4)
    flip_u = jax.random.uniform(key, (15,))[:2]
    box, _ = geometry.random_box(crop_key, len(image), (policy.min_area, 1), (3 / 4, 4 / 3))
    flips = (flip_u < 0.5) & jnp.array([policy.horizontal_flip, policy.vertical_flip])
    affines = []
    if policy.camera:
        affines.append(camera.affine(jax.random.fold_in(crop_key, 2), size))
    if policy.trivial:
        affines.append(trivial.affine(trivial.draw(trivial_key), size))
    return geometry.warp(image, size, box, flips, affines)


def _view(key: jax.Array, image: jax.Array, size: int, policy: Policy) -> jax.Array:
    image = _frame(key, image, size, policy)
    _, trivial_key, erase_key, key = jax.random.split(key, 4)
    u = jax.random.uniform(key, (15,))
    amount_u, order_u, (grey_u, erase_u, jitter_u, blur_u, sigma_u) = u[2:6], u[6:10], u[10:]
    if policy.trivial:
        image = trivial.recolor(image, trivial.draw(trivial_key))
    if policy.jitter or policy.hue:
        amounts = (2 * amount_u - 1) * jnp.array([policy.jitter] * 3 + [policy.hue])
        amounts *= jitter_u < policy.jitter_probability
        image = color.jitter(image, amounts, jnp.argsort(order_u))
    if policy.greyscale:
        image = jnp.where(grey_u < policy.greyscale, color.grey(image), image)
    if policy.blur:
        blurred = color.blur(image, 0.1 + 1.9 * sigma_u, radius=size // 20)
        image = jnp.where(blur_u < policy.blur, blurred, image)
    if policy.camera:
        image = camera.develop(jax.random.fold_in(erase_key, 2), image)
    if policy.erase:
        box, fits = geometry.random_box(erase_key, size, (0.02, 0.33), (0.3, 3.3))
        # The mean colour is zero after normalization, which is what torchvision paints.
        mean = jnp.array(imagenet.MEAN)
        image = geometry.erase(image, box * (fits & (erase_u < policy.erase)), mean)
    return image
