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
