"""What users state about their files: `--names`, `--eyes` and `--ignore-columns`."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from drjax import errors
from drjax.identity import eyes, names, record
from drjax.identity.record import Identity

_PARTS = "patient", "visit", "eye"


class Pattern(NamedTuple):
    """One pattern of `--names`. With `*`, the user says that a part of the path does not matter."""

    text: str
    expression: re.Pattern[str]
    spellings: eyes.Spellings

    def read(self, name: str, root: str) -> Identity | None:
        """Returns what it says of a path below `root`, if it fits.

        The folders above the patient's, such as a clinic's that `*` matches, are the scope. A year
        matters even under `*`.
        """
        path = posixpath.splitext(name)[0]
        if not (match := self.expression.fullmatch(path)):
            return None
        patient, visit, eye = (match.groupdict().get(part, "") for part in _PARTS)
        above = path[: match.start("patient")].split("/")[:-1] if patient else []
        clinics = [
            folder
            for folder in above
            if folder != visit and not names.parts_a_visit(folder, self.spellings)
        ]
        return Identity(
            patient=patient,
            eye=eye,
            scope=posixpath.normpath(posixpath.join(root, *clinics)),
            visit=visit,
            details={record.YEAR: names.years_in(path)},
            source=record.PATTERN,
        )


class Options(NamedTuple):
    patterns: Sequence[Pattern] = ()
    spellings: eyes.Spellings = eyes.USUAL
    ignored_columns: Sequence[str] = ()


def options(
    patterns: str | Sequence[str] | None = None,
    eye_words: str | None = None,
    ignored_columns: str | Sequence[str] | None = None,
) -> Options:
    """Takes the three flags' values. The first and the last may each be a list."""
    spellings = eyes.parse(eye_words)
    headings = [name.strip() for text in _listed(ignored_columns) for name in text.split(",")]
    return Options(
        patterns=[parse(text, spellings) for text in _listed(patterns) if text],
        spellings=spellings,
        ignored_columns=list(filter(None, headings)),
    )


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


def _listed(value: str | Sequence[str] | None) -> Sequence[str]:
    return [value] if isinstance(value, str) else value or []
