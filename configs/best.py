"""Our best recipe: DINOv2-S at 336 px, tuned under other cameras' faults. It is in neither paper.

python -m drjax.main --config=configs/best.py --config.data.root=DATA --config.data.target=idrid

`:frozen` trains only a head, at 448 px, and takes a fifth of the time. `:cpu` is `:frozen` without
the averaging over mirror images. Scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config

_PRESETS = "", "frozen", "cpu"


def get_config(preset: str = "") -> ConfigDict:
    if preset not in _PRESETS:
        raise drjax.DrjaxError(f"best.py has no preset {preset!r}; use none, :frozen or :cpu")
    config = drjax.config.defaults("cpu")
    config.network.update(backbone="facebook/dinov2-small", depth=10, pooling="attention")
    config.augment.update(min_area=1.0, jitter=0.0, greyscale=0.0)
    config.screening.update(calibrate=True, rule="median")
    if preset:
        config.network.update(image_size=448, frozen_stages=5)
        config.augment.horizontal_flip = False  # So the backbone runs once for each photograph.
        config.optimizer.learning_rate = 2e-3
        config.train.update(num_steps=0, num_epochs=10, validate_every_epochs=5)
        config.screening.flips = "horizontal" if preset == "frozen" else "none"
    else:
        config.network.update(image_size=336, frozen_stages=3, low_rank=16)
        config.augment.camera = True
        config.optimizer.update(learning_rate=1e-3, layer_decay=0.8, warmup_fraction=0.05)
        config.train.update(batch_size=8, num_steps=0, num_epochs=3, validate_every_epochs=3)
    return config
