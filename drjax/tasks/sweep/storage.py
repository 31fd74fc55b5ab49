"""Where a sweep's machines meet: in a folder that they share, or in a bucket."""

import contextlib
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import filelock

from drjax.report import domain_figures
from drjax.runtime import buckets, console, files, run_folder, run_mirror
from drjax.tasks.sweep import design

_POLL_SECONDS = 20
_FOR_THE_TABLES = (
    run_folder.CONFIG,
    run_folder.CONTENTS,
    run_folder.SPLIT,
    run_folder.HISTORY,
    run_folder.PREDICTIONS,
    run_folder.METRICS,
    f"{run_folder.FIGURES}/{domain_figures.TSNE}.csv",
    design.FAILURE,
)


class Folder:
    """Any machine may do a run that it needs, and a lock keeps the others out meanwhile."""

    has_locks = True

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def refresh(self, runs: Iterable[design.Run]) -> bool:
        """Learns what other machines have done. Returns whether that has finished a run."""
        return False

    def publish(self) -> None:
        """Makes the sweep's own files known to the others."""

    def is_own(self, run: design.Run) -> bool:
        return True

    def wait_for(self, run: design.Run) -> None:
        """Returns when a run that is not this machine's own has finished or failed."""
        console.say(f"Waiting for another shard to do {run.folder.relative_to(self.folder)}.")
        while not (self.refresh([run]) or run.failure):
            time.sleep(_POLL_SECONDS)

    @contextlib.contextmanager
    def turn(self, run: design.Run) -> Iterator[None]:
        """Within it, this machine alone works in the run's folder, and has what the run needs."""
        run.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(run.folder / ".turn")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            console.say(f"Waiting for another process, which is working in {run.folder}.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


class Bucket(Folder):
    """A bucket has no locks, so each run has one owner among the machines, which alone writes it.

    The folder is a temporary copy. It has whole runs only while they are worked on or needed, and
    of the others only what the tables need.
    """

    has_locks = False

    def __init__(self, folder: Path, own: Collection[Path]) -> None:
        super().__init__(folder)
        self._own = own
        self._whole: set[Path] = set()
        self._top = buckets.SweepCopy(run_mirror.original(folder), folder)

    def refresh(self, runs: Iterable[design.Run]) -> bool:
        unfinished = {run.folder: run for run in runs if not run.is_finished}
        for folder in unfinished:
            shutil.rmtree(folder, ignore_errors=True)
            buckets.RunCopy(run_mirror.original(folder), folder, only=_FOR_THE_TABLES)
        return any(run.is_finished for run in unfinished.values())

    def publish(self) -> None:
        self._top.upload()

    def is_own(self, run: design.Run) -> bool:
        return run.folder in self._own

    @contextlib.contextmanager
    def turn(self, run: design.Run) -> Iterator[None]:
        for need in run.needs:
            if need.is_finished and need.folder not in self._whole:
                buckets.RunCopy(run_mirror.original(need.folder), need.folder)
                self._whole.add(need.folder)
        shutil.rmtree(run.folder, ignore_errors=True)
        run.folder.mkdir(parents=True)
        with run_mirror.in_bucket(run.folder):
            yield
        shutil.rmtree(run.folder / run_folder.MODEL, ignore_errors=True)  # Hundreds fill a disk.


def of(folder: Path, own: Collection[Path]) -> Folder:
    """`own` has the folders of the runs that are this machine's to do, where nothing locks."""
    is_bucket = files.is_bucket(run_mirror.original(folder))
    return Bucket(folder, own) if is_bucket else Folder(folder)
