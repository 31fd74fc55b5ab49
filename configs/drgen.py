"""DRGen, which is Fishr with SWAD, a baseline of the DG-ADR paper's table 1.

python -m drjax.main --config=configs/drgen.py --config.data.root=DATA --config.data.target=idrid

Presets: `:cpu` and `:paper`. Definition: docs/methods.md. Scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    config = drjax.config.defaults(preset)
    config.method.update(name="drgen", penalty_weight=1000.0, decay=0.95)
    config.optimizer.restart_step = 1500
    config.train.selection = "swad"
    if preset == "cpu":  # The published weight underfits in so short a run.
        config.method.penalty_weight = 10.0
    return config
