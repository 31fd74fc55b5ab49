"""Trains one arm at one hospital, on stored tokens. It compiles once for all its runs."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.search import backbone, groups
from benchmarks.search.arms import Arm
from drjax import losses, records
from drjax.data.images import crop
from drjax.methods import findings
from drjax.models import kernels, stages, vit
from drjax.records import Tree
from drjax.training import optim

_NUM_STEPS, _BATCH_SIZE, _LEARNING_RATE = 400, 24, 2e-3
_NUM_MASKED = 3  # In a step
_AVERAGE_DECAY = 0.99
_GRADES = np.arange(records.NUM_GRADES)
_WIDTH, _NUM_HEADS = 64, 4  # As in `classifier.Attention`


class Batch(NamedTuple):
    tokens: np.ndarray  # Those of the masked photographs come last.
    low: np.ndarray  # The lowest grade that each may have
    high: np.ndarray
    lesions: np.ndarray  # Whether each cell of the masked photographs has each


class Head(nn.Module):
    """From tokens to the grade's logits, the features behind them, and the lesions' logits."""

    arm: Arm

    @nn.compact
    def __call__(self, tokens: jax.Array, bag_size: int = 1) -> tuple[jax.Array, ...]:
        first, cells = tokens[:, 0], tokens[:, 1:]
        mean = cells.mean(1)
        layer = _Linear(_WIDTH)
        hidden = layer(tokens)[:, 1:]
        if self.arm.centred:
            hidden += layer(0 * mean[:, None]) - layer(mean[:, None])
        hidden = nn.relu(hidden)
        bags = hidden.reshape(len(tokens) // bag_size, -1, _WIDTH)
        shares = nn.softmax(_Linear(_NUM_HEADS)(bags).swapaxes(1, 2))
        parts = [(shares @ bags).reshape(len(bags), -1)]
        if self.arm.summary:
            parts += [x.reshape(len(bags), bag_size, -1).mean(1) for x in (first, mean)]
        features = jnp.concatenate(parts, 1)
        lesions = _Linear(len(records.LESIONS))(hidden) - 3
        return _Linear(records.NUM_GRADES)(features), features, lesions


class _Linear(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        start = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        kernel = self.param("kernel", start, (x.shape[-1], self.width))
        return kernels.linear(x, kernel) + self.param("bias", nn.initializers.zeros, (self.width,))


class Trainer:
    def __init__(self, arm: Arm, folders: groups.Folders) -> None:
        self.arm, self.folders, self.head = arm, folders, Head(arm)
        self.architecture = backbone.architecture(arm)
        self.optimizer = optim.make(
            _NUM_STEPS,
            name="adamw",
            learning_rate=_LEARNING_RATE,
            weight_decay=0.05,
            momentum=0.9,
            schedule="constant" if arm.average else "cosine",
            warmup_fraction=0.05,
        )

    def run(self, source: str, target: str, seed: int) -> tuple[np.ndarray, float]:
        """As `whole_runs.run`, but with no validation photographs to take an anchor from."""
        return self._logits(self._train(source, seed), self.folders.hospital(target)), np.nan

    def _train(self, hospital: str, seed: int) -> Tree:
        state, batches = self._start(jax.random.key(seed)), self._batches(hospital, seed)
        for _ in range(_NUM_STEPS):
            state = self._step(state, next(batches))
        params, average, _ = state
        return average if self.arm.average else params

    def _logits(self, params: Tree, group: groups.Group) -> np.ndarray:
        stored, size = backbone.tokens(group, self.arm), _BATCH_SIZE
        filled = np.resize(np.arange(len(stored)), (-(-len(stored) // size), size))
        found = [np.asarray(self._grade(params, stored[at])) for at in filled]
        return np.concatenate(found)[: len(stored)]

    def _batches(self, hospital: str, seed: int) -> Iterator[Batch]:
        arm, folders, random = self.arm, self.folders, np.random.default_rng(seed)
        own = folders.hospital(hospital)
        mixed = [
            (own, 1 - arm.copies - arm.pasted - arm.further),
            (folders.copies(hospital), arm.copies),
            (folders.pasted(hospital), arm.pasted),
            (folders.further(), arm.further),
        ]
        mixed = [(group, share) for group, share in mixed if share]
        examples = [x for group, _ in mixed for x in self._examples(group)]
        chances = np.concatenate([share * _chances(x, arm.balance) for x, share in mixed])
        masked, lesions = self._masked()
        while True:
            at = random.choice(len(examples), _BATCH_SIZE // (1 + arm.bags), p=chances)
            if arm.bags:
                at = np.stack([at, own.table["partner"].to_numpy()[at]], 1).ravel()
            marked = random.choice(len(masked), _NUM_MASKED * bool(arm.masks))
            tokens, low, high = zip(*(examples[x] for x in at), strict=True)
            stacked = np.stack([*tokens, *masked[marked]])
            yield Batch(stacked, np.array(low), np.array(high), lesions[marked])

    def _examples(self, group: groups.Group) -> list[tuple[np.ndarray, int, int]]:
        tokens = backbone.tokens(group, self.arm)
        return list(zip(tokens, group.table["low"], group.table["high"], strict=True))

    def _masked(self) -> tuple[np.ndarray, np.ndarray]:
        """The tokens of the photographs with masks, and their cells' lesions."""
        if not self.arm.masks:
            return np.zeros(0), np.zeros(0)
        masks = findings.unpack(self.folders.masks(crop.side(self.arm.size)), len(records.LESIONS))
        lesions = findings.in_cells(masks / 255, self.arm.size // self.architecture.patch_size)
        return backbone.tokens(self.folders.masked(), self.arm), np.asarray(lesions)

    @functools.partial(jax.jit, static_argnums=0)
    def _start(self, key: jax.Array) -> Tree:
        width = self.architecture.width * (1 + self.arm.two_depths)
        params = self.head.init(key, jnp.zeros((1, 2, width)))
        return params, params, self.optimizer.init(params)

    @functools.partial(jax.jit, static_argnums=0)
    def _step(self, state: Tree, batch: Batch) -> Tree:
        params, average, moments = state
        updates, moments = self.optimizer.update(
            jax.grad(self._loss)(params, batch), moments, params
        )
        params = optax.apply_updates(params, updates)
        return params, optax.incremental_update(params, average, 1 - _AVERAGE_DECAY), moments

    @functools.partial(jax.jit, static_argnums=0)
    def _grade(self, params: Tree, stored: jax.Array) -> jax.Array:
        return self.head.bind(params)(self._tokens(stored))[0]

    def _tokens(self, stored: np.ndarray | jax.Array) -> jax.Array:
        tokens = jnp.asarray(stored, jnp.float32)
        is_normalized = self.arm.frozen_stages == len(stages.ALL)
        return tokens if is_normalized else jax.nn.standardize(tokens)

    def _loss(self, params: Tree, batch: Batch) -> jax.Array:
        arm, bag_size = self.arm, 1 + self.arm.bags
        low, high = (jnp.reshape(x, (-1, bag_size)).max(1) for x in (batch.low, batch.high))
        tokens, count = self._tokens(batch.tokens), len(low)
        logits, features, lesions = self.head.bind(params)(tokens, bag_size)
        if arm.loss == "dgadr":
            alignment = losses.domain_alignment(features, low, 0 * low)
            return 6.4 * losses.focal(logits, low) + 10 * alignment
        total = _grade_loss(arm.loss, jax.nn.log_softmax(logits[:count]), low, high)
        if arm.masks:
            placed = vit.in_place(lesions[count:, None], self.architecture, -10)
            missed = optax.sigmoid_binary_cross_entropy(placed, batch.lesions).sum(-1).mean()
            false = jnp.mean(jax.nn.softplus(lesions[:count].max((1, 2))) * (high == 0))
            total += arm.masks * (missed + 0.25 * false)
        return total


def _chances(group: groups.Group, balance: float) -> np.ndarray:
    grades = group.table["low"].to_numpy()
    weights = np.bincount(grades)[grades] ** -float(balance)
    return weights / weights.sum()


def _grade_loss(name: str, logs: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
    """For log probabilities [B, 5], and grades that are known to lie from `low` to `high`."""

    def miss(low: jax.Array, high: jax.Array) -> jax.Array:
        allowed = (low[:, None] <= _GRADES) & (high[:, None] >= _GRADES)
        return -jax.nn.logsumexp(logs, 1, where=allowed).mean()

    if name == "cross_entropy":
        return miss(low, high)
    sides = [(jnp.where(low >= x, x, 0), jnp.where(high < x, x - 1, 4)) for x in _GRADES[1:]]
    return jnp.stack([miss(*side) for side in sides]).sum()
