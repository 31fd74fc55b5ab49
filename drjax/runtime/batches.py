"""Items in batches, for streams of any length."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def of(items: Iterable[Item], count: int) -> Iterator[list[Item]]:
    """Yields lists of `count` items in a row. The last may be shorter."""
    stream = iter(items)
    while batch := list(itertools.islice(stream, count)):
        yield batch
