"""DR-Aug: DreamBooth, textual inversion and image-to-image generation (the paper's table 7).

python -m drjax.main --config=configs/draug.py --config.data.root=DATA --config.data.target=idrid

Any grading config then takes --config.data.synthetic=runs/draug-idrid.
Presets: `configs/draug.py:lora` is for one device, `:scratch` trains a small model from nothing on
a CPU, and `:paper` is as published. See docs/pipeline.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    return drjax.config.defaults(preset, task="draug")
