import json

import jax
import numpy as np
import pytest
from PIL import Image

from drjax.config import loading
from drjax.data import phantom
from drjax.models import classifier, imagenet, stages, weights
from drjax.runtime import tensor_files

pytestmark = pytest.mark.torch
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def eye(size):
    drawn = phantom.draw(np.random.default_rng(0), 3, phantom.CAMERAS["amber"], False)
    return np.float32(Image.fromarray(drawn).resize((size, size)))[None] / 255


def for_torch(images, mean, std):
    import torch

    return torch.tensor((images - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


def ours(backbone, images):
    """Returns all tokens, and the features that a head would get."""
    network = classifier.Classifier(backbone.architecture)

    def run(network, images):
        tokens = network.maps(imagenet.normalize(images), stages.ALL)
        return tokens, network.summary(tokens)

    variables = {"params": {"backbone": backbone.variables["params"]}}
    return jax.jit(lambda *arguments: network.apply(*arguments, method=run))(variables, images)


def assert_close(found, expected, num_tokens=1):
    """A few tokens of a pretrained transformer magnify float32's rounding."""
    tokens, features = found
    pooled = np.concatenate([expected[:, 0], expected[:, num_tokens:].mean(1)], 1)
    np.testing.assert_allclose(features, pooled, atol=1e-4, rtol=0)
    np.testing.assert_allclose(tokens, expected, atol=1e-3, rtol=0)


def shaken(reference):
    """Fresh weights have biases of 0 and scales of 1, which would hide a mix-up."""
    import torch

    torch.manual_seed(0)
    for weight in reference.requires_grad_(False).parameters():
        weight += 0.03 * torch.randn_like(weight)
    return reference.eval()


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "size", "statistics", "dropped"),
    [
        ("facebook/dinov2-small", 224, IMAGENET, ("embeddings.mask_token",)),
        ("facebook/dinov2-small", 448, IMAGENET, ("embeddings.mask_token",)),
        ("facebook/dinov2-base", 224, IMAGENET, ("embeddings.mask_token",)),
        ("facebook/dinov2-with-registers-small", 224, IMAGENET, ("embeddings.mask_token",)),
        ("google/vit-base-patch16-224", 224, (0.5, 0.5), ("classifier.bias", "classifier.weight")),
    ],
)
def test_pretrained_features_match_transformers(name, size, statistics, dropped):
    import transformers

    reference = transformers.AutoModel.from_pretrained(name).requires_grad_(False)
    expected = reference(for_torch(eye(size), *statistics)).last_hidden_state.numpy()
    backbone = weights.load(name)
    assert_close(ours(backbone, eye(size)), expected, backbone.architecture.num_tokens)
    assert backbone.dropped == dropped


@pytest.mark.hub
@pytest.mark.parametrize("config", ["deit:cpu", "deit"])
def test_the_deit_configs_backbones_match_timm(config):
    import timm

    name = loading.load(config, {"data.root": "unused"}).config.network.backbone
    reference = timm.create_model(name.removeprefix("timm/"), pretrained=True).requires_grad_(False)
    expected = reference.eval().forward_features(for_torch(eye(224), *IMAGENET))
    assert_close(ours(weights.load(name), eye(224)), expected.numpy())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("deit_tiny_patch16_224", {}),
        ("deit_tiny_distilled_patch16_224", {}),
        ("vit_small_patch14_reg4_dinov2", {}),
        ("vit_tiny_patch16_224", {"global_pool": "avg"}),  # As RETFound is fine-tuned
    ],
)
def test_a_local_timm_file_gives_timms_tokens_and_survives_saving(name, options, tmp_path):
    import safetensors.torch
    import timm

    reference = shaken(timm.create_model(name, img_size=64, depth=5, **options))
    safetensors.torch.save_file(reference.state_dict(), tmp_path / "model.safetensors")
    statistics = {"mean": [0.5, 0.4, 0.3], "std": [0.5, 0.3, 0.2]}
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": statistics}))
    expected = reference.fc_norm(reference.forward_features(for_torch(eye(64), **statistics)))
    backbone = weights.load(str(tmp_path))
    np.testing.assert_allclose(ours(backbone, eye(64))[0], expected, atol=1e-4, rtol=0)

    variables = {"params": {"backbone": backbone.variables["params"]}}
    (tmp_path / "saved").mkdir()
    saved = tmp_path / "saved/backbone.safetensors"
    tensor_files.write(saved, weights.to_tensors(variables, backbone.architecture))
    again = weights.load(str(saved))
    assert again.architecture == backbone.architecture
    jax.tree.map(np.testing.assert_array_equal, again.variables, backbone.variables)


def test_a_shortened_deit_of_transformers_matches_at_another_size(tmp_path):
    import transformers

    sizes = {"hidden_size": 48, "num_attention_heads": 4, "intermediate_size": 80, "image_size": 48}
    config = transformers.DeiTConfig(num_hidden_layers=6, **sizes)
    reference = shaken(transformers.DeiTModel(config, add_pooling_layer=False))
    reference.save_pretrained(tmp_path)
    images = for_torch(eye(88), *IMAGENET)
    states = reference(images, interpolate_pos_encoding=True, output_hidden_states=True)
    expected = reference.layernorm(states.hidden_states[4])
    tokens, _ = ours(weights.load(str(tmp_path), depth=4), eye(88))
    np.testing.assert_allclose(tokens, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [56, 154])
def test_dinov2_with_registers_matches_at_other_sizes(size, tmp_path):
    import transformers

    sizes = {"hidden_size": 48, "num_attention_heads": 4, "image_size": 126, "patch_size": 14}
    config = transformers.Dinov2WithRegistersConfig(num_hidden_layers=4, **sizes)
    reference = shaken(transformers.Dinov2WithRegistersModel(config))
    reference.save_pretrained(tmp_path)
    expected = reference(for_torch(eye(size), *IMAGENET)).last_hidden_state
    tokens, _ = ours(weights.load(str(tmp_path)), eye(size))
    np.testing.assert_allclose(tokens, expected, atol=1e-4, rtol=0)
