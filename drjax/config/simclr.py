"""The settings of SimCLR pretraining."""

from drjax.config import grade, recipe

_NETWORK = "backbone", "image_size", "depth", "frozen_stages", "precision"
_DATA = "root", "target", "sources", "keep_published_overlap"
_SHARED = "seed", *(f"data.{x}" for x in _DATA), *(f"network.{x}" for x in _NETWORK)
_DEFAULTS = {
    "unlabelled": "",
    "method": {"temperature": 0.07, "projection_size": 128},
    "augment": {
        "min_area": 0.08,
        "horizontal_flip": True,
        "vertical_flip": False,
        "jitter": 0.8,
        "hue": 0.2,
        "jitter_probability": 0.8,
        "greyscale": 0.2,
        "blur": 1.0,
    },
    "optimizer": {
        "name": "adam",
        "learning_rate": 3e-4,
        "weight_decay": 1e-4,
        "momentum": 0.9,
        "schedule": "cosine",
        "warmup_fraction": 0.0,
        "hold_fraction": 0.05,
    },
    "train": {
        "batch_size": 128,
        "num_epochs": 200,
        "num_steps": 0,
        "log_every_steps": 50,
        "checkpoint_every_steps": 1000,
    },
}
_SHORT_RUN = {
    "train.batch_size": 32,
    "train.num_steps": 200,
    "train.log_every_steps": 10,
    "train.checkpoint_every_steps": 50,
}

RECIPE = recipe.Recipe(
    defaults=recipe.pick(grade.RECIPE.defaults, *_SHARED) | recipe.flatten(_DEFAULTS),
    presets={
        "paper": recipe.pick(grade.RECIPE.presets["paper"], *_SHARED),
        "cpu": recipe.pick(grade.RECIPE.presets["cpu"], *_SHARED) | _SHORT_RUN,
    },
    demo={
        **recipe.pick(grade.RECIPE.demo, *_SHARED),
        **_SHORT_RUN,
        # A small random network needs gentler views to learn anything in so few steps.
        "augment.min_area": 0.5,
        "augment.jitter": 0.4,
        "method.temperature": 0.2,
        "optimizer.learning_rate": 3e-3,
        "train.num_steps": 120,
    },
)
