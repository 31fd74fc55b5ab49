"""The settings of a grading run."""

from ml_collections import ConfigDict

from drjax import records
from drjax.config import keys
from drjax.config.keys import Key, Overlay

SOURCES, TARGET = "sources", "target"  # What `data.unlabelled` may list beside folders

# The defaults are the DG-ADR paper's ERM baseline.
_DATA = {
    "root": Key(
        "",
        "The folder of domains, or a `gs://` path of TFDS data sets. Empty for the demo",
    ),
    "target": Key("", "Domains to hold out and score, between commas"),
    "sources": Key("", "Domains to train on, between commas. By default, all but the targets"),
    "columns": Key("", "Unusual headings or scales of the labels, as in `grade=Stufe,scale=1-5`"),
    "validation_fraction": Key(
        0.2,
        "The share of patients kept for validation, in each source that came without such a part",
        keys.SHARE_UNDER_1,
    ),
    "split_seed": Key(0, "Seeds that split, so that all training seeds share it", keys.SEED),
    "keep_published_splits": Key(False, "Leaves published splits untouched by the audit"),
    "keep_published_overlap": Key(
        False, "Keeps the photographs that RLDR and EyePACS share in both, and states that"
    ),
    "synthetic": Key("", "A finished DR-Aug run, whose images join the training split"),
    "unlabelled": Key(
        SOURCES,
        "Where a method's unlabelled photographs come from: `sources`, folders or `target`, "
        "between commas. With `target`, the result is adaptation",
    ),
}
_NETWORK = {
    "backbone": Key(
        "timm/resnet50.a1_in1k",
        "A name on the hub, a file of weights, or your own `file.py:function`",
    ),
    "head": Key("", "Your own head, as `file.py:function`. By default it is linear"),
    "start": Key("", "A drjax model, or `builtin`, to fine-tune in place of the backbone"),
    "seen": Key("", "Domains that others' weights have seen, between commas. Reports name them"),
    "image_size": Key(224, "The input's side; for a ResNet, a multiple of 4", keys.IMAGE_SIZE),
    "depth": Key(0, "If not 0, the blocks that a transformer keeps", keys.NOT_NEGATIVE),
    "corners": Key(
        True, "If false, a transformer skips the patches beyond the round field, a fifth of all"
    ),
    "two_depths": Key(
        False, "Whether the heads also read a transformer's tokens from before its last stage"
    ),
    "frozen_stages": Key(
        0,
        "1 freezes the stem, 2 also the first stage, and 5 the whole backbone",
        keys.between(0, 5),
    ),
    "low_rank": Key(
        0,
        "If not 0, a transformer's unfrozen blocks are tuned through factors of this rank",
        keys.NOT_NEGATIVE,
    ),
    "precompute": Key(True, "Whether frozen stages run only once, where nothing is augmented"),
    "stored_views": Key(
        0,
        "If not 0, they do with augmentation too: training shows a photograph as it is, or in one "
        "of so many views that are drawn once",
        keys.between(0, 20),
    ),
    "pooling": Key("mean", "What the head reads", keys.one_of("mean", "attention", "token")),
    "store_backbone": Key(
        True, "Whether `model/` holds the weights of a frozen or low-rank transformer"
    ),
    "remat": Key(
        False, "Computes each block again in the backward pass, to save memory", may_change=True
    ),
    "drop_path": Key(
        0.0,
        "Stochastic depth: the probability that an image skips the last block. Earlier blocks are "
        "skipped less often",
        keys.SHARE_UNDER_1,
    ),
    "precision": Key(
        "auto",
        "The activations' type in training; `auto` is the fastest",
        keys.PRECISION,
    ),
}
_AUGMENT = {
    "min_area": Key(0.7, "The smallest resized crop, as a share of the image", keys.SHARE_ABOVE_0),
    "horizontal_flip": Key(True, "Mirrors half of the views"),
    "vertical_flip": Key(False, "Turns half of the views upside down"),
    "trivial": Key(False, "TrivialAugment, in its wide form"),
    "jitter": Key(
        0.3, "The largest relative change of brightness, contrast and saturation", keys.SHARE
    ),
    "hue": Key(0.3, "The largest shift of hue, as a share of the circle", keys.between(0, 0.5)),
    "greyscale": Key(0.1, "The probability of a grey view", keys.SHARE),
    "erase": Key(0.0, "The probability of random erasing", keys.SHARE),
    "camera": Key(False, "Imitates other cameras' framing, light, optics and compression"),
}
_FINDINGS = {
    "oedema": Key("", "Tables that label the sources' macular oedema, between commas"),
    "oedema_weight": Key(1.0, "Multiplies the oedema output's loss", keys.POSITIVE),
    "lesions": Key("", "A folder of photographs with masks of their lesions"),
    "lesion_weight": Key(1.0, "Multiplies the lesion output's loss", keys.POSITIVE),
}
_LOSS = {
    "name": Key("cross_entropy", "Or `weighted_cross_entropy`, `focal` or `ordinal`"),
    "focal_gamma": Key(2.0, "The focal loss's exponent", keys.NOT_NEGATIVE),
    # The published rate was tuned on 0.25 / 5 times the sum over 128 images: 6.4 times the mean.
    "focal_weight": Key(6.4, "Multiplies the mean focal loss, and no other", keys.POSITIVE),
    "smoothing": Key(0.0, "Label smoothing, for the cross-entropies", keys.SHARE_UNDER_1),
}
_OPTIMIZER = {
    "name": Key("sgd", "Nesterov `sgd` or `adam`, with decay added to the gradient, or `adamw`"),
    "learning_rate": Key(1e-3, "The highest rate", keys.POSITIVE),
    "weight_decay": Key(5e-4, "Applies to all trained weights", keys.NOT_NEGATIVE),
    "momentum": Key(0.9, "SGD's momentum, or Adam's beta 1", keys.SHARE_UNDER_1),
    "schedule": Key(
        "constant", "`constant`; `cosine`, down to zero; or `halfway`, a tenth from the middle on"
    ),
    "warmup_fraction": Key(0.0, "The share of steps with a rising rate", keys.SHARE_UNDER_1),
    "restart_step": Key(
        0,
        "If not 0, the momentum is forgotten at this step, or at 30% of a shorter run",
        keys.NOT_NEGATIVE,
    ),
    "layer_decay": Key(1.0, "Each block's rate, as a share of that above it", keys.SHARE_ABOVE_0),
}
_TRAIN = {
    "batch_size": Key(128, "Over all devices, whose number must divide it", keys.at_least(2)),
    "micro_batch_size": Key(
        0,
        "If not 0, the backbone takes so many images at a time, over all devices, to save memory. "
        "The loss still sees the whole batch",
        keys.NOT_NEGATIVE,
    ),
    "unlabelled_batch_size": Key(
        0,
        "The unlabelled photographs that `distill` or a method of your own gets in each step",
        keys.NOT_NEGATIVE,
    ),
    "sampler": Key(
        "pooled",
        "All photographs equally often, or an equal share of a batch for each domain or grade",
        keys.one_of("pooled", "domain", "grade"),
    ),
    "num_epochs": Key(
        200, "On the command line, it also clears a preset's `num_steps`", keys.POSITIVE
    ),
    "num_steps": Key(0, "If not 0, it replaces the epochs", keys.NOT_NEGATIVE),
    "selection": Key("best", "Which weights are kept", keys.one_of("best", "last", "ema", "swad")),
    "ema_decay": Key(0.999, "The decay of the selection `ema`", keys.SHARE_UNDER_1),
    "validate_every_epochs": Key(5, "The final step is always validated", keys.POSITIVE),
    "log_every_steps": Key(
        50, "Steps between points of the curves", keys.POSITIVE, may_change=True
    ),
    "checkpoint_every_steps": Key(
        1000, "Steps between checkpoints", keys.POSITIVE, may_change=True
    ),
}
_SCREENING = {
    "flips": Key(
        "none",
        "Averages the logits over two or four mirror images, at as many times the cost",
        keys.one_of("none", "horizontal", "both"),
    ),
    "calibrate": Key(
        False, "Divides the logits by the temperature, 0.25 to 8, that fits source validation best"
    ),
    "grade_offsets": Key(
        "0,0,0,0,0",
        "Added to the five logits after the temperature, to move the grade thresholds",
        keys.numbers(records.NUM_GRADES),
    ),
    "rule": Key(
        "likeliest",
        "The grade to give; the median is where the probabilities add up to a half",
        keys.one_of("likeliest", "median"),
    ),
    "sensitivity": Key(
        0.9,
        "The referral threshold is set on source validation, so that new photographs reach this "
        "on average",
        keys.SHARE_ABOVE_0,
    ),
    "fundus_check": Key(True, "Whether a picture that is no fundus photograph is refused a grade"),
    "fundus_margin": Key(
        0.0,
        "A picture gets no grade if its features lie this many times as far from the training "
        "photographs' main directions as 99% of theirs do. With 0 it is 1.3",
        keys.Check(
            lambda margin: margin == 0 or margin >= 1, "0 for the usual check, or else 1 or more"
        ),
    ),
    "fundus_directions": Key(
        0,
        "The fundus check measures from the span of so many main directions of the features, and "
        "of at most half of them. With 0 it takes 4",
        keys.between(0, 64),
    ),
    "unusual_share": Key(
        0.0,
        "If not 0, a retina that is unlike the sources' healthy ones is referred. So is about this "
        "share of a new camera's healthy eyes. With 0, a fine-tuned model has its first model's",
        keys.between(0, 0.2),
    ),
    "quality_labels": Key(
        "", "Tables that rate the sources' quality, between commas, to learn the flag from"
    ),
    "precision": Key(
        "float32",
        "The activations' type in validation and on the targets",
        keys.PRECISION,
    ),
    "eight_bits": Key(
        False,
        "For a transformer: fits the threshold and the checks, and scores the targets, with int8 "
        "quantization on the CPU. The model then grades so on any CPU, about 1.6 times as fast",
    ),
    "openvino": Key(
        False,
        "Whether a CPU grades the saved model with OpenVINO, which uses bfloat16 where the "
        "processor has it. That is as fast as `eight_bits`, and changes far fewer grades",
    ),
}
_KEYS = {
    "seed": Key(0, "Seeds the new weights, the order of photographs and all noise", keys.SEED),
    "data": _DATA,
    "network": _NETWORK,
    "augment": _AUGMENT,
    "method": {"name": Key("erm", "A built-in method, or your own as `file.py:function`")},
    "loss": _LOSS,
    "findings": _FINDINGS,
    "optimizer": _OPTIMIZER,
    "train": _TRAIN,
    "screening": _SCREENING,
    "report": {
        "photographs_per_domain": Key(
            200,
            "The sample behind the report's figures; 0 for none",
            keys.Check(lambda count: count == 0 or 20 <= count <= 2000, "0, or 20 to 2000"),
            may_change=True,
        )
    },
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
    "network.start": "",
    "network.depth": 0,
    "network.corners": True,
    "network.two_depths": False,
    "network.frozen_stages": 0,
    "network.low_rank": 0,
    "network.store_backbone": True,
    "optimizer.learning_rate": 3e-3,
    "train.num_steps": 400,
    "train.validate_every_epochs": 5,
    "screening.eight_bits": False,
    "report.photographs_per_domain": 60,
}

RECIPE = keys.Recipe(keys.flatten(_KEYS), _PRESETS, _DEMO)


def adapts(config: ConfigDict) -> bool:
    """Returns whether the run trains on its target's photographs, which are then not unseen."""
    listed = keys.between_commas(config.data.unlabelled)
    return TARGET in listed and config.train.unlabelled_batch_size > 0
