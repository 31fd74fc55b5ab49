"""The data from outside its benchmark on which the DG-ADR paper trains its first two stages.

A sweep uses them when it has the preset `paper` and one of that paper's protocols. A `run` key
that names other data comes first.
"""

from collections.abc import Mapping

from ml_collections import ConfigDict

from drjax.config import keys
from drjax.data import manifest, protocols, public_sets

_TUNING, _PRETRAINING = "draug.diffusion.domains", "simclr.unlabelled"
_PARENTS = "draug.generate.domains"


def needed(sweep: ConfigDict, pipeline: keys.Overlay) -> dict[str, list[str]]:
    """Returns the public data sets that go into each key of a row, given that row's values."""
    if sweep.preset != "paper" or sweep.protocol not in ("dgadr", "gdrbench"):
        return {}
    found = {}
    if pipeline.get("simclr.enabled"):
        found[_PRETRAINING] = list(public_sets.FOR_SIMCLR)
    if pipeline.get("draug.enabled"):
        found[_PARENTS] = list(protocols.GDRBENCH)  # DDR, the largest, gets no synthetic images.
        if not pipeline["draug.diffusion.reuse"]:
            found[_TUNING] = ["EyePACS"]
    given = keys.flatten(sweep.run.to_dict())
    return {key: names for key, names in found.items() if key not in given}


def overrides(
    wanted: Mapping[str, list[str]], present: Mapping[str, manifest.Domain]
) -> keys.Overlay:
    """Returns the values of those keys: folders for SimCLR, and otherwise names of domains."""
    values = {}
    for key, data_sets in wanted.items():
        names = [public_sets.folder(name, list(present)) for name in data_sets]
        if key == _PRETRAINING:
            names += public_sets.matching(public_sets.WITH_DR1, present)
            names = [str(present[name].folder) for name in names]
        values[key] = ",".join(names)
    return values
