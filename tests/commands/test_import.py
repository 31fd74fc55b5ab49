import argparse

import numpy as np
import pytest

from drjax import main
from drjax.graders import storage
from drjax.models import weights
from tests.models.test_torch_parity import eyes, for_torch

pytestmark = pytest.mark.torch


def save(content, path):
    import torch

    torch.save(content, path)
    return path


def stirred(network):
    """New layers start at 0 or 1, where a mistake would not show."""
    import torch

    torch.manual_seed(0)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and (tensor.ndim == 1 or "token" in name):
            tensor += 0.2 * torch.rand_like(tensor)
    return network.eval()


def transformer(**changes):
    import timm

    sizes = {"img_size": 32, "patch_size": 8, "embed_dim": 192, "depth": 4, "num_heads": 3}
    return timm.models.VisionTransformer(**sizes, **changes)


def resnet():
    import torchvision

    return torchvision.models.resnet18()


def dgadr(folder):
    import torch

    backbone, head = stirred(resnet()), torch.nn.Linear(512, 5)
    backbone.fc = torch.nn.Identity()
    first = save(backbone.state_dict(), folder / "best_model.pth")
    second = save(head.state_dict(), folder / "best_classifier.pth")
    return torch.nn.Sequential(backbone, head), [first, "--head", second]


def gues(folder):
    import torch

    layers = {"base": transformer(), "bottleneck": torch.nn.BatchNorm1d(192)}
    whole = stirred(torch.nn.ModuleDict(layers | {"classifier": torch.nn.Linear(192, 5, False)}))
    state = {f"module.{name}": tensor for name, tensor in whole.state_dict().items()}

    def forward(x):
        return whole.classifier(whole.bottleneck(whole.base.forward_features(x)[:, 0]))

    return forward, [save(state, folder / "source.pth")]


def retfound(folder):
    import torch

    network = stirred(transformer(num_classes=5, global_pool="avg"))
    extras = {"args": argparse.Namespace(lr=1), "best": np.float64(0.9), "epoch": 3}
    extras["optimizer"] = {"state": {0: {"exp_avg": torch.zeros(5, 192)}}}
    return network, [save({"model": network.state_dict(), **extras}, folder / "best.pth")]


def efficientnet(folder, name="efficientnet_b0"):
    import torch
    import torchvision

    network = getattr(torchvision.models, name)(num_classes=5, stochastic_depth_prob=0)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1  # With the statistics of one batch, the signal reaches the head.
    network(for_torch(eyes(8, 64)))
    return stirred(network), [save(network.state_dict(), folder / "net.pth")]


def wide_efficientnet(folder):
    return efficientnet(folder, "efficientnet_b5")


@pytest.mark.parametrize(
    "make",
    [dgadr, gues, retfound, efficientnet, pytest.param(wide_efficientnet, marks=pytest.mark.full)],
)
def test_an_imported_grader_gives_pytorchs_probabilities(make, tmp_path):
    network, arguments = make(tmp_path)
    flags = f"--out={tmp_path}/model", "--image-size=32", "--seen=aptos", "--classes=0,1,2,3,4"
    assert main.main(["import", *map(str, arguments), *flags]) == 0
    images, grader = eyes(3, 32), storage.load(tmp_path / "model")
    expected = network(for_torch(images)).softmax(1).detach()
    np.testing.assert_allclose(grader(np.uint8(np.rint(255 * images))), expected, atol=1e-4)
    assert grader.origin["domains"] == ["aptos"]


ALPHABETICAL = ["Mild", "Moderate", "No_DR", "Proliferate_DR", "Severe"]


@pytest.mark.parametrize(
    ("beside", "flags", "result"),
    [
        ({"class_names": ALPHABETICAL}, [], [2, 0, 1, 4, 3]),
        (
            {"class_to_idx": {name: ALPHABETICAL.index(name) for name in ALPHABETICAL[::-1]}},
            [],
            [2, 0, 1, 4, 3],
        ),
        ({"config": {"id2label": dict(enumerate("43210"))}}, [], [4, 3, 2, 1, 0]),
        ({"args": argparse.Namespace(classes=ALPHABETICAL)}, [], [2, 0, 1, 4, 3]),
        ({}, [f"--classes={','.join(ALPHABETICAL)}"], [2, 0, 1, 4, 3]),
        ({}, [], "does not name its classes"),
        ({}, ["--classes=Mild,Mild,No_DR,PDR,Severe"], "each grade once"),
        ({"classes": list("12345")}, [], "are not the five grades"),
        ({"classes": ALPHABETICAL, "labels": list("01234")}, [], "in two ways"),
    ],
)
def test_the_classes_order_is_read_or_stated_and_never_guessed(
    tmp_path, refusal, beside, flags, result
):
    import torch

    state = transformer(num_classes=5).state_dict() | {"head.bias": torch.arange(5.0)}
    path = save({"model": state, **beside}, tmp_path / "net.pth")
    command = ["import", str(path), f"--out={tmp_path}/model", "--image-size=32", *flags]
    if isinstance(result, str):
        assert result in refusal(*command) and not (tmp_path / "model").exists()
    else:
        assert main.main(command) == 0
        head = storage.load(tmp_path / "model").variables["params"]["head"]
        assert list(head["bias"]) == result
        np.testing.assert_array_equal(head["kernel"], state["head.weight"][result].T)


def test_one_of_two_backbones_is_taken_out(tmp_path, refusal):
    states = {name: resnet().state_dict() for name in ("student", "teacher")}
    arguments = "import", str(save(states, tmp_path / "dino.pth")), f"--out={tmp_path}/out"
    assert "--part" in refusal(*arguments)
    assert main.main([*arguments, "--part=teacher"]) == 0
    kernel = weights.load(str(tmp_path / "out")).variables["params"]["conv1"]["kernel"]
    np.testing.assert_array_equal(kernel, states["teacher"]["conv1.weight"].permute(2, 3, 1, 0))


def test_what_cannot_be_placed_or_trusted_is_refused(tmp_path, refusal):
    import torch

    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    network = resnet()
    network.fc = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 5))
    whole = save(network.state_dict(), tmp_path / "mlp.pth")
    (tmp_path / "cut.pth").write_bytes(whole.read_bytes()[:100_000])
    save({"model": Writes()}, tmp_path / "code.pth")
    for name, message in {
        "mlp": "fc.0.weight is no part",
        "cut": "no whole",
        "code": "run code",
    }.items():
        assert message in refusal("import", tmp_path / f"{name}.pth", f"--out={tmp_path}/out")
    assert {path.suffix for path in tmp_path.iterdir()} == {".pth"}
