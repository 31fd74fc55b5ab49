"""What a program may give a grader: paths, and photographs that are in memory."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from drjax import errors
from drjax.data.images import photographs
from drjax.runtime import files

Item = files.PathLike | bytes | Image.Image | np.ndarray
Items = Item | Iterable[Item]
InMemory = dict[Path, Callable[[], bytes]]  # By the name that stands for each in a table

_FORMS = "give paths, a file's bytes, Pillow images, or uint8 RGB arrays [height, width, 3]"
_PILLOW = threading.Lock()  # An image reads its file on first use, and may be listed twice.


def named(items: Items) -> tuple[list[Path], InMemory]:
    """Returns a path for each item. One that is in memory is called `<item 3>`, by its place."""
    is_batch = isinstance(items, np.ndarray) and (items.ndim == 4 or items.dtype.kind in "OU")
    is_one = isinstance(items, str | os.PathLike | bytes | bytearray | np.ndarray) and not is_batch
    paths: list[Path] = []
    in_memory: InMemory = {}
    for number, item in enumerate([items] if is_one or not isinstance(items, Iterable) else items):
        if isinstance(item, str | os.PathLike):
            paths.append(files.local(item))
        else:
            paths.append(Path(f"<item {number}>"))
            in_memory[paths[-1]] = _as_file(item, f"item {number}")
    return paths, in_memory


def is_decoded(source: photographs.Source) -> bool:
    """An image or an array has no tags, and is not worth encoding to look for them."""
    return isinstance(source, functools.partial) and source.func is _encode


def _as_file(item: object, name: str) -> Callable[[], bytes]:
    """Encodes only when called, so that a long list is never held twice."""
    if isinstance(item, bytes | bytearray):
        return functools.partial(bytes, item)
    if isinstance(item, Image.Image):
        return functools.partial(_encode, item)
    if not isinstance(item, np.ndarray):
        raise errors.DrjaxError(f"{name} is of type {type(item).__name__}; {_FORMS}")
    errors.require(
        item.dtype == np.uint8 and item.ndim == 3 and item.shape[2] == 3 and item.size,
        f"{name} is {item.dtype} {list(item.shape)}; {_FORMS}",
    )
    return functools.partial(_encode, item)


def _encode(image: Image.Image | np.ndarray) -> bytes:
    if isinstance(image, np.ndarray):
        return photographs.as_file(Image.fromarray(image))
    with _PILLOW:
        image.load()
    return photographs.as_file(image)
