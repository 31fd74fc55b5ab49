"""`vectors.json` holds inputs and outputs of the DG-ADR authors' released losses, in float64."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import spatial, special

import drjax
from drjax.losses import classification
from drjax.losses.alignment import nt_xent

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
CASES = pytest.mark.parametrize("case", VECTORS["domain_alignment"], ids=lambda case: case["case"])
alignment = jax.jit(
    jax.value_and_grad(drjax.losses.domain_alignment), static_argnames="num_neighbors"
)


def arrays(case):
    return np.float32(case["features"]), np.array(case["grades"]), np.array(case["domains"])


@CASES
def test_alignment_and_its_gradient_match_the_released_code(case):
    options = {"margin": case["margin"], "num_neighbors": case["num_neighbors"]}
    loss, gradient = alignment(*arrays(case), **options)
    assert loss == pytest.approx(case["loss"], abs=1e-6)
    np.testing.assert_allclose(gradient, case["grad_features"], atol=1e-6)


@pytest.mark.torch
@CASES
def test_the_benchmark_baselines_compute_the_same_loss(case):
    import torch

    from benchmarks import torch_step

    for function in (torch_step.looped_alignment, torch_step.vector_alignment):
        loss = function(*map(torch.tensor, arrays(case)))
        assert loss.item() == pytest.approx(case["loss"], abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_alignment_matches_a_loop_over_anchors(seed):
    random = np.random.default_rng(seed)
    x, grades, domains = random.normal(size=(12, 6)), *random.integers(0, 3, (2, 12))
    distance, margin = spatial.distance.cdist(x, x, "cosine"), random.uniform(0, 0.5)
    hinges = []
    for i in range(12):
        positives = [distance[i, j] for j in range(12) if j != i and grades[j] == grades[i]]
        negatives = distance[i, (grades != grades[i]) & (domains == domains[i])]
        near, far = (np.mean(sorted(d)[:2] or 0) for d in (positives, negatives))
        hinges.append(max(0, near - far + margin))
    rescaled = x * random.uniform(0.1, 10, (12, 1))
    loss, _ = alignment(rescaled, grades, domains, margin=margin, num_neighbors=2)
    assert loss == pytest.approx(np.mean(hinges), abs=1e-6)


@pytest.mark.parametrize(
    "grades", [[0, 1, 2, 3], [2, 2, 2, 2]], ids=["no positives", "no negatives"]
)
@pytest.mark.parametrize("domains", [[0, 0, 0, 0], [0, 1, 2, 3]])
@pytest.mark.parametrize("features", [np.eye(4), np.ones((4, 4)), np.zeros((4, 4))])
def test_degenerate_batches_have_finite_gradients(features, grades, domains):
    loss, gradient = alignment(features, np.array(grades), np.array(domains))
    assert np.isfinite(loss) and np.isfinite(gradient).all()


def test_focal_matches_the_released_code():
    case = VECTORS["focal"]
    loss = drjax.losses.focal(case["logits"], case["grades"], gamma=case["gamma"])
    assert loss == pytest.approx(case["mean_unweighted_loss"], rel=1e-6)
    weight = drjax.config.defaults().loss.focal_weight * len(case["grades"]) / 128
    assert weight * loss == pytest.approx(case["released_loss"], rel=1e-6)


def test_focal_without_gamma_is_cross_entropy():
    logits, grades = np.array(VECTORS["focal"]["logits"]), VECTORS["focal"]["grades"]
    expected = -special.log_softmax(logits, 1)[range(len(grades)), grades].mean()
    assert drjax.losses.focal(logits, grades, gamma=0) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_has_finite_gradients_when_certain(gamma):
    logits = 200 * np.eye(5, dtype=np.float32)[:2]
    assert np.isfinite(jax.grad(drjax.losses.focal)(logits, [0, 0], gamma=gamma)).all()


def test_domain_grade_weights_match_the_released_code():
    case = VECTORS["domain_class_weights"]
    counts, sizes, expected = (
        np.array([case[part][domain] for domain in case["weights"]])
        for part in ("grade_counts", "domain_sizes", "weights")
    )
    np.testing.assert_allclose(classification.domain_grade_weights(counts, sizes), expected)


def test_nt_xent_matches_the_released_code():
    case = VECTORS["nt_xent"]
    first, second = np.float32(case["view_a"]), np.float32(case["view_b"])
    loss, _ = nt_xent(first, second, case["temperature"])
    assert loss == pytest.approx(case["loss"], abs=1e-5)
    assert nt_xent(first, 2 * first, 0.07)[1] == 1


def test_the_ordinal_loss_is_four_binary_cross_entropies():
    random = np.random.default_rng(0)
    logits, grades = random.normal(0, 3, (20, 5)), np.arange(20) % 5
    total = 0
    for odds, grade in zip(np.exp(logits), grades, strict=True):
        for threshold in range(1, 5):
            above = odds[threshold:].sum() / odds.sum()
            total -= np.log(above if grade >= threshold else 1 - above)
    assert classification.ordinal(logits, grades) == pytest.approx(total / 20, rel=1e-5)
    assert np.isfinite(jax.grad(classification.ordinal)(1000 * logits, grades)).all()
