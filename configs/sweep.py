"""Methods by targets by seeds, in one table: table 1 of the DG-ADR paper, on the domains present.

python -m drjax.main --config=configs/sweep.py --config.data.root=DATA

Presets: `:cpu` and `:paper`; `:ablation`, `:losses` and `:synthetic` for that paper's tables 3 and
4 and figure 7; and `:gues` for table 2 of the GUES supplement, or `:gues_paper` with that paper's
own optimizer. See docs/sweeps.md.
"""

from ml_collections import ConfigDict

import drjax.config


def get_config(preset: str = "") -> ConfigDict:
    return drjax.config.defaults(preset, task="sweep")
