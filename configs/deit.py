"""DeiT-Base at 224 px, with usual settings for fine-tuning. It needs an accelerator.

python -m drjax.main --config=configs/deit.py --config.data.root=DATA --config.data.sources=aptos

configs/gues_source.py has the GUES paper's own settings.
`configs/deit.py:cpu` is DeiT-Tiny on a short budget. Give the run to configs/gues.py as `model`.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    config = drjax.config.defaults(preset)
    size = "tiny" if preset == "cpu" else "base"
    config.network.update(backbone=f"timm/deit_{size}_patch16_224.fb_in1k", pooling="token")
    config.optimizer.update(name="adamw", learning_rate=3e-4, weight_decay=0.05, layer_decay=0.75)
    config.optimizer.update(schedule="cosine", warmup_fraction=0.1)
    if preset != "cpu":
        config.train.update(batch_size=64, num_epochs=30, validate_every_epochs=1)
    return config
