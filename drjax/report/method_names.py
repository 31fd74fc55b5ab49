"""The names under which papers know the methods and the adapters."""

import re

_LOSSES = {
    "cross_entropy": "Cross-entropy",
    "weighted_cross_entropy": "Weighted cross-entropy",
    "focal": "Focal loss",
}
_NAMES = {
    "erm": "ERM",
    "gdrnet": "GDRNet",
    "drgen": "DRGen",
    "fishr": "Fishr",
    "vae_dg": "VAE-DG",
    "selfreg": "SelfReg",
    "sd": "SD",
    "mixup": "Mixup",
    "dct": "DCT",
    "dgadr": "DG-ADR (loss only)",
    "pipeline": "DG-ADR",
    "deit": "DeiT",
    "gues_source": "Source",
    "chosen": "Chosen",
    **_LOSSES,
    **{f"{name}_dgadr": f"{title} with DG-ADR" for name, title in _LOSSES.items()},
    **{f"row_{letter}": letter.upper() for letter in "abcdef"},
    **{f"synthetic_{count}": f"{count} synthetic" for count in (0, 250, 500, 1000)},
    "anchor": "Anchoring",
    "gues": "GUES",
    "tent": "TENT",
    "shot_im": "SHOT-IM",
    "sar": "SAR",
}


def of_method(name: str) -> str:
    """A preset follows in brackets. A name that is not known stays as it is."""
    config, _, preset = name.partition("-")
    if preset and config in _NAMES:
        return f"{_NAMES[config]} ({preset})"
    return _NAMES.get(name, name)


def of_adapter(name: str) -> str:
    """The user's own goes by its file's name, and by its function's unless that is `make`."""
    parts = (re.sub(r".*[/\\]|\.py(:make)?$", "", part) for part in name.split("+"))
    return " + ".join(_NAMES.get(part, part) for part in parts)
