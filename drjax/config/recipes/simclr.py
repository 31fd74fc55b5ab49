"""The settings of SimCLR pretraining."""

from drjax.config import keys
from drjax.config.keys import Key
from drjax.config.recipes import grade

_DATA = ["data.root", "data.target", "data.sources", "data.keep_published_overlap"]
_NETWORK = ["backbone", "image_size", "depth", "frozen_stages", "remat", "drop_path", "precision"]
_SHARED = ["seed", *_DATA] + [f"network.{name}" for name in _NETWORK]
_AS_IN_GRADING = {
    "augment": {
        "min_area": 0.08,
        "horizontal_flip": True,
        "vertical_flip": False,
        "jitter": 0.8,
        "hue": 0.2,
        "greyscale": 0.2,
    },
    "optimizer": {
        "name": "adam",
        "learning_rate": 3e-4,
        "weight_decay": 1e-4,
        "momentum": 0.9,
        "schedule": "cosine",
        "warmup_fraction": 0.0,
    },
    "train": {
        "batch_size": 128,
        "micro_batch_size": 0,
        "num_epochs": 200,
        "num_steps": 0,
        "log_every_steps": 50,
        "checkpoint_every_steps": 1000,
    },
}
_KEYS = {
    **keys.pick(grade.RECIPE.keys, *_SHARED),
    "unlabelled": Key("", "Folders to pretrain on, between commas, in place of the sources"),
    "method.temperature": Key(0.07, "NT-Xent's temperature", keys.POSITIVE),
    "method.projection_size": Key(128, "The output of the two-layer projection", keys.POSITIVE),
    "augment.jitter_probability": Key(0.8, "The probability of colour jitter", keys.SHARE),
    "augment.blur": Key(1.0, "The probability of a Gaussian blur, of sigma 0.1 to 2", keys.SHARE),
    "optimizer.hold_fraction": Key(
        0.05, "The share of steps before the schedule starts", keys.SHARE_UNDER_1
    ),
    **keys.with_defaults(grade.RECIPE.keys, keys.flatten(_AS_IN_GRADING)),
}
_SHORT_RUN = {
    "train.batch_size": 32,
    "train.num_steps": 200,
    "train.log_every_steps": 10,
    "train.checkpoint_every_steps": 50,
}

RECIPE = keys.Recipe(
    keys=_KEYS,
    presets={
        "paper": keys.pick(grade.RECIPE.presets["paper"], *_SHARED),
        "cpu": keys.pick(grade.RECIPE.presets["cpu"], *_SHARED) | _SHORT_RUN,
    },
    demo={
        **keys.pick(grade.RECIPE.demo, *_SHARED),
        **_SHORT_RUN,
        # A small random network needs gentler views to learn anything in so few steps.
        "augment.min_area": 0.5,
        "augment.jitter": 0.4,
        "method.temperature": 0.2,
        "optimizer.learning_rate": 3e-3,
        "train.num_steps": 120,
    },
)
