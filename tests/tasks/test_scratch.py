"""DR-Aug from an untrained model: pretraining, latents that are kept, and the check of grades."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

import drjax
from drjax import records
from drjax.data import phantom, provenance
from drjax.diffusion import components, loading
from drjax.methods import denoising
from drjax.tasks.draug import finetune, latents

GRADER = """
import drjax.config

def get_config():
    config = drjax.config.defaults()
    config.network.backbone = "random:tiny"
    config.train.update(batch_size=8, num_steps=2, selection="last")
    return config
"""
CROPS = [
    phantom.draw(np.random.default_rng(grade), grade, phantom.CAMERAS["dusk"], False)[
        2:-2:6, 2:-2:6
    ]
    for grade in range(3)
]


def test_latents_give_the_loss_of_their_photographs_and_are_computed_once(monkeypatch):
    model, key = loading.load("random:tiny"), jax.random.key(0)
    method, known = (
        denoising.dreambooth(model, prior_weight=0, lora_rank=0),
        latents.of(model, CROPS),
    )
    losses = []
    for images in np.stack(CROPS), known:
        batch = records.Batch(images, np.ones(3, bool), np.arange(3))
        losses.append(jax.jit(method.loss)(*method.init(key, batch), batch, key, 0)[0].item())
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    monkeypatch.setattr(components.Networks, "encode", lambda *_: pytest.fail("encoded again"))
    np.testing.assert_array_equal(latents.of(model, CROPS[::-1]), known[::-1])


@pytest.mark.slow
def test_all_models_start_from_one_pretraining_and_a_grader_drops_variants(data_root, tmp_path):
    (tmp_path / "grader.py").write_text(GRADER)
    values = {f"{stage}.num_steps": 2 for stage in finetune.STAGES}
    values |= {"diffusion.model": "random:tiny", "diffusion.autoencoder": ""}
    values |= {"diffusion.resolution": 32, "diffusion.per_grade": True, "inversion.enabled": False}
    values |= {
        "data.root": data_root,
        "data.target": "rose",
        "check.grader": tmp_path / "grader.py",
    }
    values |= {"generate.images_per_domain": 10, "generate.num_steps": 40}
    run = tmp_path / "run"
    found = drjax.run("draug:scratch", workdir=run, overrides=values)["draug"]

    assert [path.parent.name for path in run.glob("models/*/pretraining")] == ["base"]
    base, tuned = loading.load("random:tiny").weights, finetune.load(run)
    kernels = [
        weights["unet"]["conv_in"]["kernel"]
        for weights in (base, *(tuned.weights(f"grade-{grade}", base) for grade in (0, 4)))
    ]
    assert 0 < np.abs(kernels[1] - kernels[2]).mean() < np.abs(kernels[1] - kernels[0]).mean() / 2

    checked, used = (pd.read_csv(run / name) for name in ("check.csv", "synthetic/images.csv"))
    is_same_side = (checked["graded"] > 1) == (checked["grade"] > 1)
    assert list(used["image"]) == list(checked["image"][is_same_side]) and 0 < len(used) < 30
    assert found["check"]["variants_same_side"] == len(used) / 30
    origin = json.loads((run / "grader/model/model.json").read_text())["origin"]
    seen, _ = provenance.read(run / "synthetic/origin.safetensors")
    assert origin["domains"] == list(seen.domains) == ["amber", "dusk", "pale"]
