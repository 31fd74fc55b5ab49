"""The patterns of `--names`, by which users say what their paths mean."""

import posixpath
import re
from typing import NamedTuple

from drjax import errors
from drjax.data import patients, sittings
from drjax.identity import dates, eyes

_PARTS = "patient", "visit", "eye"


class Pattern(NamedTuple):
    text: str
    expression: re.Pattern[str]
    spellings: eyes.Spellings

    def read(self, name: str, root: str) -> patients.Identity | None:
        """What it says of a path below `root`, if it fits.

        The folders above the patient's, such as a clinic's that `*` matches, are the scope.
        """
        path = posixpath.splitext(name)[0]
        if not (match := self.expression.fullmatch(path)):
            return None
        patient, visit, eye = (match.groupdict().get(part, "") for part in _PARTS)
        above = path[: match.start("patient")].split("/")[:-1] if patient else []
        apart = [
            x for x in above if x != visit and not sittings.is_within_a_visit(x, self.spellings)
        ]
        scope, (visit,) = posixpath.join(root, *apart), dates.normalize([visit])
        return patients.Identity(patient, eye, scope, visit, source=patients.PATTERN)


def parse(text: str, spellings: eyes.Spellings) -> Pattern:
    expression, seen = "", set()
    for piece in re.split(r"(\{.*?\}|\*)", text.replace("\\", "/")):
        part = piece[1:-1]
        if piece == "*":
            expression += "[^/]*"
        elif not piece.startswith("{"):
            expression += re.escape(piece)
        elif part not in _PARTS:
            raise errors.unknown("part of --names", part, _PARTS)
        elif part in seen:
            expression += f"(?P={part})"
        else:
            seen.add(part)
            expression += f"(?P<{part}>{_content(part, spellings)})"
    return Pattern(text, re.compile(expression, re.IGNORECASE), spellings)


def _content(part: str, spellings: eyes.Spellings) -> str:
    """An eye's word is no piece of a longer one, as `l` is of `lens`."""
    if part != "eye":
        return "[^/]+?"
    return rf"(?<![^\W\d_])(?:{spellings.expression(in_cell=True)})(?![^\W\d_])"
