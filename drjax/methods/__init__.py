"""The training methods. A grading method is made by a function of `(setup, **options)`."""

from collections.abc import Callable
from typing import Any

from drjax import errors, records
from drjax.methods import baselines, dgadr, distill, fishr, gdrnet, selfreg, vae_dg
from drjax.runtime import user_code

GRADING: dict[str, Callable[..., records.Method]] = {
    "dct": baselines.dct,
    "dgadr": dgadr.make,
    "distill": distill.make,
    "drgen": fishr.make,  # Atwany and Yaqub 2022: its config adds SWAD to Fishr.
    "erm": baselines.erm,
    "fishr": fishr.make,
    "gdrnet": gdrnet.make,
    "mixup": baselines.mixup,
    "sd": baselines.spectral_decoupling,
    "selfreg": selfreg.make,
    "vae_dg": vae_dg.make,
}


def build(setup: Any, name: str, **options: Any) -> records.Method:
    """`name` is a key of `GRADING`, or a user's own `make` as `file.py:function`."""
    if user_code.is_reference(name):
        make, remedy = user_code.load(name, "method", "method.name"), "start from its own config"
    elif name in GRADING:
        make, remedy = GRADING[name], f"start from its own config, configs/{name}.py"
    else:
        raise errors.unknown("method.name", name, GRADING)
    user_code.require_options(make, options, f"method {name}", remedy)
    functions = user_code.require_pair(make(setup, **options), f"method {name}", "init and loss")
    return records.Method(*functions)
