"""SimCLR (Chen et al. 2020): pretraining without labels, on two views of each photograph."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from drjax.losses import alignment
from drjax.methods import network
from drjax.models import classifier
from drjax.records import Batch, Loss, Method, Tree


class _Projection(nn.Module):
    size: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        hidden = classifier.dense(features.shape[-1])(features)
        return classifier.dense(self.size)(nn.relu(hidden))


def create(setup: network.NetworkSetup, *, temperature: float, projection_size: int) -> Method:
    projection = _Projection(projection_size)

    def init(key: jax.Array, batch: Batch) -> tuple[Tree, Tree, Tree]:
        network_key, projection_key = jax.random.split(key)
        params, frozen, carry = setup.init(network_key, batch)
        features = jnp.zeros((1, len(params["head"]["kernel"])))
        return {**params, "projection": projection.init(projection_key, features)}, frozen, carry

    def loss(
        params: Tree, frozen: Tree, carry: Tree, batch: Batch, key: jax.Array, step: jax.Array
    ) -> Loss:
        twice = Batch(jnp.repeat(batch.image, 2, 0), jnp.repeat(batch.valid, 2))
        images = setup.view(twice, key)
        maps, carry = setup.maps(params, frozen, carry, images, twice.valid, 0, key)
        _, features = setup.network.bind(network.variables(params, frozen, carry)).read_out(maps)
        projected = jnp.asarray(projection.apply(params["projection"], features))
        pairs = projected.reshape(len(batch.image), 2, -1)
        value, matched = alignment.nt_xent(pairs[:, 0], pairs[:, 1], temperature)
        return value, (carry, {"matched": matched})

    return Method(init, loss)
