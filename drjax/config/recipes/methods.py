"""The options of the built-in grading methods.

Each method's config spells its options out, as a user's must. A test holds them to these defaults.
"""

from drjax.config import checks
from drjax.config.keys import Key

_TRIPLET = {
    "alignment_weight": Key(10.0, "Of the triplet loss", checks.NOT_NEGATIVE),
    "margin": Key(0.1, "By which negatives must be further than positives"),
    "num_neighbors": Key(5, "Positives and negatives mined per anchor", checks.at_least(1)),
}
_FISHR = {
    "penalty_weight": Key(1000.0, "Of the mismatch of the variances", checks.NOT_NEGATIVE),
    "decay": Key(0.95, "Of their moving average", checks.SHARE_UNDER_1),
}
OPTIONS = {
    "dgadr": _TRIPLET,
    "dct": _TRIPLET,
    "fishr": _FISHR,
    "drgen": _FISHR,
    "gdrnet": {
        "contrastive_weight": Key(0.25, "Of NT-Xent between the two views", checks.NOT_NEGATIVE),
        "balance_power": Key(0.5, "Of the inverse frequencies of domain and grade", checks.SHARE),
        "temperature": Key(0.1, "Of NT-Xent", checks.POSITIVE),
        "single_source_temperature": Key(0.01, "The same, with one source", checks.POSITIVE),
    },
    "mixup": {"alpha": Key(1.0, "Of the Beta distribution", checks.POSITIVE)},
    "sd": {"penalty_weight": Key(1e-4, "Of the mean squared logit", checks.NOT_NEGATIVE)},
    "selfreg": {
        "logit_weight": Key(1.0, "Of the distance between logits", checks.NOT_NEGATIVE),
        "feature_weight": Key(0.3, "Of the distance between features", checks.NOT_NEGATIVE),
    },
    "vae_dg": {
        "reconstruction_weight": Key(
            1 / 50_000, "Of the summed squared error", checks.NOT_NEGATIVE
        ),
        "kl_weight": Key(1.0, "Of the latents' KL divergence", checks.NOT_NEGATIVE),
    },
}
