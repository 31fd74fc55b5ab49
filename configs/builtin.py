"""The built-in grader: configs/best.py, with the fundus and quality checks, oedema and lesions.

drjax/builtin/README.md has the command and the scores. The run's `model` folder is what ships.
`:frozen` trains only a head.
"""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

import drjax


def get_config(preset: str = "") -> ConfigDict:
    if preset not in ("", "frozen"):
        raise drjax.DrjaxError(f"builtin.py has no preset {preset!r}; use none, or :frozen")
    config = runpy.run_path(str(Path(__file__).with_name("best.py")))["get_config"](
        "cpu" if preset else ""
    )
    # Only these two domains' terms allow weights to be passed on.
    config.data.update(sources="idrid,deepdrid", validation_fraction=0.2)
    config.network.update(image_size=336, store_backbone=False)
    if preset:
        config.screening.fundus_margin = 1.35
    else:
        config.screening.update(fundus_margin=1.25, fundus_directions=32)
    return config
