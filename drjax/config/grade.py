"""The settings of a grading run."""

from drjax.config import recipe
from drjax.config.recipe import Overlay

# The DG-ADR paper's ERM baseline.
_DEFAULTS = {
    "seed": 0,
    "data": {
        "root": "",
        "target": "",
        "sources": "",
        "columns": "",
        "validation_fraction": 0.2,
        "split_seed": 0,
        "keep_published_splits": False,
        "keep_published_overlap": False,
        "synthetic": "",
    },
    "network": {
        "backbone": "timm/resnet50.a1_in1k",
        "image_size": 224,
        "depth": 0,
        "frozen_stages": 0,
        "precompute": True,
        "pooling": "mean",
        "store_backbone": True,
        "precision": "auto",
    },
    "augment": {
        "min_area": 0.7,
        "horizontal_flip": True,
        "vertical_flip": False,
        "trivial": False,
        "jitter": 0.3,
        "hue": 0.3,
        "greyscale": 0.1,
        "erase": 0.0,
    },
    "method": {"name": "erm"},
    # The published rate was tuned on 0.25 / 5 times the sum over 128 images: 6.4 times the mean.
    "loss": {"name": "cross_entropy", "focal_gamma": 2.0, "focal_weight": 6.4, "smoothing": 0.0},
    "optimizer": {
        "name": "sgd",
        "learning_rate": 1e-3,
        "weight_decay": 5e-4,
        "momentum": 0.9,
        "schedule": "constant",
        "warmup_fraction": 0.0,
        "restart_step": 0,
        "layer_decay": 1.0,
    },
    "train": {
        "batch_size": 128,
        "num_epochs": 200,
        "num_steps": 0,
        "selection": "best",
        "ema_decay": 0.999,
        "validate_every_epochs": 5,
        "log_every_steps": 50,
        "checkpoint_every_steps": 1000,
    },
    "screening": {
        "flips": "none",
        "calibrate": False,
        "rule": "likeliest",
        "sensitivity": 0.9,
        "fundus_margin": 0.0,
        "quality_labels": "",
        "precision": "float32",
    },
    "report": {"photographs_per_domain": 200},
}

# A few epochs need an adaptive optimizer, and crops that keep the lesions in view.
_SHORT_RUN: Overlay = {
    "augment.min_area": 0.7,
    "optimizer.name": "adamw",
    "optimizer.weight_decay": 0.05,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_fraction": 0.1,
    "train.batch_size": 32,
    "train.log_every_steps": 10,
    "train.checkpoint_every_steps": 100,
}

_PRESETS: dict[str, Overlay] = {
    "paper": {
        "network.backbone": "timm/resnet50.tv_in1k",
        "network.precision": "float32",
        "data.keep_published_overlap": True,
    },
    "cpu": {
        **_SHORT_RUN,
        "network.backbone": "timm/resnet18.a1_in1k",
        "network.frozen_stages": 2,
        "augment.hue": 0.0,
        "data.validation_fraction": 0.1,
        "train.num_steps": 400,
        "train.validate_every_epochs": 2,
        # The rate ends at zero, and so small a validation set would choose mostly by chance.
        "train.selection": "last",
    },
}

_DEMO: Overlay = {
    **_SHORT_RUN,
    "data.target": "rose",
    "network.backbone": "random:tiny",
    "network.image_size": 64,
    "network.depth": 0,
    "network.frozen_stages": 0,
    "network.store_backbone": True,
    "optimizer.learning_rate": 3e-3,
    "train.num_steps": 400,
    "train.validate_every_epochs": 5,
    "report.photographs_per_domain": 60,
}

RECIPE = recipe.Recipe(recipe.flatten(_DEFAULTS), _PRESETS, _DEMO)
