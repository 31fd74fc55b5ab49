import jax
import numpy as np
import optax
import pytest
from PIL import Image

import drjax
from drjax import parts
from drjax.data import phantom
from drjax.models import classifier, weights
from drjax.runtime import platforms
from drjax.training import optim

pytestmark = pytest.mark.torch


def eyes(count, size):
    random = np.random.default_rng(0)
    drawn = [phantom.draw(random, i % 5, phantom.CAMERAS["amber"], False) for i in range(count)]
    return (
        np.float32([np.asarray(Image.fromarray(eye).resize((size, size))) for eye in drawn]) / 255
    )


def for_torch(images):
    import torch

    normalized = (images - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(normalized, dtype=torch.float32).permute(0, 3, 1, 2)


def with_head(backbone):
    shapes = classifier.variable_shapes(classifier.Classifier(backbone.architecture))["params"][
        "head"
    ]
    variables = {name: {"backbone": tree} for name, tree in backbone.variables.items()}
    variables["params"]["head"] = jax.tree.map(
        lambda like: np.zeros(like.shape, like.dtype), shapes
    )
    return variables


@pytest.mark.hub
@pytest.mark.parametrize(
    "name",
    [
        "resnet18.a1_in1k",
        "resnet50.a1_in1k",
        pytest.param("resnet50.tv_in1k", marks=pytest.mark.full),
        "convnext_tiny.fb_in1k",
        "efficientnet_b0.ra_in1k",
    ],
)
def test_pretrained_features_match_timm(name):
    import timm

    images = eyes(2, 224)
    reference = timm.create_model(name, pretrained=True, num_classes=0).eval()
    expected = reference(for_torch(images)).detach().numpy()
    backbone = weights.load(f"timm/{name}")
    assert [name.rpartition(".")[2] for name in backbone.dropped] == ["bias", "weight"]
    network = classifier.Classifier(backbone.architecture)
    for platform in platforms.STOCK, platforms.current():
        with platforms.assume(platform):
            _, features = jax.jit(network.apply)(with_head(backbone), images)
        np.testing.assert_allclose(features, expected, atol=1e-4, rtol=0)


@pytest.mark.hub
def test_a_resnet_in_the_layout_of_transformers_matches():
    import transformers

    images = eyes(2, 224)
    reference = transformers.ResNetModel.from_pretrained("microsoft/resnet-50").eval()
    expected = reference(for_torch(images)).pooler_output.flatten(1).detach()
    module, variables = parts.backbone("microsoft/resnet-50")
    np.testing.assert_allclose(
        jax.jit(module.apply)(variables, images), expected, atol=1e-4, rtol=0
    )


def test_a_family_that_drjax_lacks_is_named(tmp_path):
    import safetensors.torch
    import timm

    network = timm.models.SwinTransformer(embed_dim=24, depths=(1, 1, 1, 1))
    safetensors.torch.save_file(network.state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(drjax.DrjaxError, match="is a Swin transformer, which drjax lacks"):
        weights.load(str(tmp_path))


def test_a_torchvision_file_trains_as_in_torchvision(tmp_path):
    import safetensors.torch
    import torch
    import torchvision

    torch.manual_seed(0)
    reference = torchvision.models.resnet18()
    safetensors.torch.save_file(reference.state_dict(), tmp_path / "model.safetensors")
    variables = with_head(weights.load(str(tmp_path)))
    images = eyes(4, 64)
    reference.fc = torch.nn.Identity()
    expected = reference(for_torch(images))
    expected.square().mean().backward()

    def loss(params):
        (_, features), new = classifier.Classifier("resnet18").apply(
            {**variables, "params": params}, images, True, mutable=["batch_stats"]
        )
        return (features**2).mean(), (features, new["batch_stats"]["backbone"])

    grads, (features, statistics) = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
    np.testing.assert_allclose(features, expected.detach(), atol=2e-3)
    ours, theirs = statistics["layer4_1"]["bn2"], reference.layer4[1].bn2
    np.testing.assert_allclose(ours["mean"], theirs.running_mean, atol=1e-4)
    np.testing.assert_allclose(ours["var"], theirs.running_var, atol=1e-4)
    # The first layer's gradient has passed through all the others. A few ReLUs tip either way.
    gradient = reference.conv1.weight.grad.permute(2, 3, 1, 0).numpy()
    error = grads["backbone"]["conv1"]["kernel"] - gradient
    assert np.linalg.norm(error) < 0.02 * np.linalg.norm(gradient)


@pytest.mark.parametrize("name", ["sgd", "adam", "adamw"])
def test_optimizers_match_pytorch(name):
    import torch

    params = np.float32([1.0, -2.0, 0.5])
    theirs = torch.tensor(params, requires_grad=True)
    reference = {
        "sgd": torch.optim.SGD([theirs], 0.1, momentum=0.9, weight_decay=0.05, nesterov=True),
        "adam": torch.optim.Adam([theirs], 0.1, weight_decay=0.05),
        "adamw": torch.optim.AdamW([theirs], 0.1, weight_decay=0.05),
    }[name]
    settings = {"learning_rate": 0.1, "weight_decay": 0.05, "momentum": 0.9}
    optimizer = optim.make(5, name=name, schedule="constant", warmup_fraction=0.0, **settings)
    state = optimizer.init(params)
    for _ in range(5):
        updates, state = optimizer.update(np.cos(params), state, params)
        params = optax.apply_updates(params, updates)
        theirs.grad = theirs.detach().cos()
        reference.step()
    np.testing.assert_allclose(params, theirs.detach(), atol=1e-5)
