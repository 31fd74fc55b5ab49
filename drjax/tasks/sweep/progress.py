"""How far one of a sweep's runs has come, as its folder shows."""

from pathlib import Path

from drjax.runtime import run_folder

FAILURE = "failure.txt"  # In a run's folder: the reason, and then the traceback


def is_finished(folder: Path) -> bool:
    """Every task writes its metrics last."""
    return (folder / run_folder.METRICS).exists()


def failure(folder: Path) -> str:
    """Why its last attempt failed, if it did."""
    path = folder / FAILURE
    return path.read_text(encoding="utf-8").partition("\n")[0] if path.exists() else ""
