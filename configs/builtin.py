"""The built-in grader: configs/best.py with all of a grader's checks, for OpenVINO on a CPU.

drjax/builtin/README.md has the command and the scores. The run's `model` folder is what ships.
"""

import runpy
from pathlib import Path

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = runpy.run_path(str(Path(__file__).with_name("best.py")))["get_config"]()
    # Only these two domains' terms allow weights to be passed on.
    config.data.update(sources="idrid,deepdrid", validation_fraction=0.2)
    config.network.store_backbone = False
    config.screening.update(openvino=True, unusual_share=0.05)
    config.screening.update(fundus_margin=1.35, fundus_directions=32)
    # A new camera may make sick eyes look milder, as DeepDRiD does to a grader from IDRiD.
    config.screening.sensitivity = 0.95
    # Set on each of the two hospitals, with a grader from the other; see docs/results.md.
    config.screening.grade_offsets = "0.5,0,0,-0.75,0.75"
    return config
