"""DINOv3, the gated DINOv2, SigLIP and ConvNeXt V2, against timm and transformers."""

import json
import re

import jax
import numpy as np
import pytest

import drjax
from drjax import main
from drjax.models import vit, weights
from drjax.runtime import tensor_files
from tests.models.test_vit_parity import IMAGENET, eye, for_torch, ours, shaken

pytestmark = pytest.mark.torch
SIZES = {"hidden_size": 48, "num_attention_heads": 4, "num_hidden_layers": 4, "image_size": 64}
DINOV3 = {**SIZES, "intermediate_size": 80, "num_register_tokens": 4}
OF_TRANSFORMERS = {
    "dinov3": ("DINOv3ViT", DINOV3),
    "gated dinov3": ("DINOv3ViT", {**DINOV3, "use_gated_mlp": True, "hidden_act": "silu"}),
    "gated dinov2": ("Dinov2", {**SIZES, "patch_size": 16, "use_swiglu_ffn": True}),
    "siglip": ("SiglipVision", {**SIZES, "intermediate_size": 80}),
    "convnext v2": ("ConvNextV2", {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 2, 1, 1]}),
    "convnext": ("ConvNext", {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 2, 1, 1]}),
}
SMALL = {"depth": 4, "embed_dim": 192, "num_heads": 3}
OF_TIMM = {
    "vit_small_patch16_dinov3": {**SMALL, "init_values": 1.0},
    "vit_small_plus_patch16_dinov3_qkvb": {**SMALL, "init_values": 1.0},
    "vit_giant_patch14_reg4_dinov2": {**SMALL, "init_values": 1.0, "img_size": 56},
    "vit_base_patch16_siglip_224": {**SMALL, "img_size": 64},
    "vit_base_patch32_siglip_256": {**SMALL, "img_size": 64},
    "convnextv2_atto": {},
}


def of_transformers(name, folder):
    import transformers

    kind, settings = OF_TRANSFORMERS[name]
    config = getattr(transformers, f"{kind}Config")(**settings)
    reference = shaken(getattr(transformers, f"{kind}Model")(config))
    reference.save_pretrained(folder)
    return reference


def of_timm(name, folder, **options):
    import safetensors.torch
    import timm

    reference = shaken(timm.create_model(name, num_classes=0, **options))
    safetensors.torch.save_file(reference.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": name}))
    return reference


def assert_survives_saving(backbone, folder):
    variables = {"params": {"backbone": backbone.variables["params"]}}
    saved = folder / "saved/backbone.safetensors"
    tensor_files.write(saved, weights.to_tensors(variables, backbone.architecture))
    again = weights.load(str(saved))
    assert again.architecture == backbone.architecture
    jax.tree.map(np.testing.assert_array_equal, again.variables, backbone.variables)


@pytest.mark.parametrize("name", OF_TRANSFORMERS)
def test_a_file_of_transformers_matches_at_two_sizes(name, tmp_path):
    reference, backbone = of_transformers(name, tmp_path), weights.load(str(tmp_path))
    for size in 64, 96:
        if name == "siglip":
            found = reference(for_torch(eye(size), 0.5, 0.5), interpolate_pos_encoding=True)
        else:
            found = reference(for_torch(eye(size), *IMAGENET))
        tokens, features = ours(backbone, eye(size))
        if name.startswith("convnext"):
            np.testing.assert_allclose(features, found.pooler_output, atol=1e-4, rtol=0)
        else:
            np.testing.assert_allclose(tokens, found.last_hidden_state, atol=1e-4, rtol=0)
    assert_survives_saving(backbone, tmp_path)


@pytest.mark.parametrize("name", OF_TIMM)
def test_a_file_of_timm_matches_at_two_sizes(name, tmp_path):
    is_transformer = name.startswith("vit")
    options = OF_TIMM[name] | ({"dynamic_img_size": True} if is_transformer else {})
    reference, backbone = of_timm(name, tmp_path, **options), weights.load(str(tmp_path))
    for size in (56, 112) if "patch14" in name else (64, 96):
        images, (tokens, features) = for_torch(eye(size), *IMAGENET), ours(backbone, eye(size))
        expected = reference.forward_features(images) if is_transformer else reference(images)
        found = tokens if is_transformer else features
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


@pytest.mark.hub
def test_the_real_siglip_matches_at_two_sizes():
    import transformers

    name = "google/siglip-base-patch16-224"
    reference = transformers.SiglipVisionModel.from_pretrained(name).requires_grad_(False)
    backbone = weights.load(name)
    for size in 224, 320:
        expected = reference(for_torch(eye(size), 0.5, 0.5), interpolate_pos_encoding=True)
        _, features = ours(backbone, eye(size))
        np.testing.assert_allclose(features, expected.last_hidden_state.mean(1), atol=1e-4, rtol=0)


def test_retfounds_dinov2_has_its_blocks_in_groups(tmp_path):
    import torch

    options = OF_TIMM["vit_giant_patch14_reg4_dinov2"]
    reference = of_timm("vit_giant_patch14_reg4_dinov2", tmp_path, **options)
    state = {}
    for key, tensor in reference.state_dict().items():
        key = re.sub(r"blocks\.(\d)", lambda at: f"blocks.{int(at[1]) // 2}.{at[1]}", key)
        key = key.replace("fc1", "w12").replace("fc2", "w3").replace("reg_token", "register_tokens")
        state[f"backbone.{key}"] = tensor
    torch.save({"teacher": state}, tmp_path / "retfound.pth")
    assert main.main(["import", f"{tmp_path}/retfound.pth", f"--out={tmp_path}/out"]) == 0
    tokens, _ = ours(weights.load(str(tmp_path / "out")), eye(56))
    expected = reference.forward_features(for_torch(eye(56), *IMAGENET))
    np.testing.assert_allclose(tokens, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "name",
    [
        "eva02_tiny_patch14_224",
        "vit_small_patch16_rope_224",
        "vit_small_patch16_rope_ape_224",
        "vit_base_patch16_rope_reg1_gap_256",
        "vit_base_patch32_clip_224",
    ],
)
def test_a_transformer_that_computes_otherwise_is_refused(name, tmp_path):
    of_timm(name, tmp_path, **SMALL)
    with pytest.raises(drjax.DrjaxError, match="use a whole ViT"):
        weights.load(str(tmp_path))


def test_without_corners_each_patch_keeps_its_rotation():
    whole = vit.ARCHITECTURES["tiny_vit"]._replace(rotary_base=100.0, grid_size=0)
    x = np.random.default_rng(0).normal(size=(1, 1 + 64, 2, 16)).astype(np.float32)

    def kept(tokens):
        return np.concatenate([tokens[:, :1], vit._without_corners(tokens[:, 1:], 8)], 1)

    found = vit._rotated(kept(x), whole._replace(corners=False))
    np.testing.assert_allclose(found, kept(vit._rotated(x, whole)), atol=1e-6)


@pytest.mark.parametrize(
    "name",
    ["gated dinov3", "siglip", "convnext v2", pytest.param("gated dinov2", marks=pytest.mark.full)],
)
def test_it_trains_grades_and_exports(name, small, tmp_path):
    of_transformers(name, tmp_path / "weights")
    values = {"network.backbone": tmp_path / "weights", "train.num_steps": 2}
    values |= {"train.micro_batch_size": 8, "network.remat": True, "network.drop_path": 0.2}
    results = drjax.run("erm", workdir=tmp_path / "run", overrides=small | values)
    assert results["targets"]["rose"]["count"] == 30
    assert main.main(["export", f"{tmp_path}/run", f"--out={tmp_path}/model.onnx"]) == 0
