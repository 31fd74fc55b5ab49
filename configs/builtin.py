"""The built-in grader: configs/best.py:cpu at 336 px, with the fundus and quality checks.

drjax/builtin/README.md has the command and the scores. The run's `model` folder is what ships.
"""

import runpy
from pathlib import Path

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = runpy.run_path(str(Path(__file__).with_name("best.py")))["get_config"]("cpu")
    # Only these two domains' terms allow weights to be passed on.
    config.data.update(sources="idrid,deepdrid", validation_fraction=0.2)
    config.network.update(image_size=336, store_backbone=False)
    config.screening.fundus_margin = 1.35
    return config
