"""The settings of DR-Aug: DreamBooth, textual inversion and image-to-image generation."""

from drjax.config import grade, recipe

_ADAMW = {
    "name": "adamw",
    "weight_decay": 0.01,
    "momentum": 0.9,
    "schedule": "constant",
    "warmup_fraction": 0.0,
}
_DEFAULTS = {
    "diffusion": {
        "model": "CompVis/stable-diffusion-v1-4",
        "domains": "",
        "reuse": "",
        "per_grade": True,
        "resolution": 512,
        "precision": "auto",
        "shard": True,
        "rematerialize": False,
        "log_every_steps": 50,
        "checkpoint_every_steps": 1000,
    },
    "dreambooth": {
        "enabled": True,
        "photographs_per_grade": 200,
        "num_class_images": 500,
        "generate_class_images": False,
        "prior_weight": 1.0,
        "lora_rank": 0,
        "batch_size": 2,
        "accumulation_steps": 1,
        "num_steps": 30000,
        "optimizer": {**_ADAMW, "learning_rate": 5e-6},
    },
    "inversion": {
        "enabled": True,
        "photographs_per_grade": 16,
        "initial_word": "the",
        "batch_size": 1,
        "accumulation_steps": 1,
        "num_steps": 1000,
        "optimizer": {**_ADAMW, "learning_rate": 5e-4},
    },
    "generate": {
        "domains": "",
        "images_per_domain": 250,
        "strength": 0.5,
        "guidance": 7.5,
        "negative_prompt": "",
        "scheduler": "pndm",
        "num_steps": 200,
        "batch_size": 4,
    },
}
_SHARED = recipe.pick(grade.RECIPE.defaults, "seed", "data")
del _SHARED["data.synthetic"]

RECIPE = recipe.Recipe(
    defaults=_SHARED | recipe.flatten(_DEFAULTS),
    presets={
        "paper": {
            "diffusion.precision": "float32",
            "generate.images_per_domain": 1000,
            "data.keep_published_overlap": True,
        },
        "lora": {
            "diffusion.per_grade": False,
            "diffusion.rematerialize": True,
            "diffusion.checkpoint_every_steps": 200,
            "dreambooth.lora_rank": 8,
            "dreambooth.batch_size": 1,
            "dreambooth.accumulation_steps": 2,
            "dreambooth.num_steps": 3000,
            "dreambooth.optimizer.learning_rate": 1e-4,
            "generate.num_steps": 50,
            "generate.batch_size": 2,
        },
    },
    demo={
        "data.target": grade.RECIPE.demo["data.target"],
        "diffusion.model": "random:tiny",
        "diffusion.per_grade": False,
        "diffusion.resolution": 64,
        "diffusion.rematerialize": False,
        "diffusion.log_every_steps": 20,
        "diffusion.checkpoint_every_steps": 200,
        "dreambooth.photographs_per_grade": 80,
        "dreambooth.prior_weight": 0.3,
        "dreambooth.lora_rank": 0,
        "dreambooth.batch_size": 4,
        "dreambooth.accumulation_steps": 1,
        "dreambooth.num_steps": 800,
        "dreambooth.optimizer.learning_rate": 5e-3,
        "dreambooth.optimizer.schedule": "cosine",
        "dreambooth.optimizer.warmup_fraction": 0.05,
        "inversion.batch_size": 8,
        "inversion.num_steps": 150,
        "inversion.optimizer.learning_rate": 0.2,
        "inversion.optimizer.schedule": "cosine",
        "generate.images_per_domain": 20,
        "generate.strength": 0.3,
        # The tiny model has never been taught the empty prompt.
        "generate.negative_prompt": "a photo of fundus",
        "generate.num_steps": 40,
        "generate.batch_size": 20,
    },
)
