"""A backbone with a linear head: the network that every grading method trains."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax import records
from drjax.models import blocks, families, imagenet, own, stages
from drjax.models.families import family
from drjax.runtime import platforms

ENCODER = "latent_encoder"  # Among the weights, it shows that a classifier has one.
CUMULATIVE = "cumulative_head"  # Likewise. Only an imported model has one.
ABOVE_BACKBONE = ("attention", ENCODER, own.HEAD, "head", "oedema_head", "lesion_head")
_NO_LESION = -30.0  # The logit of a place that the backbone does not read


class LatentEncoder(nn.Module):
    """VAE-DG's layers from pooled features to the mean and log variance of 256 latents."""

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        for _ in range(2):
            x = nn.relu(dense(1024)(x))
        return dense(256)(x), dense(256)(x)


class Attention(nn.Module):
    """Pools a map by learned weights (Ilse et al. 2018), as a mean would drown a small lesion."""

    width: int = 64
    num_heads: int = 4

    @nn.compact
    def __call__(self, cells: jax.Array) -> jax.Array:
        _, rows, columns, channels = cells.shape
        hidden = nn.relu(dense(self.width)(cells.reshape(-1, rows * columns, channels)))
        shares = nn.softmax(dense(self.num_heads)(hidden).swapaxes(1, 2))
        pooled = jnp.matmul(shares, hidden, precision="highest")
        return pooled.reshape(-1, self.num_heads * self.width)


class Findings(NamedTuple):
    """What a classifier gives besides the grade."""

    oedema: bool = False
    lesions: tuple[str, ...] = ()  # Keys of `records.LESIONS`


GRADE_ONLY = Findings()


class OedemaHead(nn.Module):
    """From cells to a logit [B]. It skips the pooled features, which show the camera most."""

    @nn.compact
    def __call__(self, cells: jax.Array) -> jax.Array:
        return dense(1)(Attention(num_heads=2)(cells))[:, 0]


class LesionHead(nn.Module):
    """From cells to a logit for each lesion in each: [B, H, W, lesions]."""

    num_lesions: int

    @nn.compact
    def __call__(self, cells: jax.Array) -> jax.Array:
        rare = -3.0  # So that training starts near the share of cells that have a lesion
        return dense(self.num_lesions)(nn.relu(dense(128)(cells))) + rare


class Classifier(nn.Module):
    """Maps images [B, H, W, 3] in [0, 1] to float32 logits [B, 5] and pooled features [B, C]."""

    architecture: family.Architecture
    dtype: str = "float32"  # Of the backbone's activations; weights are always float32.
    has_encoder: bool = False  # Whether the head reads the latent mean in place of the features
    pooling: str = "mean"  # Or `attention`, or for a transformer `token`
    findings: Findings = GRADE_ONLY
    # The user's module, from features to logits. The linear head then reads those logits, and only
    # calibration changes it from the identity.
    head_code: own.Code | None = None
    training: blocks.Training = blocks.PLAIN
    is_cumulative: bool = False  # As with `head_code`, for a layer of "at least this grade" logits

    def setup(self) -> None:
        self.backbone = families.of(self.architecture).module(self.architecture, self.training)
        self.attention = Attention()
        self.latent_encoder = LatentEncoder()
        if self.head_code:
            self.own_head = self.head_code.build(parent=None)
        self.cumulative_head = dense(records.NUM_GRADES - 1)
        self.head = dense(records.NUM_GRADES)
        self.oedema_head = OedemaHead()
        self.lesion_head = LesionHead(len(self.findings.lesions))

    def __call__(
        self, images: jax.Array, train: bool = False, valid: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        maps = self.maps(imagenet.normalize(images), stages.ALL, train, valid)
        if self.is_initializing():
            self.find(maps)
        return self.read_out(maps)

    def from_stage(
        self, x: jax.Array, first: int, train: bool = False, valid: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """Returns logits and features from what the stages before `first` give."""
        return self.read_out(self.maps(x, stages.ALL[first:], train, valid))

    def maps(
        self,
        x: jax.Array,
        chosen: Sequence[int],
        train: bool = False,
        valid: jax.Array | None = None,
    ) -> jax.Array:
        """Takes normalized images, or an earlier stage's maps, through the `chosen` stages."""
        valid = jnp.ones(x.shape[0], bool) if valid is None else valid
        # Left to itself, an accelerator rounds the operands of a float32 multiplication.
        with jax.default_matmul_precision("highest" if self.dtype == "float32" else None):
            return self.backbone(x.astype(self.dtype), train, valid, chosen)

    def cells(self, maps: jax.Array) -> jax.Array:
        """Returns the part of the maps that has a place in the image: [B, H, W, C].

        A transformer without corners has them all in one row, until they are put `in_place`.
        """
        return families.of(self.architecture).cells(maps, self.architecture)

    def in_place(self, values: jax.Array, fill: float) -> jax.Array:
        """Lays values for the `cells` out as a map, with `fill` where there is no cell."""
        return families.of(self.architecture).in_place(values, self.architecture, fill)

    def summary(self, maps: jax.Array) -> jax.Array:
        """Returns the mean of the cells, after any class token."""
        mean = self.cells(maps).mean((1, 2), dtype=jnp.float32)
        if families.of(self.architecture).has_class_token(self.architecture):
            return jnp.concatenate([maps[:, 0], mean], 1)
        return mean

    def read_out(self, maps: jax.Array) -> tuple[jax.Array, jax.Array]:
        features = maps[:, 0].astype(jnp.float32) if self.pooling == "token" else self.summary(maps)
        if self.pooling == "attention":
            attended = self.attention(self.cells(maps).astype(jnp.float32))
            features = jnp.concatenate([features, attended], 1)
        code = self.latent_encoder(features)[0] if self.has_encoder else features
        if self.head_code:
            code = self.own_head(code).astype(jnp.float32)
        if self.is_cumulative:
            code = log_probabilities(self.cumulative_head(code))
        return self.head(code), features

    def find(self, maps: jax.Array) -> tuple[jax.Array | None, jax.Array | None]:
        """Returns the logits of oedema [B] and of lesions [B, H, W, L], or None for each."""
        cells = self.cells(maps).astype(jnp.float32)
        return (
            self.oedema_head(cells) if self.findings.oedema else None,
            self.in_place(self.lesion_head(cells), _NO_LESION) if self.findings.lesions else None,
        )


def log_probabilities(cumulative: jax.Array) -> jax.Array:
    """Returns each grade's [B, 5], from the logits [B, 4] of the grade being at least 1 to 4.

    Nothing makes such logits fall from first to last, so they are sorted. That keeps the number
    which are positive, and that is the grade which their authors give.
    """
    at_least = jax.nn.sigmoid(jax.lax.top_k(cumulative, cumulative.shape[1])[0])
    ones = jnp.ones_like(at_least[:, :1])
    each = jnp.concatenate([ones, at_least], 1) - jnp.concatenate([at_least, 0 * ones], 1)
    return jnp.log(jnp.maximum(each, 1e-7))


def dense(width: int) -> nn.Dense:
    init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # As in PyTorch.
    return nn.Dense(width, kernel_init=init, precision="highest")


def num_features(network: Classifier) -> int:
    """Returns the width of the pooled features."""
    plain = network.clone(has_encoder=False, head_code=None, is_cumulative=False)
    return variable_shapes(plain)["params"]["head"]["kernel"].shape[0]


def variable_shapes(network: Classifier) -> records.Tree:
    """Returns the tree of a classifier's variables, with shapes in place of values."""
    with platforms.assume(platforms.STOCK):  # It is the quickest to trace.
        return jax.eval_shape(lambda: network.init(jax.random.key(0), jnp.zeros((1, 32, 32, 3))))
