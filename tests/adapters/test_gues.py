import jax
import numpy as np
import pytest

from drjax.adapters import black_box, blend, gues

SETTINGS = gues.GuesSettings(4, 10, 32, 1e-4, 1.0, "sgd", 0.02, False)
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def run(grader, batches, count=6):
    adapter = gues.make(black_box.unadapted(grader), SETTINGS)
    state, results = adapter.init(jax.random.key(0)), []
    for step, images in enumerate(batches):
        valid = np.arange(len(images)) < count
        state, result = adapter.step(state, images, valid, jax.random.key(step))
        results.append(result)
    return state, results


def test_the_grader_is_only_called_and_its_answers_teach_nothing(eyes):
    shown = []

    def opaque(images, valid):
        shown.append(np.asarray(images))  # This would fail on a traced or differentiated value.
        return "anything"

    first, results = run(opaque, eyes[:3])
    second, _ = run(lambda images, valid: np.full((6, 5), np.nan), eyes[:3])
    jax.tree.map(np.testing.assert_array_equal, first, second)
    assert [result.probabilities for result in results] == ["anything"] * 3
    for seen, images, result in zip(shown, eyes[:3], results, strict=True):
        assert seen.dtype == np.uint8
        np.testing.assert_allclose(seen, 0.8 * images + 0.2 * 255 * result.overlays, atol=0.501)


def test_padding_changes_nothing(eyes):
    _, padded = run(lambda *_: None, eyes[:3], 4)
    _, exact = run(lambda *_: None, eyes[:3, :4], 4)
    for one, other in zip(padded, exact, strict=True):
        np.testing.assert_allclose(one.overlays[:4], other.overlays, atol=1e-4)
        np.testing.assert_allclose(*map(jax.tree.leaves, (one.scalars, other.scalars)), 1e-4)


def test_the_control_is_the_blend_with_a_half(eyes):
    adapter = blend.make(black_box.unadapted(lambda images, valid: images))
    _, result = adapter.step({}, eyes[0], np.ones(6, bool), None)
    expected = 255 * (MEAN + STD * (0.8 * (eyes[0] / 255 - MEAN) / STD + 0.1))
    np.testing.assert_allclose(result.probabilities, expected, atol=0.501)


def copy_to_torch(params, generator):
    import torch

    def put(module, name, arrange=None):
        own = {key: np.array(value) for key, value in params[name].items()}
        module.weight.data = torch.tensor(arrange(own["kernel"]) if arrange else own["scale"])
        module.bias.data = torch.tensor(own["bias"])

    for i in range(4):
        put(generator.encoder[3 * i], f"down{i}", lambda x: x.transpose(3, 2, 0, 1))
        put(generator.encoder[3 * i + 1], f"down{i}_bn")
    for i, name in enumerate(["up0", "up1", "up2", "output"]):
        put(generator.decoder[3 * i + 1], name, lambda x: x.transpose(2, 3, 0, 1))
        if name != "output":
            put(generator.decoder[3 * i + 2], f"{name}_bn")

    def channels_first(x, side):
        return np.moveaxis(x.reshape(side, side, 32, -1), 2, 0).reshape(x.shape)

    for name in "mean", "log_variance":
        put(getattr(generator, name), name, lambda x: channels_first(x, 2).T)
    put(generator.expand, "expand", lambda x: channels_first(x.T, 4))
    generator.expand.bias.data = torch.tensor(channels_first(np.array(params["expand"]["bias"]), 4))


@pytest.mark.torch
def test_three_steps_match_pytorch(eyes):
    import torch

    from benchmarks import torch_gues

    state, generator = gues.start(SETTINGS, jax.random.key(0)), torch_gues.Generator(4, 32)
    copy_to_torch(state["params"], generator)
    optimizer = torch.optim.SGD(generator.parameters(), 0.02, 0.9)
    for step, images in enumerate(eyes[:3]):
        key = jax.random.key(step)
        noise = np.array([jax.random.normal(jax.random.fold_in(key, i), (10,)) for i in range(6)])
        state, overlays, scalars = gues.learn(SETTINGS, state, images, np.ones(6, bool), key)
        given = torch.tensor(images).permute(0, 3, 1, 2) / 255
        error, kl, adapted = torch_gues.step(generator, optimizer, given, torch.tensor(noise))
        np.testing.assert_allclose([scalars["reconstruction"], scalars["kl"]], [error, kl], 1e-3)
        ours = 0.8 * images / 255 + 0.2 * overlays
        np.testing.assert_allclose(ours, adapted.permute(0, 2, 3, 1), atol=1e-4)
