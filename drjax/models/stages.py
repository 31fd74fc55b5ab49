"""The five stages of any backbone: the stem or patch embedding, and four groups of blocks.

A top-level layer's name says where it is: `layer3_1` is the second block of stage 3.
"""

from collections.abc import Iterable

ALL = range(5)
LAST = ALL[-1]


def of(layer: str) -> int:
    return place(layer)[0]


def heights(layers: Iterable[str]) -> dict[str, int]:
    """Returns how many blocks each layer is below the head. The stem counts as one block."""
    places = {layer: place(layer) for layer in layers}
    ordered = sorted(set(places.values()), reverse=True)
    return {layer: ordered.index(places[layer]) + 1 for layer in places}


def place(layer: str) -> tuple[int, int]:
    """Returns the layer's stage, and its block in that stage."""
    stage, block = layer.removeprefix("layer").split("_") if layer.startswith("layer") else (0, 0)
    return int(stage), int(block)
