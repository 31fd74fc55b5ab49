"""Whether a run's inputs are still what they were, and its results still whole.

`contents.json` has the checksums of the user's code and files that the config names, and of the
finished results. `split.csv` has the sources' labels.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from drjax import errors, records
from drjax.config import keys
from drjax.data import domains, manifest
from drjax.data.labels import columns, grades, tables
from drjax.evaluation import scoring
from drjax.models import weights
from drjax.runtime import files, run_folder, user_code
from drjax.tasks import inputs

FORMAT_VERSION = 1
_CODE = "method.name", "network.head", "model", "adapter"
_FILES = (
    "network.backbone",
    "network.start",
    "method.teacher",
    "findings.oedema",
    "findings.lesions",
    "screening.quality_labels",
)
_RESULTS = run_folder.SPLIT, run_folder.PREDICTIONS, run_folder.REPORT, run_folder.MODEL


def record(folder: Path, config: ConfigDict, is_finished: bool = False) -> None:
    """A stream's and a sweep's results are written anew by every command, so they have no sums."""
    path = folder / run_folder.CONTENTS
    if is_finished and path.exists():  # The code may have been edited while it ran.
        given = _stored(folder)["inputs"]
    else:
        given = dict(_named_inputs(config))
    has_results = is_finished and config.task not in ("adapt", "sweep")
    names = [name for name in files.below(folder) if name.split("/")[0] in _RESULTS]
    results = {name: files.digest(folder / name) for name in names} if has_results else {}
    files.write_json(path, {"inputs": given, "results": results}, FORMAT_VERSION)


def require_whole(folder: Path) -> None:
    """Refuses a finished run whose results have been changed or lost."""
    for name, digest in _stored(folder)["results"].items():
        path = folder / name
        is_derived = name in (run_folder.PREDICTIONS, run_folder.REPORT)
        remedy = "delete it, and the command makes it again" if is_derived else "restore it"
        errors.require(
            path.is_file() and files.digest(path) == digest,
            f"{path} has been changed or lost since the run finished; {remedy}",
        )


def changed_input(folder: Path, config: ConfigDict) -> str:
    """Says which of the code and files that the config names has changed, if any has."""
    stored = _stored(folder)["inputs"]
    for name, digest in _named_inputs(config):
        if stored.get(name, digest) != digest:
            return f"{name} has changed"
    return ""


class Data:
    """The domains as they are now. Each is read once, however many runs are compared with it."""

    def __init__(self, settings: ConfigDict) -> None:
        self._domains, self._headings = inputs.find(settings), columns.parse(settings.columns)
        self._rows = functools.cache(self._read)

    def changed_sources(self, folder: Path, config: ConfigDict) -> str:
        """Says how the sources differ from those that the run was trained on, if they do."""
        path = folder / run_folder.SPLIT
        sheets = tables.read(path, lambda header: "sha256" in header) if path.exists() else []
        if not sheets or config.task not in ("grade", "pipeline", "draug"):
            return ""
        for name, then in sheets[0].groupby("domain"):
            if name not in self._domains:
                return f"the source {name} is gone"
            if change := _difference(then, self._rows(str(name)), path.stat().st_mtime):
                return f"in {name}, {change}"
        return ""

    def has_other_scores(self, folder: Path) -> bool:
        """Returns whether the targets' labels now give other scores than the finished run has."""
        stored = files.read_json(folder / run_folder.METRICS, scoring.FORMAT_VERSION)["targets"]
        for name, then in stored.items():
            if name in self._domains:
                path = folder / run_folder.PREDICTIONS
                now = scoring.score(path, self._domains[name], self._headings)
                if any(now[key] != then[key] for key in ("confusion", "left_out")):
                    return True
                if abs((now["auc"] or 0) - (then["auc"] or 0)) > 1e-9:
                    return True
        return False

    def _read(self, name: str) -> pd.DataFrame:
        return domains.read(self._domains[name], self._headings).rows


def _difference(then: pd.DataFrame, now: pd.DataFrame, since: float) -> str:
    """Says how a source's rows differ. Only files that have been written `since` are read."""
    old = {row.image: row for row in then.itertuples() if row.status != manifest.UNLISTED}
    new = {row.image.strip(): row for row in now.itertuples() if row.status != manifest.UNLISTED}
    if moved := sorted(old.keys() ^ new.keys()):
        return f"{len(moved)} photographs have been added or removed, such as {moved[0]}"
    labels = {image: max(row.grade, grades.BLANK) for image, row in new.items()}
    if regraded := [image for image in old if grades.parse(old[image].grade) != labels[image]]:
        return f"{len(regraded)} labels have changed, such as that of {regraded[0]}"
    for image, row in old.items():
        source = new[image].source
        if row.status == records.OK and isinstance(source, Path) and source.is_file():
            is_newer = source.stat().st_mtime > since
            if is_newer and files.digest(source) != row.sha256:
                return f"{image} is another picture now"
    return ""


def _stored(folder: Path) -> dict[str, dict[str, str]]:
    """An earlier release left no record."""
    path = folder / run_folder.CONTENTS
    return files.read_json(path, FORMAT_VERSION) if path.exists() else {"inputs": {}, "results": {}}


def _named_inputs(config: ConfigDict) -> Iterator[tuple[str, str]]:
    """Yields the code and files that the config names, where present, with their checksums."""
    values = keys.flatten(config.to_dict())
    references = [part for key in _CODE for part in values.get(key, "").split("+")]
    if weights.is_code(backbone := values.get("network.backbone", "")):
        references.append(backbone)
    for reference in references:
        if user_code.is_reference(reference) and (digest := user_code.digest(reference)):
            yield reference, digest
    for key in _FILES:
        for path in map(Path, keys.between_commas(str(values.get(key, "")))):
            if path.is_file():
                yield str(path), files.digest(path)
            elif path.is_dir() and key != "network.backbone":  # That would be a run of its own.
                top = run_folder.find(path, run_folder.MODEL)
                digests = [files.digest(top / name) for name in files.below(top)]
                yield str(path), files.digest_of(digests)
