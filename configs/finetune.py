"""Fine-tunes the built-in grader, or any drjax model, on a site's thousands of labels.

python -m drjax.main --config=configs/finetune.py --config.data.root=DATA

`--config.network.start=RUN` names another model. With fewer labels, use `drjax calibrate`.
"""

import runpy
from pathlib import Path

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = runpy.run_path(str(Path(__file__).with_name("best.py")))["get_config"]("light")
    config.network.update(start="builtin", image_size=448)
    config.optimizer.learning_rate = 3e-4
    config.screening.update(fundus_margin=1.25, fundus_directions=32)
    return config
