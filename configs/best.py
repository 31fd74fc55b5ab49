"""Our best recipe: DINOv2-S with its last five blocks tuned at low rank. It is in neither paper.

python -m drjax.main --config=configs/best.py --config.data.root=DATA --config.data.target=idrid

Attention pooling reads two depths, the loss is DG-ADR's, and every view imitates another camera.
That takes minutes on a GPU and hours on a CPU. `:light` tunes briefly at 336 px, with one depth and
cross-entropy. `:cpu` trains only a head, without augmentation, and `:frozen` is `:cpu` with an
average over mirror images. Scores: docs/results.md.
"""

from ml_collections import ConfigDict

import drjax.config

_PRESETS = "", "light", "cpu", "frozen"


def get_config(preset: str = "") -> ConfigDict:
    if preset not in _PRESETS:
        raise drjax.DrjaxError(f"best.py has no preset {preset!r}; use :light, :cpu or :frozen")
    config = drjax.config.defaults("cpu")
    config.network.update(backbone="facebook/dinov2-small", depth=10, pooling="attention")
    config.network.image_size = 448
    config.augment.update(min_area=1.0, jitter=0.0, greyscale=0.0)
    config.train.update(num_steps=0, num_epochs=10, validate_every_epochs=5)
    config.screening.update(calibrate=True, rule="median")
    if preset in ("cpu", "frozen"):
        config.network.frozen_stages = 5
        config.augment.horizontal_flip = False  # So the backbone runs once for each photograph.
        config.optimizer.learning_rate = 2e-3
        config.screening.flips = "horizontal" if preset == "frozen" else "none"
        return config
    config.network.update(frozen_stages=3, low_rank=16)
    config.augment.camera = True
    config.optimizer.update(learning_rate=1e-3, warmup_fraction=0.05)
    if preset == "light":
        config.network.image_size = 336
        config.optimizer.layer_decay = 0.8
        config.train.update(batch_size=8, num_epochs=3, validate_every_epochs=3)
        return config
    config.network.update(corners=False, two_depths=True)
    config.method.update(name="dgadr", alignment_weight=10.0, margin=0.1, num_neighbors=5)
    config.loss.name = "focal"
    config.optimizer.layer_decay = 0.9
    return config
