"""What the outputs of someone else's head mean, and in which order they stand.

Weights show neither. Five numbers may be a softmax or cumulative, and PyTorch's `ImageFolder`
numbers classes alphabetically, which puts Moderate second and No_DR third. So both are read from
the checkpoint's own statements or from the user's, and never assumed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from drjax import errors, records
from drjax.config import keys
from drjax.data.labels import grades

SOFTMAX, CUMULATIVE, REGRESSION = "softmax", "cumulative", "regression"
WIDTHS = {SOFTMAX: (5,), CUMULATIVE: (4, 5), REGRESSION: (1,)}
_BY_PROBLEM_TYPE = {"single_label_classification": SOFTMAX, "regression": REGRESSION}
_IN_ORDER = list(range(records.NUM_GRADES))
_KIND, _NUMBER = "(class|label|categor|target|grade)(es|s|y|ies)?", "(idx|index|indices|id)"
_BY_NUMBER = re.compile(f"{_NUMBER}(to|2){_KIND}(names?)?")
_NAMES = re.compile(f"{_KIND}(names?|labels|list|order|map|mapping|(to|2)?{_NUMBER})?")
_REMEDY = (
    "give the head's outputs in their order, as --classes 0,1,2,3,4, or for folders sorted by name "
    "such as --classes Mild,Moderate,No_DR,Proliferate_DR,Severe"
)


class Meaning(NamedTuple):
    kind: str
    order: list[int]  # The grade of each of a softmax's outputs
    cuts: Sequence[float]  # A regression's values from which the grades are 1 to 4


def meaning(
    beside: Mapping[str, Any], source: object, *, outputs: str, classes: str, cuts: str
) -> Meaning:
    """`beside` has what is kept with the weights, by dotted key. The rest are the user's flags."""
    stated = _BY_PROBLEM_TYPE.get(str(beside.get("problem_type")), "")
    errors.require(
        not (stated and outputs) or stated == outputs,
        f"the config.json of {source} says that its outputs are {stated}; leave --outputs out, or "
        "mend its problem_type",
    )
    kind = outputs or stated
    order = _class_order(beside, classes, source) if classes or kind in ("", SOFTMAX) else None
    if order and order != _IN_ORDER:  # Only a softmax can have its outputs in another order.
        errors.require(kind in ("", SOFTMAX), f"{kind} outputs have no --classes; leave that out")
        kind = SOFTMAX
    errors.require(
        kind,
        f"{source} does not say what its head's outputs mean; add --outputs softmax (one for each "
        "grade), cumulative (each says that the grade is at least so high) or regression (the "
        "grade as one number), or to keep only the backbone, name a .safetensors file as --out",
    )
    errors.require(order or kind != SOFTMAX, f"{source} does not name its classes; {_REMEDY}")
    errors.require(not cuts or kind == REGRESSION, "--cuts is for --outputs regression")
    return Meaning(kind, order or _IN_ORDER, _cuts(cuts or "0.5,1.5,2.5,3.5"))


def _cuts(text: str) -> list[float]:
    keys.numbers(records.NUM_GRADES - 1).require(text, "--cuts")
    cuts = list(map(float, text.split(",")))
    errors.require(cuts == sorted(set(cuts)), f"--cuts is {text}; each must be above the last")
    return cuts


def _class_order(
    records_beside: Mapping[str, Any], stated: str, source: object
) -> list[int] | None:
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
