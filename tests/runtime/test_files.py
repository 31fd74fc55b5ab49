import errno
from pathlib import Path
from unittest import mock

import pytest

from drjax import errors
from drjax.runtime import files


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    files.write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), files.atomic(path) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_json_of_another_version_is_refused(tmp_path):
    files.write_json(tmp_path / "a.json", {"x": 1}, version=2)
    assert files.read_json(tmp_path / "a.json", version=2) == {"x": 1}
    with pytest.raises(errors.DrjaxError, match=r"format version 2.*upgrade"):
        files.read_json(tmp_path / "a.json", version=1)


def test_a_table_that_is_open_in_excel_is_named_and_kept(tmp_path):
    """Windows refuses to open such a file for writing, and to replace it."""
    path, denied = tmp_path / "grades.csv", PermissionError(errno.EACCES, "Access is denied")
    files.write_text(path, "old")
    refused = pytest.raises(errors.DrjaxError, match=r"grades\.csv is .* open in .*Excel")
    with mock.patch.object(Path, "open", side_effect=denied), refused:
        files.require_writable(path, "choose another")
    with mock.patch.object(Path, "replace", side_effect=denied), refused:
        files.write_text(path, "new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_read_only_folder_is_tried_once_as_on_windows(tmp_path):
    """There `os.access` calls every folder writable, and `tempfile` then tries name after name."""
    denied = [PermissionError(errno.EACCES, "Access is denied"), AssertionError("tried again")]
    with (
        mock.patch("os.name", "nt"),
        mock.patch("os.open", side_effect=denied),
        pytest.raises(errors.DrjaxError, match=r"cannot write .*denied.*; choose another"),
    ):
        files.require_writable(tmp_path / "grades.csv", "choose another")
