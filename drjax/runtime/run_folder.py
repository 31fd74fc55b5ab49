"""The names in a run's folder, and where a result is in a folder that the user gives."""

from pathlib import Path

CONFIG, SPLIT, HISTORY = "config.json", "split.csv", "history.json"
PREDICTIONS, METRICS, REPORT = "predictions.csv", "metrics.json", "report.html"
CHECKPOINTS, MODEL, SYNTHETIC_USED = "checkpoints", "model", "synthetic.csv"
CONTENTS, UNLABELLED_USED, FIGURES = "contents.json", "unlabelled.csv", "figures"
# Of SimCLR
BACKBONE = "backbone.safetensors"
# Of DR-Aug
TUNED_MODELS, SYNTHETIC, SHEET = "models", "synthetic", "sheet.png"
# Of a stream
ADAPTER, JOURNAL, ADAPTED = "adapter.safetensors", "journal", "adapted"
# Of a sweep
RUNS, STAGES, RESAMPLES, STALE = "runs", "stages", "resamples", "stale"
TABLES = "tables"
RESULTS, SEARCH, MARKDOWN, LATEX = "results.csv", "search.csv", "table.md", "table.tex"
# A pipeline has a folder for each of these tasks.
_TASK_OF = {BACKBONE: "simclr", TUNED_MODELS: "draug", SYNTHETIC: "draug"}


def find(given: Path, result: str) -> Path:
    """Returns the `result` in a run's folder or in a pipeline's, or else `given` itself."""
    places = [given / result]
    if result in _TASK_OF:
        places.append(given / _TASK_OF[result] / result)
    return next((place for place in places if place.exists()), given)
