"""The worked examples of docs/extending.md, as the files that a reader would save."""

import re
from pathlib import Path

_PAGE = Path(__file__).parents[1] / "docs/extending.md"


def save(name, folder):
    code = re.search(rf"(?s)as `{name}`\.\s+```python\n(.*?)```", _PAGE.read_text())[1]
    assert code.count("\n") < 45, "an example is to be short"
    (folder / name).write_text(code)
    return folder / name
