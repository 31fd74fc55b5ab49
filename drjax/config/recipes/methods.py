"""The options of the built-in grading methods.

Each method's config spells its options out, as a user's must. A test holds them to these defaults.
"""

from drjax.config import keys
from drjax.config.keys import Key

_TRIPLET = {
    "alignment_weight": Key(10.0, "Multiplies the triplet loss", keys.NOT_NEGATIVE),
    "margin": Key(0.1, "By which negatives must be further than positives"),
    "num_neighbors": Key(5, "Positives and negatives mined per anchor", keys.at_least(1)),
}
_FISHR = {
    "penalty_weight": Key(1000.0, "Multiplies the mismatch of the variances", keys.NOT_NEGATIVE),
    "decay": Key(0.95, "The decay of their moving average", keys.SHARE_UNDER_1),
}
OPTIONS = {
    "dgadr": _TRIPLET,
    "dct": _TRIPLET,
    "distill": {
        "teacher": Key(
            "",
            "Models, between commas, whose mean the student learns. By default it is the built-in "
            "grader, and the demo trains its own",
        ),
        "code": Key("", "Your files that a teacher's network needs, between commas"),
        "weight": Key(0.8, "The teacher's share of the loss. The grades have the rest", keys.SHARE),
        "temperature": Key(2.0, "Softens both models' probabilities", keys.POSITIVE),
    },
    "fishr": _FISHR,
    "drgen": _FISHR,
    "gdrnet": {
        "contrastive_weight": Key(0.25, "Multiplies the two views' NT-Xent", keys.NOT_NEGATIVE),
        "balance_power": Key(0.5, "The inverse frequencies' exponent", keys.SHARE),
        "temperature": Key(0.1, "NT-Xent's temperature", keys.POSITIVE),
        "single_source_temperature": Key(0.01, "The same, with one source", keys.POSITIVE),
    },
    "mixup": {"alpha": Key(1.0, "The Beta distribution's parameter", keys.POSITIVE)},
    "sd": {"penalty_weight": Key(1e-4, "Multiplies the mean squared logit", keys.NOT_NEGATIVE)},
    "selfreg": {
        "logit_weight": Key(1.0, "Multiplies the distance between logits", keys.NOT_NEGATIVE),
        "feature_weight": Key(0.3, "Multiplies the distance between features", keys.NOT_NEGATIVE),
    },
    "vae_dg": {
        "reconstruction_weight": Key(
            1 / 50_000, "Multiplies the summed squared error", keys.NOT_NEGATIVE
        ),
        "kl_weight": Key(1.0, "Multiplies the latents' KL divergence", keys.NOT_NEGATIVE),
    },
}
