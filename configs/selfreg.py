"""SelfReg, a baseline of the DG-ADR paper's table 1.

python -m drjax.main --config=configs/selfreg.py --config.data.root=DATA --config.data.target=idrid

Presets: `:cpu` and `:paper`. Definition: docs/methods.md. Scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    config = drjax.config.defaults(preset)
    config.method.update(name="selfreg", logit_weight=1.0, feature_weight=0.3)
    if preset == "cpu":  # The published weight underfits in so short a run.
        config.method.logit_weight = 0.01
    return config
