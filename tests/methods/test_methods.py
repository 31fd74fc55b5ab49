"""Each grading method's loss, against the released code or a slow and obvious version."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import spatial, special, stats

from drjax import errors, methods, records
from drjax.augment import views
from drjax.config import loading
from drjax.methods import grading, selfreg
from drjax.models import classifier
from drjax.training import step

KEY = jax.random.key(0)
GRADES, DOMAINS = np.arange(16) % 4, np.arange(16) // 8
IMAGES = np.random.default_rng(0).integers(0, 256, (16, 32, 32, 3), np.uint8)
BATCH = records.Batch(IMAGES, np.ones(16, bool), GRADES, DOMAINS)
COUNTS = np.array([[40, 10, 20, 10, 0], [5, 5, 5, 20, 5]])


def build(name, **changes):
    config = loading.load(name, {}).config
    loss = grading.grade_loss(COUNTS, **config.loss)
    setup = grading.GradingSetup(
        classifier.Classifier("tiny"), {}, 0, 32, views.Policy(), loss, COUNTS, 10
    )
    setup = dataclasses.replace(setup, **changes)
    return setup, methods.build(setup, **config.method)


def on_outputs(name, logits, features, carry=None, step=0, params=None, batch=BATCH, **changes):
    """A method's loss, with these in place of what the network gives."""

    class Stub(grading.GradingSetup):
        def forward(self, params, frozen, carry, batch, key, images=None):
            return grading.Outputs(jnp.float32(logits), jnp.float32(features), {**carry}, {})

    setup, _ = build(name, **changes)
    method = methods.build(Stub(**vars(setup)), **loading.load(name, {}).config.method)
    return jax.jit(method.loss)(params or {}, {}, carry or {}, batch, KEY, step)[1]


def outputs(seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(16, 5)), random.normal(size=(16, 6))


def test_gdrnet_matches_the_released_code(repository):
    case = json.loads((repository / "tests/losses/vectors.json").read_text())["gdrnet"]
    case = {key: np.array(value) for key, value in case.items()}
    batch = records.Batch(
        np.zeros((12, 36, 36, 3), np.uint8), None, case["grades"], case["domains"]
    )
    features = np.stack([case["features_weak"], case["features_strong"]], 1).reshape(24, -1)
    logits = np.stack([0 * case["logits_strong"], case["logits_strong"]], 1).reshape(24, -1)

    class Stub(grading.GradingSetup):
        def forward(self, *_):
            return grading.Outputs(jnp.float32(logits), jnp.float32(features), {}, {})

    # Only the table's margins matter, and only up to a factor.
    counts = np.outer(case["domain_sizes"], case["grade_counts"])
    setup = Stub(**vars(build("gdrnet", grade_counts=counts)[0]))
    method = methods.build(setup, **loading.load("gdrnet", {}).config.method)
    progress = case["progress"]
    loss, (_, scalars) = jax.jit(method.loss)({}, {}, {}, batch, KEY, 10 * progress)
    assert loss == pytest.approx(case["loss"], rel=1e-5)
    assert scalars["grade_loss"] == pytest.approx(progress * case["supervised"], rel=1e-5)
    assert scalars["penalty"] == pytest.approx((1 - progress) * case["contrastive"] / 4, rel=1e-5)


def test_fishr_matches_per_example_gradients_and_starts_at_the_restart():
    random = np.random.default_rng(0)
    head = {"kernel": random.normal(size=(6, 5)), "bias": random.normal(size=5)}

    def loss(head, x, grade):
        return -jax.nn.log_softmax(x @ head["kernel"] + head["bias"])[grade]

    carry, average = {"variances": np.zeros((2, 7, 5))}, 0
    for number in range(2):
        _, features = outputs(number)
        grads = jax.vmap(jax.grad(loss), (None, 0, 0))(head, features, GRADES)
        flat = np.concatenate([grads["kernel"], grads["bias"][:, None]], 1)
        average = 0.95 * average + 0.05 * flat.reshape(2, 8, 7, 5).var(1, ddof=1)
        logits = features @ head["kernel"] + head["bias"]
        carry, scalars = on_outputs("fishr", logits, features, carry, number, restart_step=1)
        np.testing.assert_allclose(carry["variances"], average, atol=1e-6)
        mismatch = np.mean((average / 0.05 - np.mean(average / 0.05, 0)) ** 2)
        assert scalars["penalty"] == pytest.approx(number * 1000 * mismatch, rel=1e-4)


def test_a_domain_that_the_batch_lacks_keeps_its_variances():
    old = {"variances": np.ones((3, 7, 5))}
    carry, scalars = on_outputs("fishr", *outputs(0), old, grade_counts=np.ones((3, 5)))
    assert (carry["variances"][2] == 1).all() and (carry["variances"][:2] != 1).all()
    assert np.isfinite(scalars["penalty"])


def test_dct_takes_its_positives_from_other_domains():
    logits, features = outputs(0)
    distance, hinges = spatial.distance.cdist(features, features, "cosine"), []
    for i in range(16):
        grade, domain = GRADES[i] == GRADES, DOMAINS[i] == DOMAINS
        near, far = (
            np.sort(distance[i, mask])[:5].mean() for mask in (grade & ~domain, domain & ~grade)
        )
        hinges.append(max(0, near - far + 0.1))
    assert on_outputs("dct", logits, features)[1]["penalty"] == pytest.approx(10 * np.mean(hinges))


def test_spectral_decoupling():
    """Squares of 9, 16 and three of 0 have the mean 5, and logits of 0 cost log 5."""
    scalars = on_outputs("sd", np.tile([3, 0, -4, 0, 0], (16, 1)), outputs(0)[1])[1]
    assert scalars["penalty"] == pytest.approx(5e-4)
    scalars = on_outputs("sd", np.zeros((16, 5)), outputs(0)[1])[1]
    assert (scalars["penalty"], scalars["grade_loss"]) == pytest.approx((0, np.log(5)))


def test_selfreg_against_a_loop(monkeypatch):
    """Each grade has four photographs, four places apart. The partners are the next two."""
    logits, features = outputs(0)
    logits += 4 * np.eye(5)[GRADES]  # So that the grade loss is under 1, and scales the penalty
    kernels = np.random.default_rng(1).normal(size=(3, 6, 6))
    shifts = iter([-4, -8])
    monkeypatch.setattr(selfreg, "partners", lambda *_: np.roll(np.arange(16), next(shifts)))
    monkeypatch.setattr(jax.random, "beta", lambda *_: 0.25)
    layers = {f"Dense_{n}": {"kernel": np.float32(kernel)} for n, kernel in enumerate(kernels)}
    layers |= {f"LayerNorm_{n}": {"scale": np.ones(6), "bias": np.zeros(6)} for n in range(3)}
    scalars = on_outputs("selfreg", logits, features, params={"projection": {"params": layers}})[1]

    projected = features
    for number, kernel in enumerate(kernels):
        projected = (np.maximum(projected, 0) if number else projected) @ kernel
        projected = (projected - projected.mean(0)) / np.sqrt(projected.var(0) + 1e-5)
    total = 0
    for weight, anchors, others in (1, logits, logits), (0.3, features, projected):
        for i in range(16):
            first, second = others[(i + 4) % 16], others[(i + 8) % 16]
            total += weight * 0.25 * np.mean((anchors[i] - first) ** 2)
            total += weight * 0.75 * np.mean((anchors[i] - 0.25 * first - 0.75 * second) ** 2)
    entropy = -special.log_softmax(logits, 1)[range(16), GRADES].mean()
    assert entropy < 1 and scalars["penalty"] == pytest.approx(entropy * total / 16, rel=1e-4)


def test_vae_dg_is_the_published_sum_divided_by_50000_and_the_batch():
    """With zero kernels, the latents are N(1, 4) for any photograph, and the decoder draws grey."""
    _, method = build("vae_dg")
    shapes = jax.eval_shape(method.init, KEY, BATCH)[0]
    params = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)
    params["latent_encoder"]["Dense_2"]["bias"] += 1
    params["latent_encoder"]["Dense_3"]["bias"] += np.log(4)
    params["head"]["bias"] += np.log([1, 1, 1, 1, 6])
    scalars = on_outputs("vae_dg", np.zeros((16, 5)), np.zeros((16, 128)), params=params)[1]

    latent, prior = stats.norm(1, 2), stats.norm()
    kl = latent.expect(lambda x: latent.logpdf(x) - prior.logpdf(x))
    published = np.sum((IMAGES / 255 - 0.5) ** 2) + 50_000 * kl + 50_000 * 16 * np.log(10)
    assert scalars["grade_loss"] == pytest.approx(np.log(10))
    assert scalars["penalty"] == pytest.approx(published / 50_000 / 16 - np.log(10), rel=1e-4)


@pytest.mark.parametrize("name", ["fishr", "drgen", "dct"])
def test_methods_that_compare_domains_refuse_one_source(name):
    with pytest.raises(errors.DrjaxError, match="there is only one"):
        build(name, grade_counts=np.array([[3, 3, 3, 3, 3], [0, 0, 0, 0, 0]]))


def test_mixup_weighs_the_grades_as_it_blends_the_photographs():
    class Stub(grading.GradingSetup):
        def forward(self, params, frozen, carry, batch, key, images):
            return grading.Outputs(jnp.float32(logits), None, {}, {"shares": images[:, 0, 0]})

    logits = outputs(0)[0]
    method = methods.build(Stub(**vars(build("mixup")[0])), "mixup", alpha=1.0)
    # Each photograph is the colour of its grade, so a blend shows its shares.
    colours = np.uint8(255 * np.eye(3)[np.arange(15) % 3])
    batch = records.Batch(
        np.tile(colours[:, None, None], (32, 32, 1)), None, *[np.arange(15) % 3] * 2
    )
    logits = logits[:15]
    losses, (_, scalars) = jax.jit(jax.vmap(lambda key: method.loss({}, {}, {}, batch, key, 0)))(
        jax.random.split(KEY, 200)
    )
    expected = -(scalars["shares"] * special.log_softmax(logits, 1)[:, :3]).sum(2).mean(1)
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    larger = scalars["shares"][:, 0].max(1)
    assert stats.kstest(larger, stats.uniform(0.5, 0.5).cdf).pvalue > 0.01


def test_selfregs_partners_are_a_shuffle_within_each_grade():
    grades = np.random.default_rng(0).integers(5, size=40)
    drawn = np.array(jax.vmap(selfreg.partners, (0, None))(jax.random.split(KEY, 100), grades))
    assert (np.sort(drawn) == np.arange(40)).all() and (grades[drawn] == grades).all()
    assert set(drawn[:, 0]) == set(np.flatnonzero(grades == grades[0]))


def test_the_step_donates_its_state():
    method, optimizer = records.Method(lambda *_: (jnp.ones(3), {}, {}), square), optax.sgd(0.1)
    state, frozen = step.init(method, optimizer, KEY, BATCH)
    step.make(method, optimizer)(state, frozen, BATCH, KEY)
    assert state.params.is_deleted()


def square(params, frozen, carry, *_):
    return params @ params, (carry, {})


def test_dgadr_weighs_its_terms_as_the_released_code_does_at_batch_128(repository):
    vectors = json.loads((repository / "tests/losses/vectors.json").read_text())
    mined, focal = vectors["domain_alignment"][0], vectors["focal"]
    assert (mined["margin"], mined["num_neighbors"]) == (0.1, 5) and mined["loss"] > 0

    batch = records.Batch(None, None, np.array(mined["grades"]), np.array(mined["domains"]))
    logits = np.zeros((len(batch.grade), 5))
    scalars = on_outputs("dgadr", logits, mined["features"], batch=batch)[1]
    assert scalars["penalty"] == pytest.approx(10 * mined["loss"], rel=1e-5)

    # The released focal loss is a sum, so it grows with the batch.
    batch = records.Batch(None, None, np.array(focal["grades"]), np.array(focal["grades"]))
    scalars = on_outputs("dgadr", focal["logits"], focal["logits"], batch=batch)[1]
    expected = focal["released_loss"] * 128 / len(batch.grade)
    assert scalars["grade_loss"] == pytest.approx(expected, rel=1e-5)


def test_plain_and_weighted_cross_entropy():
    logits = np.random.default_rng(0).normal(size=(16, 5))
    entropies = -special.log_softmax(logits, 1)[range(16), GRADES]
    # Inverse grade frequencies, scaled to 1; the first domain is twice the size of the second.
    weights = np.array([[1 / 8, 1 / 2, 1 / 4, 1 / 2, 0], [1, 1, 1, 1 / 4, 1]])
    weights *= COUNTS.sum() / (weights * COUNTS).sum()
    expected = {"cross_entropy": 1, "weighted_cross_entropy": weights[DOMAINS, GRADES]}
    for name, weight in expected.items():
        loss = grading.grade_loss(COUNTS, name=name, focal_gamma=2, focal_weight=6.4)
        assert loss(logits, BATCH) == pytest.approx(np.mean(weight * entropies), rel=1e-5)


def test_label_smoothing():
    logits = np.random.default_rng(0).normal(size=(16, 5))
    labels = 0.9 * np.eye(5)[GRADES] + 0.02
    loss = grading.grade_loss(COUNTS, **loading.load("gues_source", {}).config.loss)
    expected = -(labels * special.log_softmax(logits, 1)).sum(1).mean()
    assert loss(logits, BATCH) == pytest.approx(expected, rel=1e-5)
