"""The values that each setting may take. Names are checked where they are looked up."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from drjax import errors

# A rule holds for its keys in any group, so `train.batch_size` covers `simclr.train.batch_size`.
_RULES: list[tuple[str, Callable[[Any], bool], str]] = [
    ("seed data.split_seed", lambda x: 0 <= x < 2**31 - 1, "0 to 2147483646"),
    (
        "train.num_steps loss.focal_gamma weight_decay prior_weight guidance kl_weight "
        "optimizer.restart_step alignment_weight penalty_weight logit_weight feature_weight "
        "contrastive_weight method.reconstruction_weight network.depth",
        lambda x: x >= 0,
        "0 or more",
    ),
    (
        "num_epochs validate_every_epochs log_every_steps checkpoint_every_steps learning_rate "
        "focal_weight temperature projection_size photographs_per_grade num_class_images "
        "accumulation_steps dreambooth.batch_size inversion.batch_size generate.batch_size "
        "dreambooth.num_steps inversion.num_steps generate.num_steps "
        "stream.batch_size pixel_range gues.reconstruction_weight prior_count prevalence.memory "
        "method.alpha single_source_temperature num_shards",
        lambda x: x > 0,
        "more than 0",
    ),
    (
        "data.validation_fraction momentum warmup_fraction hold_fraction ema_decay method.decay "
        "loss.smoothing",
        lambda x: 0 <= x < 1,
        "at least 0 and under 1",
    ),
    (
        "augment.jitter jitter_probability greyscale erase blur generate.strength balance_power",
        lambda x: 0 <= x <= 1,
        "0 to 1",
    ),
    ("lora_rank", lambda x: 0 <= x <= 256, "0 to 256"),
    (
        "images_per_domain",
        lambda x: 0 < x <= 100_000 and x % 5 == 0,
        "a multiple of 5 up to 100000",
    ),
    ("diffusion.resolution", lambda x: 32 <= x <= 1024, "32 to 1024"),
    ("generate.scheduler", lambda x: x in ("pndm", "ddim"), "pndm or ddim"),
    ("stream.order", lambda x: x in ("shuffled", "name"), "shuffled or name"),
    ("grader.layout", lambda x: x.upper() in ("NCHW", "NHWC"), "NCHW or NHWC"),
    ("grader.image_size", lambda x: 32 <= x <= 2048, "32 to 2048"),
    ("gues.image_size", lambda x: 32 <= x <= 1024 and x % 16 == 0, "a multiple of 16, 32 to 1024"),
    ("gues.width gues.num_latents", lambda x: 1 <= x <= 256, "1 to 256"),
    ("gues.optimizer", lambda x: x in ("rmsprop", "sgd"), "rmsprop or sgd"),
    ("augment.hue", lambda x: 0 <= x <= 0.5, "0 to 0.5"),
    (
        "augment.min_area layer_decay screening.sensitivity",
        lambda x: 0 < x <= 1,
        "more than 0 and at most 1",
    ),
    ("train.batch_size", lambda x: x >= 2, "2 or more"),
    ("method.num_neighbors", lambda x: x >= 1, "1 or more"),
    ("train.selection", lambda x: x in ("best", "last", "ema", "swad"), "best, last, ema or swad"),
    ("report.photographs_per_domain", lambda x: x == 0 or 20 <= x <= 2000, "0, or 20 to 2000"),
    ("network.image_size", lambda x: 32 <= x <= 2048, "32 to 2048"),
    ("network.pooling", lambda x: x in ("mean", "attention", "token"), "mean, attention or token"),
    ("screening.flips", lambda x: x in ("none", "horizontal", "both"), "none, horizontal or both"),
    ("screening.rule", lambda x: x in ("likeliest", "median"), "likeliest or median"),
    ("screening.fundus_margin", lambda x: x == 0 or x >= 1, "0 for no check, or else 1 or more"),
    ("network.frozen_stages", lambda x: 0 <= x <= 5, "0 to 5"),
    (
        "precision",
        lambda x: x in ("auto", "float32", "bfloat16", "float16"),
        "auto, float32, bfloat16 or float16",
    ),
]


def check(values: Mapping[str, Any]) -> None:
    """Refuses the first value, by dotted key, that is out of its range."""
    is_users = ":" in values.get("method.name", "")  # Its options may mean something else.
    for key, value in values.items():
        if is_users and key.startswith("method."):
            continue
        is_finite = not isinstance(value, float) or math.isfinite(value)
        errors.require(is_finite, f"{key} is {value}; use a finite number")
        check_one(key, value, key)


def check_one(key: str, value: Any, label: str) -> None:
    """`label` is the name by which the user gave the value."""
    for keys, holds, allowed in _RULES:
        applies = any(f".{key}".endswith(f".{name}") for name in keys.split())
        errors.require(not applies or holds(value), f"{label} is {value!r}; use {allowed}")
