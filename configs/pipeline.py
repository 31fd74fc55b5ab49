"""All of DG-ADR (the paper's algorithm 1 and table 1): SimCLR, DR-Aug, grading and scoring.

python -m drjax.main --config=configs/pipeline.py --config.data.root=DATA --config.data.target=idrid

Presets: `:lora` for one device, `:paper`, `:cpu`, which leaves DR-Aug out, and `:scratch`, which
is `:cpu` with a small diffusion model that learns from nothing.
docs/pipeline.md has the switches for rows A to F of the paper's table 3.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    config = drjax.config.defaults(preset, task="pipeline")
    # The grading stage is that of configs/dgadr.py.
    config.method.update(name="dgadr", alignment_weight=10.0, margin=0.1, num_neighbors=5)
    config.loss.name = "focal"
    config.augment.update(vertical_flip=True, trivial=True, jitter=0.0, hue=0.0, greyscale=0.0)
    config.augment.update(erase=0.2, min_area=0.7 if preset in ("cpu", "scratch") else 0.08)
    return config
