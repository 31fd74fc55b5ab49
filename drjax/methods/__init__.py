"""Ways to train, one file each. A grading method is a module with `make(setup, **options)`."""

from typing import Any

from drjax import errors, records
from drjax.methods import dct, dgadr, drgen, erm, fishr, gdrnet, mixup, sd, selfreg, vae_dg
from drjax.runtime import user_code

_GRADING = {
    module.__name__.rpartition(".")[2]: module
    for module in (dct, dgadr, drgen, erm, fishr, gdrnet, mixup, sd, selfreg, vae_dg)
}


def names() -> list[str]:
    """Those of the grading methods."""
    return list(_GRADING)


def build(setup: Any, name: str, **options: Any) -> records.Method:
    """`name` is a module's, or a user's own `make` as `file.py:function`."""
    if user_code.is_reference(name):
        make, remedy = user_code.load(name, "method", "method.name"), "start from its own config"
    elif name in _GRADING:
        make, remedy = _GRADING[name].make, f"start from its own config, configs/{name}.py"
    else:
        raise errors.unknown("method.name", name, _GRADING)
    user_code.require_options(make, options, f"method {name}", remedy)
    functions = user_code.require_pair(make(setup, **options), f"method {name}", "init and loss")
    return records.Method(*functions)
