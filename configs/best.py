"""Our best recipe: attention pooling on two depths of a frozen DINOv2-S. It is in neither paper.

python -m drjax.main --config=configs/best.py --config.data.root=DATA --config.data.target=idrid

It sees each photograph also as another camera might give it. `:cpu` does without that and the
second depth, and `:frozen` is `:cpu` with an average over mirror images. `:tuned` tunes the
backbone at low rank and 336 px. Scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config

_PRESETS = "", "cpu", "frozen", "tuned"


def get_config(preset: str = "") -> ConfigDict:
    if preset not in _PRESETS:
        raise drjax.DrjaxError(f"best.py has no preset {preset!r}; use :cpu, :frozen or :tuned")
    config = drjax.config.defaults("cpu")
    config.network.update(backbone="facebook/dinov2-small", depth=10, pooling="attention")
    config.augment.update(min_area=1.0, jitter=0.0, greyscale=0.0)
    config.screening.update(calibrate=True, rule="median")
    if preset == "tuned":
        config.network.update(image_size=336, frozen_stages=3, low_rank=16)
        config.augment.camera = True
        config.optimizer.update(learning_rate=1e-3, layer_decay=0.8, warmup_fraction=0.05)
        config.train.update(batch_size=8, num_steps=0, num_epochs=3, validate_every_epochs=3)
        return config
    config.network.update(image_size=448, frozen_stages=5)
    config.optimizer.learning_rate = 2e-3
    config.train.update(num_steps=0, num_epochs=10, validate_every_epochs=5)
    if preset:
        config.augment.horizontal_flip = False  # So the backbone runs once for each photograph.
        config.screening.flips = "horizontal" if preset == "frozen" else "none"
    else:
        config.network.update(corners=False, two_depths=True, stored_views=1)
        config.augment.camera = True
        config.optimizer.warmup_fraction = 0.05
        config.train.batch_size = 24
    return config
