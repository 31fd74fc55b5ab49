"""What can be wrong with a photograph, how it shows, and what the photographer can do.

The limits were set between the photographs of IDRiD and DeepDRiD, with DeepDRiD's ratings, and
spoiled copies of them. `benchmarks/outcomes.py` measures them on others.
"""

from typing import NamedTuple

from drjax.screening.measures import Measures

EDITION = 1  # Raise it whenever a file would get another flaw, so that `predict` looks again.
DARK, BRIGHT = "too dark", "too bright"
BLURRED, SHAKEN, HAZY, GRAINY = "out of focus", "blurred by motion", "hazy", "too grainy"
COVERED, SMALL, SQUASHED = "partly hidden", "too few pixels", "squashed"
GREY, FILTERED = "not a colour photograph", "filtered colours"
DISCOLOURED, OTHER_MODALITY = "wrong colours", "another kind of imaging"
FIELDS, PAGES = "several fields in one picture", "several pages in one file"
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
    FIELDS: "export each field as a file of its own",
    PAGES: "export each page as a file of its own",
    NO_FUNDUS: "take a colour photograph of the fundus",
    POOR_QUALITY: "check the focus, the light and the centring",
}
COLOUR = "colour"  # The other kinds of picture are GREY and FILTERED.


class Flaw(NamedTuple):
    """Any flaw forbids `clear`. One that spoils a picture takes its grade away too."""

    name: str = ""
    spoils: bool = False


def kind(red: float, green: float, blue: float, chroma: float) -> str:
    """Subtracting the local mean colour, as Graham did, leaves every channel near mid-grey."""
    if chroma < 6:
        return GREY
    return FILTERED if all(abs(level - 128) < 14 for level in (red, green, blue)) else COLOUR


def find(measures: Measures, diameter: float, is_colour: bool) -> Flaw:
    """The first flaw that spoils the picture, or else the first that makes it poor, if any."""
    red, green, blue = measures.red, measures.green, measures.blue
    light, detail = max(red, green, blue), measures.detail
    is_soft = detail < 0.5 * measures.coarse_detail
    has_odd_colours = is_colour and (max(green, blue) > 1.05 * red or green < 0.1 * red)
    signs = [  # Each name, whether the picture is spoiled, and whether it is poor
        (SMALL, diameter < 80, diameter < 140),
        (DARK, light < 35 and measures.glare < 0.1, light < 50 and measures.glare < 0.1),
        (DISCOLOURED, has_odd_colours, is_colour and green > 0.95 * red and green < 235),
        (COVERED, measures.shadow > 0.65, measures.shadow > 0.2 or measures.width < 0.55),
        (BRIGHT, measures.glare > 0.5, measures.glare > 0.15),
        (SHAKEN, measures.evenness < 0.22 and measures.shadow < 0.2, measures.evenness < 0.35),
        (BLURRED, is_soft and detail < 0.8, is_soft and detail < 2.5),
        (GRAINY, False, measures.graininess > 1.3),
        (HAZY, detail < 0.8, detail < 1.5),
        (DARK, False, green < 20),
        (COVERED, False, measures.empty > 0.2),
    ]
    spoiling = [Flaw(name, spoils=True) for name, is_spoiled, _ in signs if is_spoiled]
    poor = [Flaw(name) for name, _, is_poor in signs if is_poor]
    return [*spoiling, *poor, Flaw()][0]
