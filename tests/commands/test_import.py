import argparse

import numpy as np
import pytest

import drjax
from drjax import main
from drjax.graders import onnx_export, storage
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
    assert main.main(["import", *map(str, arguments), *flags, "--outputs=softmax"]) == 0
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
        ({}, ["--outputs=softmax"], "does not name its classes"),
        ({}, [], "add --outputs softmax"),
        ({"classes": list("01234")}, ["--classes=0,1,2,3,4"], "add --outputs softmax"),
        ({"classes": list("01234")}, ["--outputs=softmax"], [0, 1, 2, 3, 4]),
        ({}, ["--outputs=regression"], "no layer has 1 outputs"),
        ({}, ["--outputs=cumulative", "--classes=4,3,2,1,0"], "have no --classes"),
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
        flags = f"--out={tmp_path}/out", "--outputs=softmax", "--classes=0,1,2,3,4"
        assert message in refusal("import", tmp_path / f"{name}.pth", *flags)
    assert {path.suffix for path in tmp_path.iterdir()} == {".pth"}


def imported(folder, path, *flags):
    assert main.main(["import", str(path), f"--out={folder}/model", *flags]) == 0
    return storage.load(folder / "model")


@pytest.mark.parametrize(
    ("width", "flags", "grade_of"),
    [
        (5, ["--outputs=cumulative"], lambda y: (y[:, 1:] > 0).sum(1)),
        (4, ["--outputs=cumulative"], lambda y: (y > 0).sum(1)),
        (1, ["--outputs=regression"], lambda y: y[:, 0].round().clip(0, 4)),
        (1, ["--outputs=regression", "--cuts=0,1,1.2,4"], lambda y: (y > [0, 1, 1.2, 4]).sum(1)),
    ],
)
def test_other_heads_give_their_authors_grades(tmp_path, refusal, width, flags, grade_of):
    import torch

    network = stirred(transformer(num_classes=width)).requires_grad_(False)
    images = np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), np.uint8)
    pictures = for_torch(np.float32(images / 255))
    outputs = network(pictures)  # They are spread out here, so that every grade occurs.
    scale = 2 / outputs.std(0)
    network.head.weight *= scale[:, None]
    network.head.bias.copy_((network.head.bias - outputs.mean(0)) * scale + 2 * (width == 1))
    state = network.state_dict() | {"criterion.pos_weight": torch.ones(width)}
    path = save(state, tmp_path / "net.pth")
    assert "add --outputs" in refusal("import", path, f"--out={tmp_path}/model")

    grader = imported(tmp_path, path, "--image-size=32", *flags)
    expected = grade_of(network(pictures).numpy())
    assert len(set(expected)) == 5
    np.testing.assert_array_equal(grader.decision.grades(np.array(grader(images))), expected)
    if width == 4:
        assert onnx_export.write(grader, tmp_path / "model.onnx") < 1e-4


def test_a_surplus_tensor_is_left_out_only_when_named(tmp_path, refusal):
    import torch

    state = transformer(num_classes=5).state_dict() | {"centres.weight": torch.ones(5, 192)}
    path = save(state, tmp_path / "net.pth")
    flags = "--outputs=cumulative", "--image-size=32"
    assert "--ignore" in refusal("import", path, f"--out={tmp_path}/model", *flags)
    assert "no tensor centre" in refusal("import", path, f"--out={tmp_path}/o", "--ignore=centre")
    head = imported(tmp_path, path, *flags, "--ignore=centres").variables["params"]
    np.testing.assert_array_equal(head["cumulative_head"]["kernel"], state["head.weight"][1:].T)


@pytest.mark.parametrize("kind", ["ViT", "Dinov2", "ConvNextV2"])
def test_a_hugging_face_folder_says_all_that_is_needed(tmp_path, kind):
    import transformers

    sizes = {"hidden_size": 48, "num_attention_heads": 4, "num_hidden_layers": 4, "image_size": 64}
    if kind == "ConvNextV2":
        sizes = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}
    config = getattr(transformers, f"{kind}Config")(
        id2label=dict(enumerate("01234")), problem_type="single_label_classification", **sizes
    )
    network = stirred(getattr(transformers, f"{kind}ForImageClassification")(config))
    network.save_pretrained(tmp_path / "theirs")
    (tmp_path / "theirs/preprocessor_config.json").write_text('{"size": {"height": 64}}')
    with pytest.raises(drjax.DrjaxError, match="needs drjax import first"):
        drjax.load(tmp_path / "theirs")
    images, grader = eyes(3, 64), imported(tmp_path, tmp_path / "theirs")
    expected = network(for_torch(images)).logits.softmax(1).detach()
    np.testing.assert_allclose(grader(np.uint8(np.rint(255 * images))), expected, atol=1e-4)


def test_what_a_dinov3s_head_reads_is_asked_for(tmp_path, refusal):
    import timm

    network = timm.create_model("vit_small_patch16_dinov3", num_classes=5, depth=4, init_values=1.0)
    path = save(stirred(network).state_dict(), tmp_path / "net.pth")
    flags = "--outputs=softmax", "--classes=0,1,2,3,4", "--image-size=64"
    assert "--pooling" in refusal("import", path, f"--out={tmp_path}/model", *flags)
    images, grader = eyes(3, 64), imported(tmp_path, path, *flags, "--pooling=mean")
    expected = network(for_torch(images)).softmax(1).detach()
    np.testing.assert_allclose(grader(np.uint8(np.rint(255 * images))), expected, atol=1e-4)
