"""The `report.html` of a run that makes no grader: SimCLR's or DR-Aug's."""

from collections.abc import Mapping, Sequence
from typing import Any

from drjax import records
from drjax.report import page


def render(
    title: str,
    settings: Mapping[str, Any],
    is_demo: bool,
    facts: Sequence[str],
    figures: Mapping[str, str],
) -> str:
    """`settings` are by dotted key, and `figures` are data URLs by heading."""
    warning = is_demo and records.DEMO
    return page.template("stage.html").render(
        title=title, warning=warning, facts=facts, figures=figures, settings=settings
    )
