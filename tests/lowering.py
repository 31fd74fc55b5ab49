"""Reading a program that has been lowered for another platform."""

import math
import re


def lookups(program):
    """For each gather and scatter, the size of its indices."""
    found = r'"stablehlo\.(?:gather|scatter)"\(.*? : \(tensor<[^>]*>, tensor<([\dx]*)u?i\d+>'
    shapes = re.findall(found, program, re.DOTALL)
    return [math.prod(map(int, filter(None, shape.split("x")))) for shape in shapes]
