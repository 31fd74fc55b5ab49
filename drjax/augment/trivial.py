"""TrivialAugment (Müller and Hutter 2021), in torchvision's wide form.

Under `vmap` a `switch` runs every branch, so the 14 operations are folded into three: an
affine map that joins the crop's warp, a blend, and a lookup table. Each is the identity
for the operations that it does not serve.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from drjax.augment import color
from drjax.runtime import platforms

OPERATIONS = (
    "Identity",
    "ShearX",
    "ShearY",
    "TranslateX",
    "TranslateY",
    "Rotate",
    "Brightness",
    "Color",
    "Contrast",
    "Sharpness",
    "Posterize",
    "Solarize",
    "AutoContrast",
    "Equalize",
)
NUM_MAGNITUDES = 31


class Draw(NamedTuple):
    operation: jax.Array  # An index into OPERATIONS
    strength: jax.Array  # In [-1, 1]; the operations without a direction ignore the sign

    def is_(self, name: str) -> jax.Array:
        return self.operation == OPERATIONS.index(name)

    def amount(self, *names: str) -> jax.Array:
        """Returns the strength if one of these operations was drawn, and 0 otherwise."""
        return self.strength * sum(self.is_(name) for name in names)


def draw(key: jax.Array) -> Draw:
    limits = jnp.array([len(OPERATIONS), NUM_MAGNITUDES, 2])
    operation, magnitude, negative = jax.random.randint(key, (3,), 0, limits)
    return Draw(operation, (1 - 2 * negative) * magnitude / (NUM_MAGNITUDES - 1))


def affine(drawn: Draw, size: int) -> jax.Array:
    """Returns the geometric operations, as a map [2, 3] from output to input coordinates."""
    shear_x, shear_y = 0.99 * drawn.amount("ShearX"), 0.99 * drawn.amount("ShearY")
    # Whole pixels, up to 32 at 224 px. The addend guards exact products against rounding down.
    reach = 32 * size / 224 + 1e-4
    shift_x, shift_y = (jnp.trunc(reach * drawn.amount(n)) for n in ("TranslateX", "TranslateY"))
    angle = jnp.deg2rad(135 * drawn.amount("Rotate"))
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    # Rotation is about the centre, and shear about the top left corner.
    return jnp.array(
        [
            [cos, shear_x - sin, size / 2 * (1 - cos + sin) - shift_x],
            [shear_y + sin, cos, size / 2 * (1 - cos - sin) - shift_y],
        ]
    )


def recolor(image: jax.Array, drawn: Draw) -> jax.Array:
    """Applies the colour operations to an image [H, W, 3] in [0, 1]."""
    kind = jnp.select(
        [drawn.is_("Color"), drawn.is_("Contrast")],
        [color.SATURATION, color.CONTRAST],
        color.BRIGHTNESS,
    )
    other = jnp.where(drawn.is_("Sharpness"), color.smooth(image), color.neutral(image, kind))
    factor = 1 + 0.99 * drawn.amount("Brightness", "Color", "Contrast", "Sharpness")
    intensities = jnp.round(255 * color.blend(image, other, factor)).astype(int)
    make_tables = jax.vmap(_table, (0, None))
    if platforms.current().has_fast_lookups:
        entries = intensities + 256 * jnp.arange(3)
        histogram = jnp.zeros(3 * 256, int).at[entries].add(1, mode="promise_in_bounds")
        tables = make_tables(histogram.reshape(3, 256), drawn)
        return (tables.ravel() / 255).at[entries].get(mode="promise_in_bounds")
    # Each comparison feeds one sum, so that the compiler need not store either.
    channels, every_value = intensities.reshape(-1, 3).T, jnp.arange(256)
    tables = make_tables(jnp.sum(channels[..., None] == every_value, 1), drawn)
    mapped = jnp.where(channels[:, None] == every_value[:, None], tables[..., None], 0).sum(1)
    return mapped.T.reshape(image.shape) / 255


def _table(histogram: jax.Array, drawn: Draw) -> jax.Array:
    """Returns the new value of each of one channel's 256 intensities."""
    value, strength = jnp.arange(256), jnp.abs(drawn.strength)
    dropped_bits = jnp.round(6 * strength).astype(int)
    low, high = jnp.argmax(histogram > 0), 255 - jnp.argmax(histogram[::-1] > 0)
    step = (histogram.sum() - histogram[high]) // 255
    below = jnp.cumsum(histogram) - histogram
    tables = [
        (drawn.is_("Posterize"), value >> dropped_bits << dropped_bits),
        (drawn.is_("Solarize") & (value >= 255 * (1 - strength) - 1e-3), 255 - value),
        (
            drawn.is_("AutoContrast") & (high > low),
            (value - low) * 255 // jnp.maximum(high - low, 1),
        ),
        (drawn.is_("Equalize") & (step > 0), (below + step // 2) // jnp.maximum(step, 1)),
    ]
    result = value
    for chosen, table in tables:
        result = jnp.where(chosen, table, result)
    return jnp.clip(result, 0, 255)
