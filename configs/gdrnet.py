"""GDRNet, a baseline of the DG-ADR paper's table 1.

python -m drjax.main --config=configs/gdrnet.py --config.data.root=DATA --config.data.target=idrid

Presets: `:cpu` and `:paper`. Definition: docs/methods.md. Scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    config = drjax.config.defaults(preset)
    config.method.update(name="gdrnet", contrastive_weight=0.25, balance_power=0.5)
    config.method.update(temperature=0.1, single_source_temperature=0.01)
    config.augment.update(min_area=1.0, vertical_flip=True, jitter=1.0, hue=0.05, greyscale=0.0)
    if preset == "cpu":  # The published weight underfits in so short a run.
        config.method.contrastive_weight = 0.025
    else:
        config.train.update(batch_size=16, num_epochs=100)
        config.optimizer.schedule = "halfway"
    return config
