import numpy as np
import onnx
import pytest
from scipy import special

from drjax import errors
from drjax.config import settings
from drjax.engines.function import FunctionEngine
from drjax.screening.engine import ModelMetadata
from drjax.tasks.adapt import assembly as adapt_assembly

IMAGES = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
VALID = np.array([True, True, True, False])
MATRIX = np.random.default_rng(1).normal(0, 0.01, (32 * 32 * 3, 5)).astype(np.float32)


def load(name, **changes):
    options = settings.defaults(task="adapt").grader
    options.update({"image_size": 32, **changes})
    return adapt_assembly.load_grader(str(name), options, None)


def write_onnx(path, shape, kind=onnx.TensorProto.FLOAT):
    """A linear grader, which gives logits."""
    make = onnx.helper
    nodes = [
        make.make_node("Cast", ["x"], ["cast"], to=onnx.TensorProto.FLOAT),
        make.make_node("Flatten", ["cast"], ["flat"]),
        make.make_node("MatMul", ["flat", "matrix"], ["y"]),
    ]
    ends = [make.make_tensor_value_info("x", kind, shape)], [make.make_empty_tensor_value_info("y")]
    graph = make.make_graph(
        nodes, "grader", *ends, [onnx.numpy_helper.from_array(MATRIX, "matrix")]
    )
    onnx.save(make.make_model(graph, ir_version=9, opset_imports=[make.make_opsetid("", 17)]), path)
    return path


NORMALIZED = (IMAGES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
KERAS = {"layout": "nhwc", "pixel_range": 255, "mean": "127.5,127.5,127.5", "std": "[64, 64, 64]"}


@pytest.mark.parametrize(
    ("shape", "kind", "options", "expected"),
    [
        (["n", 3, 32, 32], "FLOAT", {}, NORMALIZED.transpose(0, 3, 1, 2)),
        ([2, 3, 32, 32], "FLOAT", {}, NORMALIZED.transpose(0, 3, 1, 2)),
        ([1, 32, 32, 3], "FLOAT", KERAS, (IMAGES - 127.5) / 64),
        (["n", 32, 32, 3], "UINT8", {"layout": "NHWC"}, IMAGES),
    ],
)
def test_an_onnx_file_gets_the_input_that_the_config_states(
    tmp_path, shape, kind, options, expected
):
    path = write_onnx(tmp_path / "g.onnx", shape, getattr(onnx.TensorProto, kind))
    found = load(path, logits=True, **options)(IMAGES, VALID)
    wanted = special.softmax(expected.reshape(4, -1) @ MATRIX, 1)
    np.testing.assert_allclose(found[:3], wanted[:3], atol=1e-4)


def test_an_onnx_file_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(errors.DrjaxError, match=r"grader\.image_size and grader\.layout"):
        load(write_onnx(tmp_path / "g.onnx", ["n", 32, 32, 3]))
    (tmp_path / "g.onnx").write_text("<html>")
    with pytest.raises(errors.DrjaxError, match="cannot open"):
        load(tmp_path / "g.onnx")


def test_a_function_gets_the_real_photographs_once(tmp_path):
    (tmp_path / "vendor.py").write_text("def grade(x):\n  return [len(x)] * len(x)\n")
    grader = load(f"{tmp_path}/vendor.py:grade")
    found = grader(IMAGES, VALID)
    assert found[:3].tolist() == [[0, 0, 0, 1, 0]] * 3 and not grader.has_probabilities
    assert grader(IMAGES, VALID) is found


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("vendor.py:other", "no function 'other'"),
        ("absent.py:grade", "no file"),
        ("broken.py:grade", "raised ModuleNotFoundError"),
        ("vendor.py", "there is no grader"),
    ],
)
def test_a_function_that_cannot_be_loaded(tmp_path, reference, message):
    (tmp_path / "vendor.py").write_text("def grade(x): pass")
    (tmp_path / "broken.py").write_text("import no_such_module")
    with pytest.raises(errors.DrjaxError, match=message):
        load(tmp_path / reference)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda crops: 1 / 0, "raised ZeroDivisionError"),
        (lambda crops: np.full((3, 5), np.nan), "NaN"),
        (lambda crops: np.full((3, 2), 0.5), r"shape \(3, 2\) for 3 photographs"),
        (lambda crops: None, "shape"),
        (lambda crops: ["mild"] * 3, "not numbers"),
        (lambda crops: [1, 2, 5], "grade 5"),
        (lambda crops: [1, 2, 1.5], r"grade 1\.5"),
        (lambda crops: np.ones((3, 5)), r"grader\.logits"),
    ],
)
def test_a_faulty_answer_names_the_grader(function, message):
    with pytest.raises(errors.DrjaxError, match=f"the grader acme .*{message}"):
        FunctionEngine("acme", function, ModelMetadata("", 32))(IMAGES[VALID])
