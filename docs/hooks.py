"""Lets the site follow the links that leave `docs/`, which work as they are on a code host.

The README becomes the first page. Any other file that a page links to gets a page under `source/`.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

_DOCS = Path(__file__).resolve().parent
_REPOSITORY = _DOCS.parent
_LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")  # The path in a relative link
_originals: dict[str, Path] = {}  # By their pages' paths in the site


def on_files(files: Files, config: Any) -> Files:
    waiting = [_REPOSITORY / "README.md", *_DOCS.glob("*.md")]
    _originals.clear()
    while waiting:
        path = waiting.pop()
        if _place(path) in _originals or not path.is_file():  # MkDocs reports what is missing.
            continue
        _originals[_place(path)] = path
        if path.suffix == ".md":
            waiting += [(path.parent / link).resolve() for link in _LINK.findall(path.read_text())]
        if not path.is_relative_to(_DOCS):
            inclusion = InclusionLevel.NOT_IN_NAV
            files.append(
                File.generated(config, _place(path), content=_page(path), inclusion=inclusion)
            )
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    original = _originals[page.file.src_uri]

    def moved(link: re.Match[str]) -> str:
        target = _place((original.parent / link[0]).resolve())
        return os.path.relpath(target, Path(page.file.src_uri).parent)

    return _LINK.sub(moved, markdown) if original.suffix == ".md" else markdown


def _place(path: Path) -> str:
    if path.is_relative_to(_DOCS):
        return path.relative_to(_DOCS).as_posix()
    name = path.relative_to(_REPOSITORY).as_posix()
    return "index.md" if name == "README.md" else f"source/{name.removesuffix('.md')}.md"


def _page(path: Path) -> str:
    text = path.read_text()
    if path.suffix == ".md":
        return text
    if path.suffix == ".ipynb":
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
        return "\n\n".join(
            own if kind == "markdown" else f"```python\n{own}\n```" for kind, own in cells
        )
    return f"# `{path.relative_to(_REPOSITORY)}`\n\n````{path.suffix[1:]}\n{text}````\n"
