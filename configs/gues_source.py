"""The source model of the GUES paper, as its released code trains it. It needs an accelerator.

python -m drjax.main --config=configs/gues_source.py --config.data.root=DATA \\
  --config.data.sources=aptos

`configs/gues_source.py:cpu` is DeiT-Tiny on a short budget.
Give the run to configs/gues.py as `model`. Departures: docs/methods.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    config = drjax.config.defaults(preset)
    config.network.update(backbone="timm/deit_base_distilled_patch16_224.fb_in1k", pooling="token")
    config.augment.update(jitter=0.0, hue=0.0, greyscale=0.0)
    config.loss.smoothing = 0.1
    if preset == "cpu":
        config.network.backbone = "timm/deit_tiny_patch16_224.fb_in1k"
        config.optimizer.update(learning_rate=3e-4, layer_decay=0.75)
        return config
    config.optimizer.update(learning_rate=1e-5, weight_decay=1e-4, warmup_fraction=0.05)
    config.train.update(batch_size=64, num_epochs=200, validate_every_epochs=1)
    return config
