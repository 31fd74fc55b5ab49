"""Trains one arm at one hospital. It compiles once for all its seeds and both hospitals."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.search import examples
from benchmarks.search.arms import Arm
from drjax import losses, records
from drjax.augment import color, views
from drjax.methods import findings
from drjax.models import classifier, imagenet, low_rank, stages, vit, weights
from drjax.records import Tree
from drjax.runtime import platforms
from drjax.training import optim

_BACKBONE = "facebook/dinov2-small"
_NUM_MASKED = 3  # In a step
_AVERAGE_DECAY = 0.99
_GRADES = np.arange(records.NUM_GRADES)


class Batch(NamedTuple):
    images: np.ndarray  # Where the arm has pairs, they are neighbours.
    low: np.ndarray  # The lowest grade that each may have
    high: np.ndarray
    masked: np.ndarray


class Head(nn.Module):
    """From tokens to the grade's logits, the features behind them, and the lesions' logits."""

    kind: str

    @nn.compact
    def __call__(self, tokens: jax.Array, bag_size: int = 1) -> tuple[jax.Array, ...]:
        bags = tokens.reshape(-1, bag_size, *tokens.shape[1:])
        first, cells = bags[:, :, 0], bags[:, :, 1:]
        features = classifier.Attention()(cells)
        if self.kind != "attended":
            features = jnp.concatenate([first.mean(1), cells.mean((1, 2)), features], 1)
        start = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        logits = nn.Dense(records.NUM_GRADES, kernel_init=start)(features)
        return logits, features, classifier.LesionHead(len(records.LESIONS))(cells)


class Trainer:
    def __init__(self, arm: Arm, data: examples.Examples) -> None:
        self.arm, self.data = arm, data
        backbone = weights.load(_BACKBONE, arm.depth)
        self.architecture = backbone.architecture._replace(corners=False)
        self.pretrained = jax.device_put(backbone.variables["params"])
        self.policy = views.Policy(horizontal_flip=arm.camera, camera=arm.camera)
        self.optimizer = optim.make(
            arm.num_steps,
            name="adamw",
            learning_rate=arm.learning_rate,
            weight_decay=0.05,
            momentum=0.9,
            schedule="constant" if arm.average else "cosine",
            warmup_fraction=0.05,
            layer_decay=0.8 if arm.rank else 1.0,
        )

    def train(self, hospital: str, seed: int) -> Tree:
        key = jax.random.key(seed)
        state, keys = self._start(self.pretrained, key), jax.random.split(key, self.arm.num_steps)
        for step_key, batch in zip(keys, self._batches(hospital, seed), strict=False):
            state = self._step(state, self.pretrained, batch, step_key)
        params, average, _ = state
        return average if self.arm.average else params

    def logits(self, params: Tree, rows: np.ndarray, batch_size: int = 64) -> np.ndarray:
        filled = np.resize(rows, (-(-len(rows) // batch_size), batch_size))
        found = [self._grade(params, self.pretrained, self.data.pixels[at]) for at in filled]
        return np.concatenate(found)[: len(rows)]

    def _batches(self, hospital: str, seed: int) -> Iterator[Batch]:
        arm, table, random = self.arm, self.data.table, np.random.default_rng(seed)
        low, high, partners = (table[x].to_numpy(int) for x in ("low", "high", "partner"))
        own = (table["group"] == hospital).to_numpy()
        shares = own * np.bincount(low[own])[low] ** -float(arm.balance)
        shares *= (1 - arm.pasted - arm.others) / shares.sum()
        for group, share in ((f"pasted {hospital}", arm.pasted), (examples.FURTHER, arm.others)):
            members = (table["group"] == group).to_numpy()
            shares += share * members / members.sum()
        while True:
            at = random.choice(len(table), arm.batch_size // (2 if arm.pairs else 1), p=shares)
            if arm.pairs:
                at = np.stack([at, partners[at] if arm.pairs == "bag" else at], 1).ravel()
            masked = random.integers(len(self.data.masked), size=_NUM_MASKED * (arm.masks > 0))
            yield Batch(self.data.pixels[at], low[at], high[at], self.data.masked[masked])

    @functools.partial(jax.jit, static_argnums=0)
    def _start(self, pretrained: Tree, key: jax.Array) -> Tree:
        width = self.architecture.width * (2 if self.arm.head == "depths" else 1)
        params = {"head": Head(self.arm.head).init(key, jnp.zeros((1, 2, width)))}
        if self.arm.rank:
            factors = low_rank.init(key, pretrained, self.arm.rank, vit.LINEAR_LAYERS)
            params[low_rank.COLLECTION] = factors
        return params, params, self.optimizer.init(params)

    @functools.partial(jax.jit, static_argnums=0)
    def _step(self, state: Tree, pretrained: Tree, batch: Batch, key: jax.Array) -> Tree:
        params, average, moments = state
        gradients = jax.grad(self._loss)(params, pretrained, batch, key)
        updates, moments = self.optimizer.update(gradients, moments, params)
        params = optax.apply_updates(params, updates)
        return params, optax.incremental_update(params, average, 1 - _AVERAGE_DECAY), moments

    @functools.partial(jax.jit, static_argnums=0)
    def _grade(self, params: Tree, pretrained: Tree, crops: jax.Array) -> jax.Array:
        tokens = self._tokens(params, pretrained, views.plain(crops, self.arm.size))
        return Head(self.arm.head).bind(params["head"])(tokens)[0]

    def _tokens(self, params: Tree, pretrained: Tree, images: jax.Array) -> jax.Array:
        if self.arm.light:
            images = jax.vmap(functools.partial(_even, kind=self.arm.light))(images)
        variables = {"params": pretrained, low_rank.COLLECTION: params.get(low_rank.COLLECTION, {})}
        x, by_stage = imagenet.normalize(images).astype(platforms.precision("auto")), []
        for stage in stages.ALL:
            x = vit.Transformer(self.architecture).apply(variables, x, False, None, [stage])
            by_stage.append(x.astype(jnp.float32))
        if self.arm.head == "depths":
            return jnp.concatenate([jax.nn.standardize(by_stage[-2]), by_stage[-1]], -1)
        return by_stage[-1]

    def _loss(self, params: Tree, pretrained: Tree, batch: Batch, key: jax.Array) -> jax.Array:
        arm, count = self.arm, len(batch.low)
        head, bag_size = Head(arm.head).bind(params["head"]), 2 if arm.pairs == "bag" else 1
        crops = batch.images
        if arm.masks:
            crops = jnp.concatenate([crops, batch.masked[..., :3]])
        tokens = self._tokens(params, pretrained, views.random(key, crops, arm.size, self.policy))
        logits, features, lesions = head(tokens[:count], bag_size)
        low, high = (x.reshape(-1, bag_size).max(1) for x in (batch.low, batch.high))
        if arm.loss == "dgadr":
            alignment = losses.domain_alignment(features, low, 0 * low)
            total = 6.4 * losses.focal(logits, low) + 10 * alignment
        else:
            total = _grade_loss(arm.loss, jax.nn.log_softmax(logits), low, high)
        if arm.pairs == "agree":
            one, other = jax.nn.log_softmax(logits).reshape(-1, 2, len(_GRADES)).swapaxes(0, 1)
            total += jnp.sum((jnp.exp(one) - jnp.exp(other)) * (one - other), 1).mean()
        if arm.masks:
            marked = findings.unpack(batch.masked, len(records.LESIONS))
            padded = jnp.pad(marked, [(count, 0), (0, 0), (0, 0), (0, 0)])
            masks = views.masks(key, padded, arm.size, self.policy)[count:]
            placed = vit.in_place(head(tokens[count:])[2], self.architecture, -10)
            truth = findings.in_cells(masks, placed.shape[1])
            missed = optax.sigmoid_binary_cross_entropy(placed, truth).sum(-1).mean()
            false = jnp.mean(jax.nn.softplus(lesions.max((1, 2, 3))) * (high == 0))
            total += arm.masks * (missed + 0.25 * false)
        return total


def _grade_loss(name: str, logs: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """For log probabilities [B, 5], and grades that are known to lie from `low` to `high`."""

    def miss(low: jax.Array, high: jax.Array) -> jax.Array:
        allowed = (low[:, None] <= _GRADES) & (high[:, None] >= _GRADES)
        return -jax.nn.logsumexp(logs, 1, where=allowed).mean()

    if name == "cross_entropy":
        return miss(low, high)
    sides = [(jnp.where(low >= x, x, 0), jnp.where(high < x, x - 1, 4)) for x in _GRADES[1:]]
    return jnp.stack([miss(*side) for side in sides]).sum()


def _even(image: jax.Array, kind: str) -> jax.Array:
    """Gives every retina one colour: as a whole, or with `local` in each part."""
    field = jnp.clip(image.max(-1, keepdims=True) * 40, 0, 1)
    if kind == "colour":
        mean = jnp.sum(image * field, (0, 1)) / field.sum()
        return image * jnp.array([0.6, 0.33, 0.17]) / (mean + 0.02)
    blur = functools.partial(color.blur, sigma=len(image) / 30, radius=len(image) // 10)
    around = blur(image * field) / (blur(field) + 1e-4)
    return field * jnp.clip(0.5 + (image - around) / (color.grey(around) + 0.1), 0, 1)
