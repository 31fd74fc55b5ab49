"""The public data sets whose label tables drjax knows on sight."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from drjax.data.labels import columns, label_tables


class Layout(NamedTuple):
    """A table fits if it has all the headings, and its name and first image fit the patterns."""

    name: str
    headings: Sequence[str] = ()
    file: str = ""
    image: str = ""
    reuses_names: bool = False  # So a row stands only for a photograph in its own split's folder
    wrong_scale: str = ""  # Unless the user states a scale


_MESSIDOR = (
    "Messidor's scale of 0 to 3 is not ICDR's, and its 3 includes proliferative disease; use "
    "Messidor-2's grades, or state a scale in the columns, such as scale=3:3"
)
LAYOUTS = (
    Layout("Messidor", ["ophthalmologicdepartment", "retinopathygrade"], wrong_scale=_MESSIDOR),
    Layout("Messidor", ["imagename", "retinopathygrade"], image=r"_PP\b", wrong_scale=_MESSIDOR),
    Layout("IDRiD", ["imagename", "retinopathygrade"], reuses_names=True),
    Layout("DeepDRiD", label_tables.EYE_GRADES),
    Layout("Messidor-2", ["adjudicateddrgrade"]),
    Layout("Messidor-2", ["idcode", "diagnosis"], image=r"_PP\b|^IM\d+"),  # As re-uploaded
    Layout("APTOS", ["idcode", "diagnosis"]),
    Layout("EyePACS", ["image", "level"], image=r"^\d+_(left|right)"),
    Layout("GDRBench", file=r"_crossval\.txt$"),
    Layout("DDR", file=r"^valid\.txt$", image=r"^[^/]+$", reuses_names=True),
)
OTHER = Layout("labelled photographs")

ANSWER_FORM = "a competition's answer form"
# Tables that come with these downloads, and look like their labels.
_NOT_LABELS = {
    r"submission[^/]*$|challenge\d_upload": ANSWER_FORM,
    r"ultra-widefield|challenge3": "DeepDRiD's ultra-widefield labels",
    r"regular-fundus-source|challenge2|c\. localization/": "a publisher's table of something else",
}


def why_not_labels(name: str) -> str:
    """Returns what a publisher's table is instead, by its path; or nothing."""
    return next((kind for form, kind in _NOT_LABELS.items() if re.search(form, name.lower())), "")


def wrong_scale(tables: Sequence[label_tables.Labels], user_headings: columns.Headings) -> str:
    return "" if columns.scale(user_headings) else recognize(tables).wrong_scale


def recognize(tables: Sequence[label_tables.Labels]) -> Layout:
    for layout in LAYOUTS:
        for table in tables:
            if (
                table.headings >= set(layout.headings)
                and re.search(layout.file, table.path.name, re.IGNORECASE)
                and re.search(layout.image, table.rows["image"].iloc[0], re.IGNORECASE)
            ):
                return layout
    return OTHER
