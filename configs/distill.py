"""Distillation: any backbone learns from a drjax model, or from the mean of several.

python -m drjax.main --config=configs/distill.py --config.data.root=DATA --config.data.target=rahim

The teacher is the built-in grader, unless `--config.method.teacher=RUN,RUN` names others.
`--config.data.unlabelled=FOLDER` adds photographs without grades. Preset: `:cpu`, whose student is
a ResNet-18. Definition: docs/sharing.md. Scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    config = drjax.config.defaults(preset)
    config.method.update(name="distill", teacher="", code="", weight=0.8, temperature=2.0)
    config.train.unlabelled_batch_size = 32
    return config
