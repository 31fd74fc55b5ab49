"""What can be wrong with a photograph, how it shows, and what the photographer can do.

The limits were set between the photographs of IDRiD and DeepDRiD, with DeepDRiD's ratings, and
spoiled copies of them. `benchmarks/outcomes.py` measures them on others.
"""

from typing import NamedTuple

from drjax.data.images import dicom, photographs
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
# Those that a cataract, a bleed into the vitreous or a small pupil can cause
OF_THE_EYE = DARK, BRIGHT, BLURRED, SHAKEN, HAZY, GRAINY, COVERED, SHADOWED, NO_FUNDUS, POOR_QUALITY
COLOUR = "colour"  # The other kinds of picture are GREY and FILTERED.


class Defect(NamedTuple):
    """Any defect forbids `clear`. One that spoils a picture takes its grade away too."""

    name: str = ""
    is_ungradable: bool = False


class _Limit(NamedTuple):
    poor: float  # Beyond this, a picture cannot be cleared.
    spoiled: float  # Beyond this, it gets no grade.


# Levels run from 0 to 255, contrasts are in percent, and shares are of the field of view.
_LEAST_DIAMETER = _Limit(140, 80)  # Pixels. In fewer, a small haemorrhage is under one.
_LEAST_LIGHT = _Limit(50, 35)  # The level of the brightest channel
_MOST_SHADOW = _Limit(0.2, 0.65)  # The share that is too dark to show anything
_MOST_GLARE = _Limit(0.15, 0.5)  # The share that is burnt out
_LEAST_EVENNESS = _Limit(0.35, 0.22)  # Motion wipes out the vessels that cross it.
_LEAST_SOFT_DETAIL = _Limit(2.5, 0.8)  # The thin vessels' contrast, where the thick ones remain
_LEAST_DETAIL = _Limit(1.5, 0.8)  # The same, where haze has dimmed both
_LEAST_MACULAR_LIGHT = _Limit(0.45, 0.12)  # Over the field's usual level. A fovea has about 0.8.
_SOFT_RATIO = 0.5  # Of fine to coarse detail, under which a lack of detail is one of focus
_GLARE_OF_DARK = 0.1  # With this share burnt out, a dim median is no sign of too little flash.
_LEAST_GREEN = 20  # Level. Blood shows in green, however bright the red is.
_LEAST_WIDTH = 0.55  # Of the field over its length; less is a lid or a sliver.
_MOST_EMPTY = 0.2  # The share without a vessel nearby, as behind a smudge
_MOST_EMPTY_MIDDLE = 0.7  # There too, a JPEG's blocks draw faint lines that pass for vessels.
_MOST_GRAININESS = 1.3  # Noise over detail, beyond which grain passes for microaneurysms
_GREEN_OVER_RED = _Limit(0.95, 1.05)  # A retina is red. The second holds for blue too.
_LEAST_GREEN_OVER_RED = 0.1  # Less is a wrong colour tag, or a lost channel.
_SATURATED = 235  # Level, at which an overexposed picture's green has caught up with its red
_LEAST_CHROMA = 6  # Levels between the channels, under which a picture is grey
_MID_GREY, _NEAR_MID_GREY = 128, 14  # Levels


def kind(red: float, green: float, blue: float, chroma: float) -> str:
    """Subtracting the local mean colour, as Graham did, leaves every channel near mid-grey."""
    if chroma < _LEAST_CHROMA:
        return GREY
    is_flat = all(abs(level - _MID_GREY) < _NEAR_MID_GREY for level in (red, green, blue))
    return FILTERED if is_flat else COLOUR


def find(measures: Measures, diameter: float, macular_light: float, is_colour: bool) -> Defect:
    """The first defect that spoils the picture, or else the first that makes it poor, if any."""
    red, green, blue = measures.red, measures.green, measures.blue
    light, detail, shadow = max(red, green, blue), measures.detail, measures.shadow
    is_unlit = measures.glare < _GLARE_OF_DARK
    is_soft = detail < _SOFT_RATIO * measures.coarse_detail
    has_odd_colours = (
        max(green, blue) > _GREEN_OVER_RED.spoiled * red or green < _LEAST_GREEN_OVER_RED * red
    )
    is_greenish = _GREEN_OVER_RED.poor * red < green < _SATURATED
    is_partly_hidden = shadow > _MOST_SHADOW.poor or measures.width < _LEAST_WIDTH
    # A shadow's edge makes the detail uneven too.
    is_streaked = measures.evenness < _LEAST_EVENNESS.spoiled and shadow < _MOST_SHADOW.poor
    signs = [  # Each name, whether the picture is spoiled, and whether it is poor
        (SMALL, diameter < _LEAST_DIAMETER.spoiled, diameter < _LEAST_DIAMETER.poor),
        (DARK, is_unlit and light < _LEAST_LIGHT.spoiled, is_unlit and light < _LEAST_LIGHT.poor),
        (DISCOLOURED, is_colour and has_odd_colours, is_colour and is_greenish),
        (COVERED, shadow > _MOST_SHADOW.spoiled, is_partly_hidden),
        (
            SHADOWED,
            macular_light < _LEAST_MACULAR_LIGHT.spoiled,
            macular_light < _LEAST_MACULAR_LIGHT.poor,
        ),
        (BRIGHT, measures.glare > _MOST_GLARE.spoiled, measures.glare > _MOST_GLARE.poor),
        (SHAKEN, is_streaked, measures.evenness < _LEAST_EVENNESS.poor),
        (
            BLURRED,
            is_soft and detail < _LEAST_SOFT_DETAIL.spoiled,
            is_soft and detail < _LEAST_SOFT_DETAIL.poor,
        ),
        (GRAINY, False, measures.graininess > _MOST_GRAININESS),
        (HAZY, detail < _LEAST_DETAIL.spoiled, detail < _LEAST_DETAIL.poor),
        (DARK, False, green < _LEAST_GREEN),
        (COVERED, False, measures.empty > _MOST_EMPTY),
        (COVERED, False, measures.empty_middle > _MOST_EMPTY_MIDDLE),
    ]
    spoiling = [Defect(name, is_ungradable=True) for name, is_spoiled, _ in signs if is_spoiled]
    poor = [Defect(name) for name, _, is_poor in signs if is_poor]
    return [*spoiling, *poor, Defect()][0]
