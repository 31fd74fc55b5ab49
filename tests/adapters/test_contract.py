"""The contract of every adapter, the manual's example of a user's own among them."""

import jax
import numpy as np
import pytest

import drjax
from drjax.adapters import catalogue, custom
from drjax.config import loading
from drjax.graders import storage
from drjax.tasks.adapt import assembly
from tests import manual

KEY = jax.random.key(0)
QUICK = "none", "mirror", "prevalence", "blend", "example"
NAMES = [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
    for name in (*catalogue.NAMES, "example")
]
BAD = """
def make(setup):
    def step(state, images, valid, key):
        p = setup.grade(images, valid)
        return RETURNED

    return lambda key: {}, step
"""
OPEN = """
import jax

def make(setup):
    def step(state, images, valid, key):
        logits = setup.logits({"head/bias": state}, images)
        return state.at[4].add(50), (jax.nn.softmax(logits), {})

    return lambda key: setup.weights["head/bias"], step
"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    path = manual.save("prototypes.py", tmp_path_factory.mktemp("c++"))
    return path.rename(path.with_name("Prototypes.py"))


@pytest.fixture(scope="module")
def crops(eyes):
    return np.pad(eyes, [(0, 0), (0, 0), (2, 3), (2, 3), (0, 0)])


@pytest.fixture(scope="module")
def build(finished_run, example):
    def make(name):
        values = {"data.root": "unused", "gues.image_size": 32, "gues.width": 4, "adapter": name}
        if name == "example":
            values["adapter"] = f"{example}:make"
        config = loading.load("gues", values).config
        return assembly.build(config, assembly.load_grader(str(finished_run), config.grader, None))

    return make


def advance(adapter, state, batches, count=6):
    answers = []
    for images in batches:
        state, result = adapter.step(state, images.copy(), np.arange(6) < count, KEY)
        answers.append(np.asarray(result.probabilities)[:count])
    return state, np.array(answers)


@pytest.mark.parametrize("name", NAMES)
def test_all_change_is_in_a_state_of_fixed_shapes(build, crops, name):
    adapter = build(name)
    first = adapter.init(KEY)
    state, answers = advance(adapter, first, crops[:3])
    assert answers.min() >= 0
    np.testing.assert_allclose(answers.sum(2), 1, atol=1e-5)
    assert jax.tree.map(np.shape, state) == jax.tree.map(np.shape, first)

    stored = jax.device_get(advance(adapter, first, crops[:1])[0])
    np.testing.assert_allclose(advance(build(name), stored, crops[1:3])[1], answers[1:], atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_what_the_padding_shows_changes_nothing(build, crops, name):
    adapter, other = build(name), crops[:3].copy()
    other[:, 4:] = 255
    answers = [
        advance(adapter, adapter.init(KEY), images, count=4)[1] for images in (crops[:3], other)
    ]
    np.testing.assert_allclose(*answers, atol=1e-4)


def test_a_users_adapter_runs_from_its_config_with_its_options(
    example, finished_run, data_root, tmp_path
):
    values = {"data.root": data_root / "rose", "model": finished_run, "stream.batch_size": 6}
    changes = drjax.run(example, workdir=tmp_path / "a", overrides=values | {"options.weight": 0})
    assert changes["changes"]["up"] == changes["changes"]["down"] == 0
    drjax.run(example, workdir=tmp_path / "b", overrides=values)
    first, second = ((tmp_path / name / "predictions.csv").read_text() for name in "ab")
    assert first != second and "train/" in (tmp_path / "b/journal/00000000.json").read_text()


def test_a_users_adapter_can_open_a_drjax_grader(build, finished_run, crops, tmp_path):
    (tmp_path / "open.py").write_text(OPEN)
    adapter = build(f"{tmp_path}/open.py:make")
    _, (first, second) = advance(adapter, adapter.init(KEY), crops[:2])
    np.testing.assert_allclose(first, storage.load(finished_run)(crops[0]), atol=1e-5)
    assert (second[:, 4] > 0.999).all()


def test_the_features_are_what_the_head_reads(finished_run, crops):
    grader = storage.load(finished_run)
    setup = custom.AdapterSetup(None, grader)
    features = setup.features(crops[0])
    assert features.shape == (6, setup.num_features)
    logits = features @ setup.weights["head/kernel"] + setup.weights["head/bias"]
    np.testing.assert_allclose(jax.nn.softmax(logits), grader(crops[0]), atol=1e-5)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("state, p", "must return state, \\(probabilities, scalars\\)"),
        ("state, (p[:, :4], {})", "returned the shape"),
        ("state, (2 * p, {})", "not fractions with the sum 1"),
        ("{'new': p}, (p, {})", "changed the shapes of its state"),
    ],
)
def test_a_breach_of_the_contract_is_named(build, crops, tmp_path, returned, message):
    (tmp_path / "bad.py").write_text(BAD.replace("RETURNED", returned))
    with pytest.raises(drjax.DrjaxError, match=message):
        advance(build(f"{tmp_path}/bad.py:make"), {}, crops[:1])


def test_a_users_adapter_joins_the_others_but_not_one_that_grades():
    assert catalogue.parse("GUES + a+b/my.py:make+prevalence") == catalogue.Choice(
        grading="a+b/my.py:make",
        anchors=False,
        corrects_prevalence=True,
        picture="gues",
        removes_dust=False,
    )
    with pytest.raises(drjax.DrjaxError, match="do not combine"):
        catalogue.parse("tent+my.py:make")
