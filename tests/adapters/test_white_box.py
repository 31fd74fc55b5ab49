import math

import jax
import numpy as np
import pytest
from flax import traverse_util

from drjax.adapters import catalogue, white_box
from drjax.graders import model
from drjax.models import classifier

RATE = 0.05


def random_grader(confidence):
    random = np.random.default_rng(0)

    def draw(path, like):
        if path[-1] != "kernel":
            return np.float32(random.normal(path[-1] in ("scale", "var"), 0.1, like.shape))
        scale = confidence if path[1] == "head" else 1
        return np.float32(
            random.normal(0, scale / math.sqrt(like.size / like.shape[-1]), like.shape)
        )

    variables = traverse_util.path_aware_map(
        draw, classifier.variable_shapes(classifier.Classifier("tiny"))
    )
    return model.Grader(model.Spec("tiny", 32, 32), variables, {})


def run(name, grader, batches, count=6):
    adapter = catalogue.WHITE_BOX[name](grader, RATE)
    state, found = adapter.init(None), []
    for images in batches:
        state, result = adapter.step(state, images, np.arange(len(images)) < count, None)
        found.append(result.probabilities[:count])
    return state, np.array(found)


def torch_logits(weights, images):
    import torch
    from torch.nn import functional

    def unit(x, conv, norm, stride):
        kernel = weights[f"backbone/{conv}/kernel"].permute(3, 2, 0, 1)
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        scale, bias = (weights[f"backbone/{norm}/{name}"] for name in ("scale", "bias"))
        return functional.batch_norm(x, None, None, scale, bias, training=True)

    x = torch.tensor((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    x = functional.max_pool2d(unit(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage in 1, 2, 3, 4:
        at, stride = f"layer{stage}_0/", min(stage, 2)
        y = unit(unit(x, at + "conv1", at + "bn1", stride).relu(), at + "conv2", at + "bn2", 1)
        x = (y + (unit(x, at + "downsample_0", at + "downsample_1", 2) if stage > 1 else x)).relu()
    return x.mean((2, 3)) @ weights["head/kernel"] + weights["head/bias"]


def torch_run(name, grader, batches):
    import torch

    flat = traverse_util.flatten_dict(grader.variables["params"], sep="/")
    weights = {
        key: torch.tensor(np.float64(weight), requires_grad=True) for key, weight in flat.items()
    }
    backbone = [key for key in weights if "head" not in key]
    norms = [key for key in backbone if "kernel" not in key]
    chosen = {
        "shot_im": backbone,
        "tent": norms,
        "sar": [key for key in norms if "layer4" not in key],
    }
    trained = {key: weights[key] for key in chosen[name]}
    optimizer = torch.optim.SGD(trained.values(), RATE * 6 / 64, 0.9)

    def entropy(probabilities):
        return -(probabilities * probabilities.log()).sum(-1)

    found = []
    for images in batches:
        optimizer.zero_grad()
        probabilities = torch_logits(weights, images).softmax(1)
        found.append(probabilities.detach().numpy())
        each = entropy(probabilities)
        if name == "sar":
            reliable = each < 0.4 * math.log(5)
            assert 0 < reliable.sum() < 6, "the filter must matter"
            grads = torch.autograd.grad(each[reliable].mean(), list(trained.values()))
            norm = torch.cat(grads).norm()
            nearby = {k: trained[k] + 0.05 * g / norm for k, g in zip(trained, grads, strict=True)}
            each = entropy(torch_logits(weights | nearby, images).softmax(1))[reliable]
            each = each[each < 0.4 * math.log(5)]
        (each.mean() - (entropy(probabilities.mean(0)) if name == "shot_im" else 0)).backward()
        optimizer.step()
    return {key: weight.detach().numpy() for key, weight in trained.items()}, np.array(found)


@pytest.mark.torch
@pytest.mark.parametrize("name", ["tent", "shot_im", "sar"])
def test_three_steps_match_pytorch(eyes, name):
    grader = random_grader(3)
    start = traverse_util.flatten_dict(grader.variables["params"], sep="/")
    (state, ours), (weights, theirs) = (
        run(name, grader, eyes[:3]),
        torch_run(name, grader, eyes[:3]),
    )
    np.testing.assert_allclose(ours, theirs, atol=2e-3)
    assert set(state["params"]) == set(weights)
    moved, expected = (
        np.concatenate([np.ravel(found[key] - start[key]) for key in weights])
        for found in (state["params"], weights)
    )
    assert np.linalg.norm(moved - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "name",
    [
        "statistics",
        "tent",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("shot_im", "sar")),
    ],
)
def test_padding_changes_nothing(eyes, name):
    grader = random_grader(3)
    _, padded = run(name, grader, eyes[:2], 4)
    _, exact = run(name, grader, eyes[:2, :4], 4)
    np.testing.assert_allclose(padded, exact, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("confidence", [0.01, 1000], ids=["nothing is reliable", "collapsed"])
def test_sar_keeps_the_first_weights_when(eyes, confidence):
    grader = random_grader(confidence)
    state, found = run("sar", grader, eyes[:2])
    jax.tree.map(np.testing.assert_array_equal, state, white_box.sar(grader, RATE).init(None))
    assert np.isfinite(found).all()
