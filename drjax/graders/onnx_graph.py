"""A Flax grader as an ONNX graph, which takes crops and holds all preprocessing after the crop."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import onnx

from drjax import errors
from drjax.graders import model, onnx_files, storage
from drjax.models import imagenet, low_rank, onnx_ops, vit
from drjax.records import Tree
from drjax.runtime import mesh, platforms

_MAX_BYTES = 2 * 10**9  # Of one protocol buffer
_ROWS_PER_BAND = 32  # At most

Read = Callable[[Tree, model.Measures], model.Outputs]


def convert(grader: model.Grader, read: Read = model.outputs_from) -> onnx.ModelProto:
    """The graph gives what `read` makes of the variables and the measures, for any batch."""
    errors.require(
        sum(leaf.nbytes for leaf in jax.tree.leaves(grader.variables)) < _MAX_BYTES,
        "the model is over 2 GB, which one ONNX file cannot hold",
    )
    variables, spec = mesh.get(low_rank.folded(grader.variables)), grader.spec
    return of_function(
        lambda views: read(variables, model.measure_views(spec, "float32", 0, variables, views)),
        spec.crop_size,
        spec.image_size,
        eight_bits=grader.eight_bits,
        has_own_code=bool(storage.own_parts(spec)),
    )


def of_function(
    function: Callable[[jax.Array], model.Outputs],
    crop_size: int,
    image_size: int,
    *,
    eight_bits: bool,
    has_own_code: bool = False,
) -> onnx.ModelProto:
    """Returns the graph from crops to what `function` gives for their normalized views.

    An int8 matrix multiplication scales its whole input at once, so such a graph takes a batch's
    photographs in turn. Otherwise each one's answer would depend on the others. A network of the
    user's own is taken in turn too, as it may not trace for a batch of unknown size.
    """
    names: list[str] = []

    def of_batch(crops: jax.Array) -> list[jax.Array]:
        outputs = function(_views(crops, image_size))
        names[:] = outputs
        return list(outputs.values())

    def of_one(crop: jax.Array) -> list[jax.Array]:
        return [output[0] for output in of_batch(crop[None])]

    one_by_one = eight_bits or has_own_code
    batch = () if one_by_one else jax.export.symbolic_shape("batch")
    crops = jax.ShapeDtypeStruct((*batch, crop_size, crop_size, 3), jnp.uint8)
    platform = platforms.ONNX_INT8 if eight_bits else platforms.ONNX
    # The converter replaces Flax's layers while it traces, and not all of them faithfully. So it
    # gets primitives alone.
    with platforms.assume(platform), jax.disable_jit(), nn.intercept_methods(_with_own_operators):
        traced = jax.make_jaxpr(of_one if one_by_one else of_batch)(crops)
    graph = _converter().to_onnx(
        jax.extend.core.jaxpr_as_fun(traced),
        [crops],
        model_name="drjax",
        input_names=["crop" if one_by_one else onnx_files.INPUT],
        output_names=[f"one_{name}" for name in names] if one_by_one else names,
    )
    return _in_turn(graph, names) if one_by_one else graph


def _with_own_operators(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Takes the place of a transformer's layers, and of the dense layers above it."""
    layer = context.module
    if context.method_name != "__call__" or not layer.has_variable("params", "bias"):
        return method(*args, **kwargs)
    weights, (x, *_) = layer.variables["params"], args
    if isinstance(layer, nn.LayerNorm) and isinstance(layer.parent, vit.Block):
        return onnx_ops.layer_norm(x, weights["scale"], weights["bias"], layer.epsilon)
    if isinstance(layer, vit.Linear | nn.Dense):
        is_in_block = isinstance(layer.parent, vit.Block)
        eight_bits = is_in_block and platforms.current().int8
        return onnx_ops.linear(x, weights["kernel"], weights["bias"], eight_bits)
    return method(*args, **kwargs)


def _views(crops: jax.Array, size: int) -> jax.Array:
    """Resizes and normalizes as the grader does. ONNX's own resizing smooths otherwise.

    Resizing is a product with a matrix that is zero away from its diagonal, so each band of rows
    reads only those near it. The channels come first meanwhile, as a short last axis is slow.
    """
    side = crops.shape[1]
    with jax.ensure_compile_time_eval():
        matrix = np.asarray(jax.image.resize(np.eye(side), (size, side), "bilinear"))
    height = max(rows for rows in range(1, _ROWS_PER_BAND + 1) if size % rows == 0)
    bands = matrix.reshape(-1, height, side)
    is_read = bands.any(1)
    width = is_read.sum(1).max()
    places = np.minimum(is_read.argmax(1), side - width)[:, None] + np.arange(width)
    weights = np.take_along_axis(bands, places[:, None], 2)
    x = crops.transpose(0, 3, 1, 2)
    for _ in "rows", "columns":
        near = onnx_ops.take(x, places, axis=2).astype(jnp.float32)
        x = onnx_ops.matmul(weights, near).reshape(-1, 3, size, x.shape[3]).swapaxes(2, 3)
    mean, deviation = 255 * np.array([imagenet.MEAN, imagenet.STD], np.float32)
    return ((x - mean[:, None, None]) / deviation[:, None, None]).transpose(0, 2, 3, 1)


def _in_turn(of_one: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    """Turns the graph for one crop into one that scans a batch."""

    def batched(name: str, one: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        kind = one.type.tensor_type
        shape = ["batch", *(axis.dim_value for axis in kind.shape.dim)]
        return onnx.helper.make_tensor_value_info(name, kind.elem_type, shape)

    body = of_one.graph
    scan = onnx.helper.make_node("Scan", [onnx_files.INPUT], names, body=body, num_scan_inputs=1)
    inputs, outputs = [batched(onnx_files.INPUT, body.input[0])], map(batched, names, body.output)
    standard = [entry for entry in of_one.opset_import if not entry.domain]
    return onnx.helper.make_model(
        onnx.helper.make_graph([scan], "drjax", inputs, list(outputs)),
        opset_imports=[*standard, onnx.helper.make_opsetid(onnx_ops.RUNTIME_DOMAIN, 1)],
        ir_version=of_one.ir_version,
    )


@functools.cache
def _converter() -> Any:
    """Returns jax2onnx, once it has learned `onnx_ops.OPERATOR` and pooling."""
    onnx_files.silence_runtime()
    for name in "jax2onnx", "onnx_ir":  # They warn of every plugin and value that they skip.
        logging.getLogger(name).setLevel(logging.ERROR)
    import jax2onnx
    from jax2onnx.plugins import plugin_system

    @plugin_system.register_primitive(jaxpr_primitive=onnx_ops.OPERATOR.name)
    class Operator(plugin_system.PrimitiveLeafPlugin):
        def lower(self, context: Any, equation: Any) -> None:
            attributes, (output,) = dict(equation.params["attributes"]), equation.outvars
            inputs = [context.get_value_for_var(variable) for variable in equation.invars]
            result = getattr(context.builder, equation.params["name"])(
                *inputs,
                _domain=attributes.pop("domain", ""),
                _outputs=[context.fresh_name("drjax")],
                **attributes,
            )
            expected = context.get_value_for_var(output)
            result.type, result.shape = expected.type, expected.shape
            context.bind_value_for_var(output, result)

    plugin_system.import_all_plugins()  # First, or its own would replace the next.

    @plugin_system.register_primitive(jaxpr_primitive="reduce_window_max")
    class MaxPool(plugin_system.PrimitiveLeafPlugin):
        def lower(self, context: Any, equation: Any) -> None:
            _lower_max_pool(context, equation)

    return jax2onnx


def _lower_max_pool(context: Any, equation: Any) -> None:
    """Lowers Flax's `max_pool`. The converter pools over four axes, which ONNX Runtime refuses."""
    window, strides, padding = (
        equation.params[name] for name in ("window_dimensions", "window_strides", "padding")
    )
    errors.require(
        len(window) == 4 and window[0] == window[3] == strides[0] == strides[3] == 1,
        "only a maximum over the height and width of a map [B, H, W, C] can be exported",
    )
    pool = {
        "kernel_shape": window[1:3],
        "strides": strides[1:3],
        "pads": [padding[axis][end] for end in (0, 1) for axis in (1, 2)],
    }
    x = context.get_value_for_var(equation.invars[0])
    for name, attributes in (
        ("Transpose", {"perm": (0, 3, 1, 2)}),
        ("MaxPool", pool),
        ("Transpose", {"perm": (0, 2, 3, 1)}),
    ):
        x = getattr(context.builder, name)(x, _outputs=[context.fresh_name("drjax")], **attributes)
    expected = context.get_value_for_var(equation.outvars[0])
    x.type, x.shape = expected.type, expected.shape
    context.bind_value_for_var(equation.outvars[0], x)
