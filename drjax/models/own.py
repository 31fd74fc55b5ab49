"""A backbone or a head of the user's own: a Flax module that a function in their file makes."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import nnx

from drjax import errors, records
from drjax.models import blocks, stages
from drjax.records import Tree
from drjax.runtime import user_code

LAYER = f"layer{stages.LAST}_0"  # drjax cannot see inside the module, so it is all the last stage.
HEAD = "own_head"  # Among the weights, it shows that a classifier has one.
_TRAINING_FLAGS = {"train": True, "training": True, "is_training": True, "deterministic": False}


@dataclasses.dataclass(frozen=True)
class Code:
    """Two are equal if their files are, so that they share what has been compiled."""

    reference: str  # As `file.py:function`
    digest: str
    build: Callable[..., nn.Module] = dataclasses.field(compare=False, repr=False)  # From a name


class Architecture(NamedTuple):
    code: Code
    image_size: int = 224  # The module's weights may depend on it.


class Backbone(nn.Module):
    """Calls the user's module as drjax calls any backbone, and gives a map [B, H, W, C]."""

    architecture: Architecture
    training: blocks.Training = blocks.PLAIN  # Unused, as drjax cannot see the module's blocks

    @nn.compact
    def __call__(
        self, x: jax.Array, train: bool, valid: jax.Array, chosen: Sequence[int] = stages.ALL
    ) -> jax.Array:
        if stages.LAST not in chosen:
            return x
        code, size = self.architecture
        if self.is_initializing():
            x = jnp.zeros((1, size, size, 3), x.dtype)
        module = code.build(name=LAYER)
        if train and not self.has_rng("params"):
            with nn.intercept_methods(_as_an_adapter(valid)):
                y = module(x, **_flags(module, train))
        else:
            y = module(x, **_flags(module, train))
        errors.require(
            isinstance(y, jax.Array) and y.ndim in (2, 3, 4) and y.shape[0] == x.shape[0],
            f"the network {code.reference} must return one array: a map [B, H, W, C], tokens "
            "[B, T, C] or features [B, C]",
        )
        return jnp.expand_dims(y, range(1, 5 - y.ndim))


class _FromNnx(nn.Module):
    """An NNX module whose state lies in Linen's variables.

    Flax's own bridge sets no training mode, repeats one dropout mask, and numbers its keys.
    """

    make: Callable[..., Any]  # Its class

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        has_key = self.has_rng("params")  # An adapter has none, and gets the stored statistics.
        module = self.make(rngs=nnx.Rngs(self.make_rng("params") if has_key else 0))
        stored = []
        for path, own in nnx.to_flat_state(nnx.state(module, nnx.Not(nnx.RngState))):
            collection, name = nnx.variable_name_from_type(type(own)), ".".join(map(str, path))
            stored.append((own, self.variable(collection, name, own.get_value)))
            own.set_value(stored[-1][1].value)
        is_training = train and has_key
        if is_training:
            module.train()
        else:
            module.eval()
        y = module(x, **_flags(module, is_training))
        for own, variable in stored:
            if is_training and isinstance(own, nnx.BatchStat):
                variable.value = own.get_value()
        return y


def load(reference: str, key: str) -> tuple[Code, Tree]:
    """Runs the user's code. The variables are empty unless its function returns some."""
    make = user_code.load(reference, "network", key)
    made = guarded(make, f"the function {reference}")
    module, variables = made if isinstance(made, tuple) and len(made) == 2 else (made, {})
    if isinstance(module, type) and issubclass(module, nnx.Module):
        module = _FromNnx(module)
    errors.require(
        isinstance(module, nn.Module),
        f"{reference} must return a flax.linen module, as in Net(), or the class of an NNX module, "
        "which takes rngs",
    )
    return Code(reference, user_code.digest(reference), module.copy), variables


def load_backbone(reference: str) -> tuple[Architecture, Tree]:
    code, variables = load(reference, "network.backbone")
    return Architecture(code), {name: {LAYER: tree} for name, tree in variables.items()}


def check_backbone(architecture: Architecture, pretrained: Tree) -> None:
    """Traces the module as training will, so that a fault in it gets one line."""
    what = f"the network {architecture.code.reference}"
    module, key, size = Backbone(architecture), jax.random.key(0), architecture.image_size
    images, valid = jnp.zeros((2, size, size, 3)), jnp.ones(2, bool)

    def trace() -> Tree:
        variables = module.init(key, images, False, valid)
        module.apply(variables, images, True, valid, rngs=key, mutable=True)
        module.apply(variables, images, False, valid)
        return variables

    shapes = guarded(lambda: jax.eval_shape(trace), what)
    errors.require(
        set(shapes) in ({"params"}, {"params", "batch_stats"}),
        f"{what} has the collections {sorted(shapes)}; it needs params, and may have batch_stats",
    )
    errors.require(
        "batch_stats" not in shapes or _flags(architecture.code.build(), True),
        f"{what} has batch statistics, which would never be learned; give its __call__ the "
        "argument train",
    )
    errors.require(
        not pretrained or jax.tree.map(jnp.shape, pretrained) == jax.tree.map(jnp.shape, shapes),
        f"the variables of {what} are not those that its init gives at {size} px",
    )


def check_head(code: Code, num_features: int) -> None:
    what, features = f"the head {code.reference}", jnp.zeros((2, num_features))

    def trace() -> tuple[Any, Tree]:
        variables = code.build().init(jax.random.key(0), features)
        return code.build().apply(variables, features), variables

    logits, variables = guarded(lambda: jax.eval_shape(trace), what)
    errors.require(
        getattr(logits, "shape", None) == (2, records.NUM_GRADES) and set(variables) == {"params"},
        f"{what} must turn features [B, C] into logits [B, 5], with params as its only collection",
    )


def _flags(module: Any, train: bool) -> dict[str, bool]:
    """Returns the arguments by which this module is told whether it is being trained."""
    parameters = inspect.signature(type(module).__call__).parameters
    return {name: value == train for name, value in _TRAINING_FLAGS.items() if name in parameters}


def _as_an_adapter(valid: jax.Array) -> Callable[..., Any]:
    """An adapter wants the statistics of its batch without the padding, and no dropout."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if context.method_name == "__call__" and isinstance(context.module, nn.Dropout):
            return args[0]
        if context.method_name == "__call__" and isinstance(context.module, nn.BatchNorm):
            kwargs = {**kwargs, "mask": jnp.expand_dims(valid, range(1, args[0].ndim))}
        return call(*args, **kwargs)

    return intercept


def guarded(function: Callable[[], Any], what: str) -> Any:
    """Calls what runs the user's code, and tells any failure in one line."""
    try:
        return function()
    except errors.DrjaxError:
        raise
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        raise errors.DrjaxError(f"{what} raised {type(error).__name__}: {first_line}") from error
