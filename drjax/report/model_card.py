"""A published model's `README.md`, made from its record."""

from collections.abc import Mapping
from typing import Any

from drjax import records
from drjax.data import provenance
from drjax.evaluation import metrics
from drjax.graders import model, storage
from drjax.report import paper_tables, text

_HEADER = """---
library_name: drjax
pipeline_tag: image-classification
tags: [diabetic-retinopathy, fundus]
---"""


def render(
    name: str, grader: model.Grader, recipe: Mapping[str, Any], results: Mapping[str, Any]
) -> str:
    """`recipe` has settings by dotted key, and `results` is the run's `metrics.json`, or empty."""
    origin, escape = grader.origin, paper_tables.escape_markdown
    code = "".join(" --code FILE.py" for _ in storage.own_parts(grader.spec))
    domains = (
        escape(", ".join(provenance.domains_in(origin))) or "data that its record does not name"
    )
    settings = {"method.name": origin.get("method"), "network.backbone": origin.get("backbone")}
    settings |= {"network.image_size": grader.spec.image_size, **recipe}
    parts = [
        _HEADER,
        f"# {escape(name)}",
        "This model grades diabetic retinopathy from 0 to 4 in colour fundus photographs. "
        f"**{records.DISCLAIMER}**",
        "**It has seen only generated phantom eyes, and cannot grade real ones.**"
        if origin.get("demo")
        else "",
        f"```\ndrjax predict PHOTOS --model hf:{name}{code} --out grades.csv\n```",
        "## Data",
        f"Its weights have seen {domains}. The terms of that data and of the backbone still apply. "
        "The upload holds no photograph, and no name, digest or fingerprint of one.",
        "## Recipe",
        _table(["Setting", "Value"], [[key, str(value)] for key, value in settings.items()]),
        "## Scores",
        _scores(origin, results),
        " ".join([*text.screening(origin), *text.findings(origin)]),
        escape(" ".join(results.get("overlaps", []))),
        "## Limits",
        "At another hospital, and with another camera, its scores will differ. Check it there on "
        f"labelled photographs, with `drjax evaluate` and `drjax calibrate`. {records.NOT_CLEARED}",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _scores(origin: Mapping[str, Any], results: Mapping[str, Any]) -> str:
    role = "adapted to, without its labels" if results.get("adaptation") else "held out"
    scored = {f"{name}, {role}": own for name, own in results.get("targets", {}).items()}
    if validation := origin.get("screening", {}).get("validation"):
        scored["The sources' validation split"] = validation
    if not scored:
        return "Its record has no scores."
    rows = [
        [title, str(own["count"]), *(metrics.percent(own.get(key)) for key in metrics.TITLES)]
        for title, own in scored.items()
    ]
    return _table(["In percent", "Photographs", *metrics.TITLES.values()], rows)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [
        map(paper_tables.escape_markdown, row) for row in (header, ["---"] * len(header), *rows)
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
