"""Which grade each of an imported head's five outputs stands for.

PyTorch's `ImageFolder` numbers classes alphabetically, which puts Moderate second and No_DR third.
So the order is taken from names, and never assumed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from drjax import errors, records
from drjax.data.labels import grades

_KIND, _NUMBER = "(class|label|categor|target|grade)(es|s|y|ies)?", "(idx|index|indices|id)"
_BY_NUMBER = re.compile(f"{_NUMBER}(to|2){_KIND}(names?)?")
_NAMES = re.compile(f"{_KIND}(names?|labels|list|order|map|mapping|(to|2)?{_NUMBER})?")
_REMEDY = (
    "give the head's outputs in their order, as --classes 0,1,2,3,4, or for folders sorted by name "
    "such as --classes Mild,Moderate,No_DR,Proliferate_DR,Severe"
)


def find(records_beside: Mapping[str, Any], stated: str, source: object) -> list[int] | None:
    """Returns each output's grade, by the `stated` names or by those kept beside the weights.

    `records_beside` has those by their dotted keys. None if nothing names the classes.
    """
    if stated:
        order = _grades([name.strip() for name in stated.split(",")])
        errors.require(order, f"--classes {stated} does not name each grade once; {_REMEDY}")
        return order
    listed = dict(_listed(records_beside))
    orders = {key: order for key, names in listed.items() if (order := _grades(names))}
    errors.require(
        len(set(map(tuple, orders.values()))) < 2,
        f"{source} orders its classes in two ways ({' and '.join(orders)}); {_REMEDY}",
    )
    for key, names in listed.items():
        errors.require(
            key in orders,
            f"{source} has the classes {', '.join(names)}, which are not the five grades; "
            + _REMEDY,
        )
    return next(iter(orders.values()), None)


def unknown(source: object) -> errors.DrjaxError:
    return errors.DrjaxError(f"{source} does not name its classes; {_REMEDY}")


def _grades(names: Sequence[str]) -> list[int] | None:
    order = [grade for name in names if (grade := grades.parse(name)) is not None]
    is_whole = len(order) == len(names) and sorted(order) == list(range(records.NUM_GRADES))
    return order if is_whole else None


def _listed(records_beside: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Yields each list of five classes, in the order of the outputs."""
    for key, value in records_beside.items():
        name = re.sub(r"[\W_]", "", key.rpartition(".")[2].lower())
        is_by_number = bool(_BY_NUMBER.fullmatch(name))
        if not (is_by_number or _NAMES.fullmatch(name)):
            continue
        if isinstance(value, Mapping):
            pairs = {str(a): str(b) for a, b in value.items()}
            if not is_by_number and all(map(str.isdigit, pairs.values())):
                pairs = {number: own for own, number in pairs.items()}
            value = [pairs.get(str(number)) for number in range(len(pairs))]
        if isinstance(value, list | tuple) and len(value) == records.NUM_GRADES:
            yield key, list(map(str, value))
