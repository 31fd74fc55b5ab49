"""The table of adapters, and how `adapter` joins them with plus signs."""

from typing import NamedTuple

from drjax import errors
from drjax.adapters import white_box
from drjax.runtime import user_code

WHITE_BOX = {
    "statistics": white_box.statistics,
    "tent": white_box.tent,
    "shot_im": white_box.shot_im,
    "sar": white_box.sar,
}
_GRADING = "mirror", *WHITE_BOX
_PICTURE = "gues", "blend"
NAMES = "none", "dust", "anchor", "prevalence", *_PICTURE, *_GRADING


class Choice(NamedTuple):
    """From the inside out. A part that is empty is left out."""

    grading: str  # What takes the grader's place: a built-in name, or `file.py:function`
    anchors: bool
    corrects_prevalence: bool
    picture: str  # What changes the photographs first
    removes_dust: bool  # Even before that. It needs whole frames, so the stream does it.

    @property
    def needs_grader(self) -> bool:
        return bool(self.grading or self.anchors or self.corrects_prevalence)


def spell(text: str) -> str:
    """Returns the text with the built-in names in their own spelling."""
    return "+".join(_as_name(part) if _as_name(part) in NAMES else part for part in text.split("+"))


def parse(text: str) -> Choice:
    parts = spell(text).split("+")
    others = [part for part in parts if part not in NAMES]
    reference = "+".join(others).strip()  # A path may have a plus sign of its own.
    if others and not user_code.is_reference(reference):
        raise errors.unknown("adapter", _as_name(others[0]), NAMES)
    grading = sorted(set(parts) & set(_GRADING)) + ([reference] if others else [])
    picture = sorted(set(parts) & set(_PICTURE))
    for chosen in picture, grading:
        errors.require(len(chosen) < 2, f"{' and '.join(chosen)} do not combine; choose one")
    return Choice(
        grading="".join(grading),
        anchors="anchor" in parts,
        corrects_prevalence="prevalence" in parts,
        picture="".join(picture),
        removes_dust="dust" in parts,
    )


def _as_name(part: str) -> str:
    return part.strip().lower().replace("-", "_")
