"""The settings of DR-Aug: DreamBooth, textual inversion and image-to-image generation."""

from drjax.config import keys
from drjax.config.keys import Key
from drjax.config.recipes import grade


def _training(batch_size: int, num_steps: int, learning_rate: float) -> dict[str, Key]:
    """Returns the keys that every stage of training has."""
    optimizer = {
        "name": "adamw",
        "learning_rate": learning_rate,
        "weight_decay": 0.01,
        "momentum": 0.9,
        "schedule": "constant",
        "warmup_fraction": 0.0,
    }
    return {
        "enabled": Key(True, "Whether this stage runs"),
        "batch_size": Key(batch_size, "Photographs per step, at least", keys.POSITIVE),
        "accumulation_steps": Key(1, "Steps whose mean gradient makes an update", keys.POSITIVE),
        "num_steps": Key(num_steps, "Updates, for each model", keys.POSITIVE),
        **keys.with_defaults(grade.RECIPE.keys, keys.flatten(optimizer, "optimizer.")),
    }


_DIFFUSION = {
    "model": Key(
        "CompVis/stable-diffusion-v1-4",
        "A hub name, or a diffusers folder of safetensors, of Stable Diffusion 1.x; or the "
        "untrained `random:small`",
    ),
    "autoencoder": Key("", "A hub name or a folder of one that replaces the model's own"),
    "encode_once": Key(False, "Keeps each photograph's latents, and so never mirrors one"),
    "domains": Key("", "The domains to tune on. By default, the sources"),
    "reuse": Key("", "A finished DR-Aug run, whose models are used without training"),
    "per_grade": Key(True, "One model for each grade, or else one for all"),
    "resolution": Key(512, "The side of the images", keys.between(32, 1024)),
    "precision": grade.RECIPE.keys["network.precision"],
    "shard": Key(True, "Splits weights and optimizer state over the devices", may_change=True),
    "fill_devices": Key(
        True,
        "A tuning batch grows until the devices divide it, or else it is padded",
        may_change=True,
    ),
    "rematerialize": Key(False, "Recomputes activations to save memory", may_change=True),
    "log_every_steps": grade.RECIPE.keys["train.log_every_steps"],
    "checkpoint_every_steps": grade.RECIPE.keys["train.checkpoint_every_steps"],
}
_PRETRAINING = {
    **_training(batch_size=8, num_steps=1000, learning_rate=1e-3),
    "enabled": Key(False, "Whether the whole model first learns from photographs of every grade"),
    "photographs_per_grade": Key(60, "The most that are used of a grade", keys.POSITIVE),
}
_DREAMBOOTH = {
    **_training(batch_size=2, num_steps=30000, learning_rate=5e-6),
    "photographs_per_grade": Key(200, "The most that are used of a grade", keys.POSITIVE),
    "num_class_images": Key(500, "For prior preservation, which doubles a batch", keys.POSITIVE),
    "generate_class_images": Key(False, "Generates them even if the data has some"),
    "prior_weight": Key(1.0, "0 switches prior preservation off", keys.NOT_NEGATIVE),
    "lora_rank": Key(
        0, "If not 0, only low-rank factors of the attention layers train", keys.between(0, 256)
    ),
}
_INVERSION = {
    **_training(batch_size=1, num_steps=1000, learning_rate=5e-4),
    "photographs_per_grade": Key(16, "The most that are used of a grade", keys.POSITIVE),
    "initial_word": Key("the", "The new tokens start from this one"),
}
_GENERATE = {
    "domains": Key("", "The domains that get variants. By default, the sources"),
    "images_per_domain": Key(
        250,
        "In equal shares of the grades",
        keys.Check(
            lambda count: 0 < count <= 100_000 and count % 5 == 0, "a multiple of 5 up to 100000"
        ),
    ),
    "strength": Key(
        0.5,
        "The share of the steps that is run; 0 gives the autoencoder's reconstruction",
        keys.SHARE,
    ),
    "keep_spots": Key(True, "Puts the parent's smallest lesions back into each variant"),
    "guidance": Key(7.5, "The scale of classifier-free guidance", keys.NOT_NEGATIVE),
    "negative_prompt": Key("", "What guidance moves away from"),
    "scheduler": Key("pndm", "The sampler", keys.one_of("pndm", "ddim")),
    "num_steps": Key(200, "Steps in the whole schedule", keys.POSITIVE),
    "batch_size": Key(4, "Rounded up to the number of devices", keys.POSITIVE),
}
_CHECK = {
    "grader": Key(
        "",
        "A config, such as `best:cpu`, of a grader that is trained on the sources and then grades "
        "each variant",
    ),
    "drop": Key(True, "Drops a variant that it puts on the other side of the referral line"),
}
_SHARED = keys.pick(grade.RECIPE.keys, "seed", "data")
del _SHARED["data.unlabelled"]
del _SHARED["data.synthetic"]
_KEYS = {
    **_SHARED,
    "diffusion": _DIFFUSION,
    "pretraining": _PRETRAINING,
    "dreambooth": _DREAMBOOTH,
    "inversion": _INVERSION,
    "generate": _GENERATE,
    "check": _CHECK,
}

RECIPE = keys.Recipe(
    keys=keys.flatten(_KEYS),
    presets={
        "paper": {
            "diffusion.precision": "float32",
            "diffusion.fill_devices": False,
            "generate.images_per_domain": 1000,
            "generate.keep_spots": False,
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
        "scratch": {
            **keys.pick(grade.RECIPE.presets["cpu"], "data"),  # So that it makes the same split
            "diffusion.model": "random:small",
            "diffusion.autoencoder": "stabilityai/sd-vae-ft-mse",
            "diffusion.encode_once": True,
            "diffusion.per_grade": False,
            "diffusion.resolution": 256,
            "diffusion.log_every_steps": 10,
            "diffusion.checkpoint_every_steps": 200,
            "pretraining.enabled": True,
            "pretraining.optimizer.schedule": "cosine",
            "pretraining.optimizer.warmup_fraction": 0.05,
            "dreambooth.photographs_per_grade": 40,
            "dreambooth.num_class_images": 60,
            "dreambooth.batch_size": 4,
            "dreambooth.num_steps": 100,
            "dreambooth.optimizer.learning_rate": 1e-4,
            "inversion.batch_size": 4,
            "inversion.num_steps": 50,
            "inversion.optimizer.learning_rate": 0.1,
            "generate.images_per_domain": 100,
            "generate.strength": 0.03,  # So weak a model smears the vessels from about 0.05.
            "generate.guidance": 2.0,
            # The model has never been trained on the empty prompt.
            "generate.negative_prompt": "a photo of fundus",
            "generate.scheduler": "ddim",
            "generate.num_steps": 100,
            "generate.batch_size": 1,
            "check.grader": "best:cpu",
        },
    },
    demo={
        "data.target": grade.RECIPE.demo["data.target"],
        "diffusion.model": "random:tiny",
        "diffusion.autoencoder": "",
        "check.grader": "",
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
        # The tiny model has never been trained on the empty prompt.
        "generate.negative_prompt": "a photo of fundus",
        "generate.num_steps": 40,
        "generate.batch_size": 20,
    },
)
