"""`report.html`: one page that needs no other file, no script and no network."""

import base64
import inspect
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from PIL import Image

from drjax import records
from drjax.evaluation import metrics, referral
from drjax.report import leaderboard, text


class Shown(NamedTuple):
    """A figure as a page holds it."""

    name: str
    url: str
    caption: str
    is_wide: bool


class Insights(NamedTuple):
    roc: Mapping[str, Sequence[Shown]]  # By target. There is none without two grades.
    cases: Mapping[str, Mapping[str, Shown]]  # By target and heading
    domains: Sequence[Shown]


class Training(NamedTuple):
    origin: Mapping[str, Any]  # As in model.json
    settings: Mapping[str, Any]  # By dotted key
    sources: pd.DataFrame  # As in split.csv
    curves: Sequence[Shown]
    notes: Sequence[str] = ()  # From the audit
    stages: Sequence[str] = ()  # The subfolders of a pipeline
    insights: Insights | None = None


class Adaptation(NamedTuple):
    changes: Mapping[str, Any] | None  # As in metrics.json; None if no grader was called
    facts: Sequence[str]
    figures: Sequence[Shown]
    settings: Mapping[str, Any]  # By dotted key


def render(
    title: str,
    targets: Mapping[str, Any],
    training: Training | None = None,
    warning: str | None = None,
    outcomes: Mapping[str, Any] | None = None,
) -> str:
    return template("page.html").render(
        title=title,
        targets=targets,
        warning=warning,
        outcomes=outcomes or {},
        training=training,
        insights=training and training.insights,
        **(_of_training(training) if training else {}),
    )


def render_adaptation(
    title: str,
    targets: Mapping[str, Any],
    adaptation: Adaptation,
    warning: str | None = None,
    outcomes: Mapping[str, Any] | None = None,
) -> str:
    return template("adaptation.html").render(
        adaptation._asdict(), title=title, targets=targets, warning=warning, outcomes=outcomes or {}
    )


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture(image: Image.Image, quality: int = 88) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return data_url(buffer.getvalue(), "jpeg")


def components(origin: Mapping[str, Any]) -> str:
    """Returns which of the parts in DG-ADR's ablation a model was trained with."""
    switches = origin.get("components", {})
    return ", ".join(f"{name} {'on' if is_on else 'off'}" for name, is_on in switches.items())


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=_no_method,
    )
    environment.filters["percent"] = metrics.percent
    environment.globals.update(records=records, metrics=metrics, referral=referral, warning=None)
    environment.globals.update(text=text, grade_names=records.GRADE_NAMES)
    return environment.get_template(name)


def render_stage(
    title: str,
    settings: Mapping[str, Any],
    is_demo: bool,
    facts: Sequence[str],
    figures: Sequence[Shown],
) -> str:
    """`settings` are by dotted key."""
    warning = is_demo and records.DEMO
    return template("stage.html").render(
        title=title, warning=warning, facts=facts, figures=figures, settings=settings
    )


def render_sweep(
    title: str,
    board: leaderboard.Board,
    results: pd.DataFrame,
    curves: Mapping[str, Shown],
    figures: Sequence[Shown],
    settings: Mapping[str, Any],
) -> str:
    """`results` is as in results.csv. `curves` has one figure for each method."""
    runs = results.astype(object).where(results.notna(), None)
    return template("sweep.html").render(
        title=title,
        warning=board.is_demo and records.DEMO,
        board=board,
        leaderboard=leaderboard,
        headline=metrics.TITLES | leaderboard.RATES,
        bars={key: _bars(board, key) for key in leaderboard.TITLES},
        runs={row: part.to_dict("records") for row, part in runs.groupby("row", sort=False)},
        missing=runs[runs["status"] != records.OK].to_dict("records"),
        curves=curves,
        figures=figures,
        settings=settings,
    )


def _of_training(training: Training) -> dict[str, Any]:
    sources, is_used = training.sources, training.sources["status"] == records.OK
    by_grade = pd.crosstab(sources["domain"] + ", " + sources["split"], sources["grade"][is_used])
    by_grade = by_grade.reindex(columns=range(records.NUM_GRADES), fill_value=0)
    by_grade.columns = [f"{grade} {name}" for grade, name in enumerate(records.GRADE_NAMES)]
    return {
        "sources": by_grade.assign(All=by_grade.sum(axis=1)),
        "left_out": sources[~is_used].groupby(["domain", "status"]).size(),
        "components": components(training.origin),
    }


def _no_method(value: object) -> object:
    """In a template, `counts.clear` is the dict's method, which would be printed as such."""
    if inspect.isroutine(value):
        raise TypeError(f"a template prints {value}; write the key in brackets")
    return value


def _bars(board: leaderboard.Board, key: str) -> dict[str, dict[str, float]]:
    """Returns the last column's intervals by line, in percent of a width whose middle is zero."""
    entries = {line.name: line.entries[-1].get(key) for line in board.lines}
    intervals = {
        name: {end: value for end, value in entry.difference.items() if value is not None}
        for name, entry in entries.items()
        if entry and entry.difference and None not in entry.difference.values()
    }
    reach = max((abs(end) for ends in intervals.values() for end in ends.values()), default=0) or 1
    return {
        name: {end: round(50 + 47 * value / reach, 1) for end, value in ends.items()}
        for name, ends in intervals.items()
    }
