"""What can be wrong with a photograph, how it shows, and what the photographer can do.

The thresholds were set between the photographs of IDRiD and DeepDRiD, with DeepDRiD's ratings, and
degraded copies of them. `benchmarks/outcomes.py` measures them on others.
"""

from typing import NamedTuple

from drjax.data.images import dicom, photographs
from drjax.screening.fields import View
from drjax.screening.measures import Measures

DARK, BRIGHT = "too dark", "too bright"
BLURRED, SHAKEN, HAZY, GRAINY = "out of focus", "blurred by motion", "hazy", "too grainy"
COVERED, SMALL, SQUASHED = "partly hidden", "too few pixels", "squashed"
GREY, FILTERED = "not a colour photograph", "filtered colours"
DISCOLOURED, OTHER_MODALITY = "wrong colours", dicom.OTHER_MODALITY
FIELDS, PAGES = "several fields in one picture", photographs.PAGES
SHADOWED, WIDEFIELD = "the macula is in shadow", dicom.WIDEFIELD
NO_FUNDUS, POOR_QUALITY = "not a fundus photograph", "poor quality"
REMEDIES = {
    DARK: "raise the flash, or let the pupil widen",
    BRIGHT: "lower the flash, and check the working distance",
    BLURRED: "focus on the vessels",
    SHAKEN: "steady the head and the gaze",
    HAZY: "clean the lens; if it stays so, the eye needs an examination",
    GRAINY: "raise the flash, and lower the gain",
    COVERED: "hold the lids and lashes clear, clean the lens, and centre on the pupil",
    SMALL: "export the picture at full size",
    SQUASHED: "export the picture in the proportions in which it was taken",
    GREY: "take a colour photograph of the fundus",
    FILTERED: "export the picture as the camera took it",
    DISCOLOURED: "export a standard colour photograph, and check the file's colour tag",
    OTHER_MODALITY: "take a standard colour photograph of the fundus",
    SHADOWED: "darken the room and let the pupil widen, or use the small-pupil setting",
    WIDEFIELD: "take a standard colour photograph, of 30 to 60 degrees",
    FIELDS: "export each field as a file of its own",
    PAGES: "export each page as a file of its own",
    NO_FUNDUS: "take a colour photograph of the fundus",
    POOR_QUALITY: "check the focus, the light and the centring",
}
COLOUR = "colour"  # The other kinds of picture are GREY and FILTERED.


class Defect(NamedTuple):
    """Any defect forbids `clear`. An ungradable picture loses its grade too."""

    name: str = ""
    is_ungradable: bool = False


_NONE, _SLIGHT, _UNGRADABLE = range(3)  # The severities of a defect


class _Threshold(NamedTuple):
    slight: float  # Beyond this, a picture cannot be cleared.
    ungradable: float  # Beyond this, it gets no grade.

    def severity(self, value: float) -> int:
        sign = 1 if self.ungradable > self.slight else -1
        if sign * value > sign * self.ungradable:
            return _UNGRADABLE
        return _SLIGHT if sign * value > sign * self.slight else _NONE


# Intensities run from 0 to 255, contrasts are in percent, and shares are of the field of view.
_MIN_DIAMETER = _Threshold(140, 80)  # In fewer pixels, a small haemorrhage is under one.
_MIN_LIGHT = _Threshold(50, 35)  # The intensity of the brightest channel
_MAX_SHADOW = _Threshold(0.2, 0.65)
_MAX_GLARE = _Threshold(0.15, 0.5)
_MIN_EVENNESS = _Threshold(0.35, 0.22)  # Motion wipes out the vessels that cross it.
_MIN_SOFT_DETAIL = _Threshold(2.5, 0.8)  # The thin vessels' contrast, where the thick ones remain
_MIN_DETAIL = _Threshold(1.5, 0.8)  # The same, where haze has dimmed both
_MIN_MACULAR_LIGHT = _Threshold(0.45, 0.12)  # A fovea has about 0.8.
_MAX_WIDEFIELD_SCORE = _Threshold(0.7, 0.85)  # No picture of IDRiD or DeepDRiD reaches the second.
_MIN_MACULAR_RED = 0.4  # A fovea has about 0.8 here too.
_SOFT_RATIO = 0.5  # With less fine detail than this share of the coarse, the focus is at fault.
_GLARE_OF_DARK = 0.1  # With this share burnt out, a dim median is no sign of too little flash.
_MIN_GREEN = 20  # Blood shows in green, however bright the red is.
_MIN_WIDTH = 0.55  # A narrower field is a sliver, or lies behind a lid.
_MAX_EMPTY = 0.2  # The share without a vessel nearby, as behind a smudge
_MAX_EMPTY_MIDDLE = 0.7  # There too, a JPEG's blocks draw faint lines that pass for vessels.
_MAX_GRAININESS = 1.3  # Beyond it, grain passes for microaneurysms.
_MIN_GREEN_OVER_RED, _MAX_OVER_RED = 0.1, 1.05  # Outside lie wrong colour tags and lost channels.
_OLIVE_GREEN, _MAX_OLIVE_BLUE = 0.95, 0.85  # Both are over red.
_MIN_HUE_RANGE = 1.15  # A tinted grey picture has about 1.05.
_LASER_GREEN, _LASER_BLUE = 0.8, 0.2  # Green over red, and blue over green. Lasers give no blue.
_SATURATED = 235  # At this intensity, an overexposed picture's green has caught up with its red.
_MIN_CHROMA = 6  # With its channels closer together, a picture is grey.
_MID_GREY, _NEAR_MID_GREY = 128, 14


def kind(red: float, green: float, blue: float, chroma: float) -> str:
    """Subtracting the local mean colour, as Graham did, leaves every channel near mid-grey."""
    if chroma < _MIN_CHROMA:
        return GREY
    is_flat = all(abs(channel - _MID_GREY) < _NEAR_MID_GREY for channel in (red, green, blue))
    return FILTERED if is_flat else COLOUR


def find(measures: Measures, view: View, diameter: float, is_colour: bool) -> Defect:
    """Returns the first defect that makes the picture ungradable, or else the first slight one."""
    light = max(measures.red, measures.green, measures.blue)
    is_soft = measures.detail < _SOFT_RATIO * measures.coarse_detail
    darkness = _MIN_LIGHT.severity(light) if measures.glare < _GLARE_OF_DARK else _NONE
    shadow = _MAX_SHADOW.severity(measures.shadow)
    motion = _MIN_EVENNESS.severity(measures.evenness)
    if shadow != _NONE:  # A shadow's edge makes the detail uneven too.
        motion = min(motion, _SLIGHT)
    widefield = _widefield(measures, view) if is_colour else _NONE
    severities = [
        (SMALL, _MIN_DIAMETER.severity(diameter)),
        (DARK, darkness),
        (WIDEFIELD, widefield),
        (DISCOLOURED, _discolouring(measures) if is_colour else _NONE),
        (COVERED, shadow),
        (COVERED, _slight_if(measures.width < _MIN_WIDTH)),
        (SHADOWED, _MIN_MACULAR_LIGHT.severity(view.macular_light)),
        (BRIGHT, _MAX_GLARE.severity(measures.glare)),
        (SHADOWED, _slight_if(is_colour and view.macular_red < _MIN_MACULAR_RED)),
        (SHAKEN, motion),
        (BLURRED, _MIN_SOFT_DETAIL.severity(measures.detail) if is_soft else _NONE),
        (GRAINY, _slight_if(measures.graininess > _MAX_GRAININESS)),
        (HAZY, _MIN_DETAIL.severity(measures.detail)),
        (DARK, _slight_if(measures.green < _MIN_GREEN)),
        (COVERED, _slight_if(measures.empty > _MAX_EMPTY)),
        (COVERED, _slight_if(measures.empty_middle > _MAX_EMPTY_MIDDLE)),
    ]
    name, severity = max(severities, key=lambda pair: pair[1])
    return Defect() if severity == _NONE else Defect(name, severity == _UNGRADABLE)


def _slight_if(condition: bool) -> int:
    return _SLIGHT if condition else _NONE


def _widefield(measures: Measures, view: View) -> int:
    red, green, blue = measures.red, measures.green, measures.blue
    if _MAX_GLARE.severity(measures.glare) == _UNGRADABLE:  # Glare hides the disc and the colours.
        return _NONE
    if green > _LASER_GREEN * red and blue < _LASER_BLUE * green:
        return _UNGRADABLE
    return _MAX_WIDEFIELD_SCORE.severity(view.widefield_score)


def _discolouring(measures: Measures) -> int:
    """Some cameras show a dark fundus as olive: as green as it is red, but with red vessels."""
    red, green, blue = measures.red, measures.green, measures.blue
    if max(green, blue) > _MAX_OVER_RED * red or green < _MIN_GREEN_OVER_RED * red:
        return _UNGRADABLE
    is_greenish = _OLIVE_GREEN * red < green < _SATURATED
    is_olive = blue < _MAX_OLIVE_BLUE * red and measures.hue_range > _MIN_HUE_RANGE
    return _slight_if(is_greenish and not is_olive)
