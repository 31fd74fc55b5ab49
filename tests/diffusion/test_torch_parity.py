"""A small random Stable Diffusion, saved and run by PyTorch diffusers and transformers."""

import functools
import json
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy

from drjax import errors, records
from drjax.data import phantom
from drjax.diffusion import img2img, loading, text
from drjax.methods import denoising

pytestmark = pytest.mark.torch

PROMPTS = [
    *map(text.prompt, range(5)),
    text.CLASS_PROMPT,
    "",
    "A  PHOTO's\tfundus, 45°: it'll be naïve… 眼底 🙂!!",
    "nai\u0308ve",
    "photo " * 90,
    "one <|endoftext|> two",
]
HIDE_TORCH = """
from importlib.machinery import PathFinder
find, hidden = PathFinder.find_spec, ("torch", "torchvision", "transformers", "timm")
PathFinder.find_spec = lambda name, *args: None if name in hidden else find(name, *args)
"""
SMALL = {
    "unet": {
        "sample_size": 16,
        "block_out_channels": (32, 64),
        "layers_per_block": 1,
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
        "cross_attention_dim": 32,
        "attention_head_dim": 4,
    },
    "vae": {"block_out_channels": (16, 32), "norm_num_groups": 8},
    "text": {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
    },
}
VERSION_1_4 = {
    "unet": {"sample_size": 64, "cross_attention_dim": 768},  # Its other sizes are the defaults.
    "vae": {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2, "sample_size": 512},
    "text": {
        "vocab_size": 49408,
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_hidden_layers": 12,
        "num_attention_heads": 12,
    },
}
RANDOM = np.random.default_rng(0)
IMAGES = np.stack(
    [phantom.draw(RANDOM, n, phantom.CAMERAS["dusk"], False)[2:-2:6, 2:-2:6] for n in range(4)]
)


@pytest.fixture(scope="module")
def no_gradients():
    import torch

    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def pipeline(no_gradients):
    return random_pipeline(SMALL)


def random_pipeline(sizes):
    import diffusers
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    learner = tokenizers.Tokenizer(tokenizers.models.BPE(end_of_word_suffix="</w>"))
    learner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=95, end_of_word_suffix="</w>")
    learner.train_from_iterator([*PROMPTS[:6], "the " * 9], trainer)
    merges = [tuple(pair) for pair in json.loads(learner.to_str())["model"]["merges"]]
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokens = [*alphabet, *(symbol + "</w>" for symbol in alphabet), *map("".join, merges)]
    vocabulary = {token: n for n, token in enumerate([*tokens, text.START, text.END])}
    num_levels = len(sizes["vae"]["block_out_channels"])
    ends = {"bos_token_id": len(vocabulary) - 2, "eos_token_id": len(vocabulary) - 1}
    parts = {
        "unet": diffusers.UNet2DConditionModel(**sizes["unet"]),
        "vae": diffusers.AutoencoderKL(
            **sizes["vae"],
            down_block_types=("DownEncoderBlock2D",) * num_levels,
            up_block_types=("UpDecoderBlock2D",) * num_levels,
        ),
        "text_encoder": transformers.CLIPTextModel(
            transformers.CLIPTextConfig(**{"vocab_size": len(vocabulary), **sizes["text"]}, **ends)
        ),
    }
    for part in parts.values():
        for weight in part.eval().parameters():  # Or every scale is 1, and many biases are 0.
            weight += 0.05 * torch.randn_like(weight) * (weight.ndim == 1)
    return diffusers.StableDiffusionImg2ImgPipeline(
        **parts,
        tokenizer=transformers.CLIPTokenizer(vocabulary, merges, model_max_length=77),
        scheduler=diffusers.PNDMScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            skip_prk_steps=True,
            steps_offset=1,
            set_alpha_to_one=False,
        ),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


@pytest.fixture(scope="module")
def folder(pipeline, tmp_path_factory):
    path = tmp_path_factory.mktemp("stable-diffusion")
    pipeline.save_pretrained(path)
    return path


@pytest.fixture(scope="module")
def model(folder):
    return loading.load(str(folder))


def to_torch(array):
    import torch

    array = np.array(array)
    return torch.from_numpy(array.transpose(0, 3, 1, 2) if array.ndim == 4 else array)


def tokenize(tokenizer, prompts):
    return tokenizer(prompts, padding="max_length", truncation=True, return_tensors="pt").input_ids


def test_tokens_and_embeddings(pipeline, model):
    expected = tokenize(pipeline.tokenizer, PROMPTS)
    np.testing.assert_array_equal(model.tokenizer(PROMPTS), expected)
    states = jax.jit(model.networks.embed)(model.weights, expected.numpy())
    np.testing.assert_allclose(states, pipeline.text_encoder(expected)[0], atol=1e-4)


def test_new_tokens_and_their_embeddings(folder, model):
    import transformers

    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder / "tokenizer")
    encoder = transformers.CLIPTextModel.from_pretrained(folder / "text_encoder")
    new, prompts = [text.new_token(3), text.new_token(1)], [text.prompt(n, True) for n in (1, 3)]
    tokenizer.add_tokens(new)
    rows = RANDOM.normal(0, 0.02, (2, 32)).astype(np.float32)
    encoder.resize_token_embeddings(len(tokenizer)).weight[-2:] = to_torch(rows)
    expected = tokenize(tokenizer, prompts)
    np.testing.assert_array_equal(model.tokenizer(prompts, new), expected)
    states = model.networks.embed({**model.weights, "tokens": rows}, expected.numpy())
    np.testing.assert_allclose(states, encoder(expected)[0], atol=1e-4)


def test_the_dreambooth_loss(pipeline, model):
    compare_losses(pipeline, model, IMAGES)


def compare_losses(pipeline, model, images):
    key, grades = jax.random.key(1), np.array([1, 4, denoising.CLASS, denoising.CLASS])
    batch = records.Batch(images, np.ones(4, bool), grades)
    method = denoising.dreambooth(model, prior_weight=0.7, lora_rank=0)
    loss, _ = jax.jit(method.loss)(*method.init(key, batch), batch, key, 0)

    posterior, noise, timesteps = map(to_torch, denoising.draw(model.networks, key, batch))
    encoded = pipeline.vae.encode(to_torch(images) / 127.5 - 1).latent_dist
    latents = (encoded.mean + encoded.std * posterior) * 0.18215
    noisy = pipeline.scheduler.add_noise(latents, noise, timesteps.long())
    prompts = [
        "a photo of fundus with mild diabetic retinopathy",
        "a photo of fundus with proliferative diabetic retinopathy",
        "a photo of fundus",
        "a photo of fundus",
    ]
    context = pipeline.text_encoder(tokenize(pipeline.tokenizer, prompts))[0]
    squares = (pipeline.unet(noisy, timesteps, context).sample - noise) ** 2
    assert loss == pytest.approx(float(squares[:2].mean() + 0.7 * squares[2:].mean()), abs=1e-5)


@pytest.mark.parametrize(
    ("scheduler", "strength", "from_noise"),
    [("pndm", 0.5, False), ("ddim", 0.75, False), ("pndm", 1, True)],
)
def test_a_whole_guided_run(pipeline, model, scheduler, strength, from_noise):
    compare_runs(pipeline, model, IMAGES[:2], scheduler, strength, from_noise)


def compare_runs(pipeline, model, parents, scheduler, strength, from_noise):
    import diffusers
    import torch

    parts = pipeline.components
    if scheduler == "ddim":
        config = pipeline.scheduler.config
        parts["scheduler"] = diffusers.DDIMScheduler.from_config(config, clip_sample=False)
    generator = torch.Generator().manual_seed(0)
    noise = torch.stack([torch.randn(2, 4, 16, 16, generator=generator) for _ in range(2)], 1)
    kind, inputs = type(pipeline), {"image": to_torch(parents) / 255, "strength": strength}
    if from_noise:
        kind, inputs = diffusers.StableDiffusionPipeline, {"latents": noise[:, 1]}
    expected = kind(**parts, requires_safety_checker=False)(
        PROMPTS[2:4],
        **inputs,
        num_inference_steps=12,
        guidance_scale=7.5,
        generator=generator.manual_seed(0),
        output_type="np",
    ).images

    settings = img2img.Sampling(strength, 7.5, 12, scheduler, from_noise)
    tokens = np.stack([model.tokenizer(["", prompt]) for prompt in PROMPTS[2:4]])
    sample = jax.jit(functools.partial(img2img.sample, model.networks, settings))
    images = sample(model.weights, parents, tokens, noise.permute(0, 1, 3, 4, 2).numpy())
    assert expected.std() > 0.05
    np.testing.assert_allclose(images, expected, atol=1e-3)


@pytest.mark.full
def test_the_true_sizes_of_version_1_4(no_gradients, tmp_path):
    """It takes 23 GB of memory. The images have 128 px, and the run has two steps."""
    pipeline = random_pipeline(VERSION_1_4)
    pipeline.save_pretrained(tmp_path)
    model, images = loading.load(str(tmp_path)), IMAGES.repeat(4, 1).repeat(4, 2)
    shutil.rmtree(tmp_path)
    counts = {name: sum(map(np.size, jax.tree.leaves(own))) for name, own in model.weights.items()}
    assert counts == {"unet": 859_520_964, "autoencoder": 83_653_863, "text": 123_060_480}
    compare_losses(pipeline, model, images)
    compare_runs(pipeline, model, images[:2], "ddim", 0.2, False)


def test_strength_0_gives_the_autoencoders_reconstruction(pipeline, model):
    generate = img2img.make(model.networks, img2img.Sampling(0, 7.5, 12, "pndm"))
    tokens = np.stack([model.tokenizer(PROMPTS[:2])] * 4)
    expected = pipeline.vae(to_torch(IMAGES) / 127.5 - 1).sample / 2 + 0.5
    images = generate(model.weights, IMAGES, tokens, np.arange(4))
    np.testing.assert_allclose(to_torch(images), expected.clamp(0, 1), atol=1e-4)


def test_the_layout_in_which_1_4_is_published(folder, model, tmp_path):
    """It has older tensor names, the tokenizer in two files, and half-precision variants."""
    copy = shutil.copytree(folder, tmp_path / "old")
    content = json.loads((copy / "tokenizer/tokenizer.json").read_text())["model"]
    (copy / "tokenizer/tokenizer.json").unlink()
    (copy / "tokenizer/vocab.json").write_text(json.dumps(content["vocab"]))
    lines = ["#version: 0.2", *map(" ".join, content["merges"])]
    (copy / "tokenizer/merges.txt").write_text("\n".join(lines) + "\n")
    renames = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
    for part in ("vae", "text_encoder"):
        (path,) = (copy / part).glob("*.safetensors")
        tensors = safetensors.numpy.load_file(path)
        for new, old in renames.items():
            tensors = {name.replace(new, old): tensor for name, tensor in tensors.items()}
        if part == "text_encoder":
            tensors["embeddings.position_ids"] = np.arange(77)[None]
            tensors = {
                "text_model." + n.removeprefix("text_model."): tensor
                for n, tensor in tensors.items()
            }
        path.unlink()
        halves = {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
        safetensors.numpy.save_file(halves, path.with_suffix(".fp16.safetensors"))
    old = loading.load(str(copy))
    np.testing.assert_array_equal(old.tokenizer(PROMPTS), model.tokenizer(PROMPTS))
    close = functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-6)
    jax.tree.map(close, old.weights, model.weights)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("vae/diffusion_pytorch_model.safetensors", None, "there is no file .*vae"),
        ("unet/config.json", b"{", "is damaged"),
        ("unet/config.json", {"in_channels": 9}, "in_channels is 9"),
        ("unet/config.json", {"cross_attention_dim": 64}, "wrong shape"),
        ("text_encoder/config.json", {"num_hidden_layers": 3}, "lacks the tensor"),
        ("text_encoder/config.json", {"num_hidden_layers": 1}, "unknown tensor"),
        ("text_encoder/model.safetensors", b"version https://git-lfs", "not a whole safetensors"),
        ("scheduler/scheduler_config.json", {"prediction_type": "v_prediction"}, "'epsilon'"),
        ("tokenizer/tokenizer.json", b"{}", "not the text encoder's CLIP tokenizer"),
    ],
)
def test_a_faulty_folder_is_refused(folder, tmp_path, file, change, message):
    path = shutil.copytree(folder, tmp_path / "copy") / file
    if isinstance(change, dict):
        change = json.dumps(json.loads(path.read_text()) | change).encode()
    path.unlink() if change is None else path.write_bytes(change)
    with pytest.raises(errors.DrjaxError, match=message):
        loading.load(str(tmp_path / "copy"))


@pytest.mark.full
def test_dr_aug_runs_on_the_folder_without_importing_torch(folder, data_root, spawn, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE_TORCH)
    values = {
        "data.root": data_root,
        "data.sources": "amber",
        "diffusion.model": folder,
        "diffusion.resolution": 32,
        "dreambooth.num_steps": 1,
        "diffusion.rematerialize": False,
        "inversion.enabled": False,
        "generate.images_per_domain": 5,
        "generate.num_steps": 4,
    }
    flags = [f"--config.{key}={value}" for key, value in values.items()]
    process = spawn(
        ["--config=draug:lora", f"--workdir={tmp_path}/run", *flags], PYTHONPATH=tmp_path
    )
    _, err = process.communicate()
    assert process.returncode == 0, err
    assert "deprecat" not in err.lower() and "warn" not in err.lower()
    assert len(list(tmp_path.glob("run/synthetic/amber/*/*.png"))) == 5


@pytest.mark.hub
def test_the_published_autoencoder(no_gradients):
    import diffusers

    name, image = "stabilityai/sd-vae-ft-mse", IMAGES[3:].repeat(2, 1).repeat(2, 2)
    networks, _, weights = loading.load("random:tiny", name)
    reference = diffusers.AutoencoderKL.from_pretrained(name)
    noise = RANDOM.normal(size=(1, *networks.latent_shape(64))).astype(np.float32)
    posterior = reference.encode(to_torch(image) / 127.5 - 1).latent_dist
    expected = posterior.mean + posterior.std * to_torch(noise)
    latents = jax.jit(networks.encode)(weights, image, noise)
    np.testing.assert_allclose(to_torch(latents), 0.18215 * expected, atol=1e-4)
    decoded = jax.jit(networks.decode)(weights, latents)
    pixels = reference.decode(expected).sample / 2 + 0.5
    np.testing.assert_allclose(to_torch(decoded), pixels.clamp(0, 1), atol=1e-4)
    assert np.abs(decoded - image / 255).mean() < 0.05
