import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

from drjax.config import loading
from drjax.methods import denoising
from drjax.tasks.draug import finetune

POOL = pd.DataFrame(
    {"domain": "a", "image": range(60), "sha256": range(60), "grade": np.arange(60) % 5}
)


def config(**values):
    changes = {key.replace("__", "."): value for key, value in values.items()}
    return loading.load("draug", {"data.root": "somewhere", **changes}).config


def test_class_photographs_are_never_a_models_own():
    counts = config(
        dreambooth__photographs_per_grade=8,
        dreambooth__num_class_images=30,
        inversion__photographs_per_grade=3,
    )
    sets = finetune.tuning_sets(counts, POOL)
    assert list(sets) == [f"grade-{grade}" for grade in range(5)]
    for grade, (*_, own, classes, few) in enumerate(sets.values()):
        assert (list(own["grade"]), list(few["grade"])) == ([grade] * 8, [grade] * 3)
        assert len(classes) == 30 and not set(classes.index) & set(own.index)
    assert finetune.tuning_sets(counts, POOL[::-1])["grade-2"].classes.equals(
        sets["grade-2"].classes
    )


def test_none_are_left_when_one_model_takes_every_photograph():
    (tuning_set,) = finetune.tuning_sets(config(diffusion__per_grade=False), POOL).values()
    assert (len(tuning_set.dreambooth), len(tuning_set.classes)) == (60, 0)


def test_accumulation_updates_with_the_mean_gradient():
    def final(steps, gradients):
        settings = config(
            dreambooth__accumulation_steps=steps,
            dreambooth__num_steps=3,
            dreambooth__optimizer__learning_rate=0.1,
            dreambooth__optimizer__schedule="cosine",
        )
        optimizer, params = finetune.optimizer(settings.dreambooth, "dreambooth"), jnp.ones(4)
        state = optimizer.init(params)
        for gradient in jnp.asarray(gradients):
            update, state = optimizer.update(gradient, state, params)
            params = optax.apply_updates(params, update)
        return params

    gradients = np.random.default_rng(0).normal(size=(3, 2, 4))
    np.testing.assert_allclose(final(2, gradients.reshape(6, 4)), final(1, gradients.mean(1)), 1e-5)


def test_dreambooth_clips_its_gradients_and_inversion_does_not():
    settings = config(
        dreambooth__optimizer__name="sgd",
        dreambooth__optimizer__momentum=0,
        dreambooth__optimizer__learning_rate=1,
    ).dreambooth
    for stage, expected in ("dreambooth", [0.6, 0.8]), ("inversion", [3, 4]):
        optimizer, params = finetune.optimizer(settings, stage), jnp.zeros(2)
        update, _ = optimizer.update(jnp.array([3.0, 4.0]), optimizer.init(params), params)
        np.testing.assert_allclose(-update, expected, rtol=1e-6)


def test_inversion_mirrors_half_of_its_photographs():
    images = np.tile(np.uint8([0, 1])[:, None], (400, 2, 1, 3))
    seen = np.asarray(denoising.flip_half(jax.random.key(0), images))
    is_flipped = (seen == images[:, :, ::-1]).all((1, 2, 3))
    assert (seen[~is_flipped] == images[0]).all() and 0.42 < is_flipped.mean() < 0.58
