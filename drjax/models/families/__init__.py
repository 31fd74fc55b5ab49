"""The families of backbones. A new one is a module with a `FAMILY`, which is listed here."""

from drjax import errors
from drjax.models.families import family, resnets, transformers

ALL = resnets.FAMILY, transformers.FAMILY


def of(architecture: family.Architecture) -> family.Family:
    return next(x for x in ALL if isinstance(architecture, x.architecture_type))


def by_name(name: str) -> family.Family:
    for candidate in ALL:
        if candidate.name == name:
            return candidate
    raise errors.unknown("family of backbones", name, [x.name for x in ALL])
