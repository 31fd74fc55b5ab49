"""Our best recipe: a frozen DINOv2-S at 448 px, pooled by attention. It is in neither paper.

python -m drjax.main --config=configs/best.py:cpu --config.data.root=DATA --config.data.target=idrid

`:cpu` leaves out the averaging over mirror images. Ablation and scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    if preset not in ("", "cpu"):
        raise drjax.DrjaxError(f"best.py has no preset {preset!r}; use best.py or best.py:cpu")
    config = drjax.config.defaults("cpu")
    config.network.update(backbone="facebook/dinov2-small", image_size=448, depth=10)
    config.network.update(frozen_stages=5, pooling="attention")
    # Without augmentation, the backbone runs once for each photograph.
    config.augment.update(min_area=1.0, horizontal_flip=False, jitter=0.0, greyscale=0.0)
    config.optimizer.learning_rate = 2e-3
    config.train.update(num_steps=0, num_epochs=10, validate_every_epochs=5)
    config.screening.update(calibrate=True, rule="median", flips="none" if preset else "horizontal")
    return config
