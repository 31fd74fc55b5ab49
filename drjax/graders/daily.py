"""Screens a folder: grades what is new in it, and gives each photograph and visit an outcome."""

import collections
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from drjax import records
from drjax.data.images import photographs
from drjax.graders import drift, ensembles, gradebook, model, outside
from drjax.runtime import console, files
from drjax.screening import examination, flaws, intake, ledger, outcomes, visits

_CHANGED = "changed while being read"
AnyGrader = model.Grader | outside.CalledGrader


class SavedGrader(NamedTuple):
    grader: AnyGrader
    digest: str  # Of all that its answers depend on


class Screened(NamedTuple):
    grades: pd.DataFrame  # One row per photograph
    visits: pd.DataFrame  # As `visits.table` gives it
    digests: list[str]  # Of each photograph's file, if it was read
    num_new: int  # How many files were examined, and not found in the ledger
    drift: str = ""  # A warning


def screen(members: Sequence[SavedGrader], taken: intake.Intake, known: ledger.Ledger) -> Screened:
    """With one grader, or the mean of several."""
    graders = [member.grader for member in members]
    wanted = [path for path, status in zip(taken.paths, taken.statuses, strict=True) if not status]
    digests = dict(zip(wanted, known.digests(wanted), strict=True))
    of_each, new_to_each = zip(*(_results(x, taken, digests, known) for x in members), strict=True)
    results = [ensembles.result(of_file) for of_file in zip(*of_each, strict=True)]
    graded = [result for result in results if result["status"] == records.OK]
    check_names = {name for grader in graders for name in grader.check_names}
    answers = model.Answers(
        np.array([x["probabilities"] for x in graded], np.float32).reshape(-1, records.NUM_GRADES),
        {name: np.array([x["checks"][name] for x in graded]) for name in check_names},
    )
    images, statuses = [x.as_posix() for x in taken.paths], [x["status"] for x in results]
    decision = ensembles.decision([grader.decision for grader in graders])
    grades = gradebook.screened(images, statuses, answers, decision)
    decided = outcomes.of_photographs(grades, [x.get("flaw", "") for x in results])
    rows = pd.concat([grades, taken.who, decided], axis=1)
    by_visit = visits.table(rows)
    parts = [grades, decided]
    if any(taken.who["patient"]):
        of_patient = visits.beside_photographs(rows, by_visit)
        parts = [grades, rows[["patient", "eye"]], of_patient, rows["visit"], decided]
    table = pd.concat(parts, axis=1)
    if "oedema" in table:  # Last, so that the other columns have one place with any model
        table["oedema"] = table.pop("oedema")
    warnings = [
        _drift(grader, own, table["outcome"].to_numpy(), is_new)
        for grader, own, is_new in zip(graders, of_each, new_to_each, strict=True)
    ]
    return Screened(
        table,
        by_visit,
        [digests.get(path, "") for path in taken.paths],
        num_new=int(np.any(new_to_each, 0).sum()),
        drift=next(filter(None, warnings), ""),
    )


def _drift(
    grader: AnyGrader, results: list[dict[str, Any]], decided: np.ndarray, is_new: np.ndarray
) -> str:
    """Of the new photographs if they are enough, as a folder's old ones would hide a change."""
    has_sketch = np.array(["sketch" in result for result in results], bool)
    for chosen in is_new, np.ones_like(is_new):
        places = np.flatnonzero(chosen & has_sketch)
        if len(places) >= drift.MIN_PHOTOGRAPHS:
            shares = (float(np.mean(decided[chosen] == x)) for x in (records.REFER, records.RETAKE))
            sketches = np.array([results[place]["sketch"] for place in places])
            return drift.warning(grader.summaries, drift.summarize(sketches, *shares))
    return ""


def _results(
    saved: SavedGrader, taken: intake.Intake, digests: dict[Path, str], known: ledger.Ledger
) -> tuple[list[dict[str, Any]], np.ndarray]:
    """For each file its `status`, and any `flaw`, `probabilities`, `checks` and `sketch`.

    Also whether it is new.
    """
    edition = files.digest_of([saved.digest, metadata.version("drjax"), flaws.EDITION])
    found = {path: known.get("result", edition, digest) for path, digest in digests.items()}
    new = [path for path, result in found.items() if result is None]
    for path, result in _grade(saved.grader, taken, new):
        # A file that could not be read may be next time, as when a decoder has been installed.
        was_examined = result["status"] in (records.OK, *flaws.REMEDIES)
        if was_examined and known.digests([path]) != [digests[path]]:
            result = {"status": _CHANGED}
        elif was_examined and digests[path]:
            known.put("result", edition, digests[path], value=result)
        found[path] = result
    is_new = pd.Index(taken.paths).isin(new)
    results = [
        {"status": status} if status else found[path]
        for path, status in zip(taken.paths, taken.statuses, strict=True)
    ]
    return results, is_new


def _grade(
    grader: AnyGrader, taken: intake.Intake, paths: list[Path]
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Gives each result as soon as its batch is done."""
    waiting: collections.deque[tuple[Path, str]] = collections.deque()
    ungraded: collections.deque[tuple[Path, dict[str, Any]]] = collections.deque()

    def crops() -> Iterator[np.ndarray]:
        size = grader.crop_size
        seen = photographs.in_parallel(
            lambda x: examination.examine(taken.source(x), size, grader.kinds), paths
        )
        for path, (status, flaw, pixels) in zip(
            paths, console.progress(seen, "Grading", len(paths), "photograph"), strict=True
        ):
            if pixels is None:
                ungraded.append((path, {"status": status}))
            else:
                waiting.append((path, flaw))
                yield pixels

    for answers in grader.answer_by_batch(crops()):
        for number, probabilities in enumerate(answers.probabilities.tolist()):
            path, flaw = waiting.popleft()
            checks = {name: float(scores[number]) for name, scores in answers.checks.items()}
            result = {"status": records.OK, "flaw": flaw, "checks": checks}
            if grader.summaries:
                result["sketch"] = answers.sketches[number].astype(float).round(5).tolist()
            yield path, result | {"probabilities": probabilities}
        while ungraded:
            yield ungraded.popleft()
    yield from ungraded
