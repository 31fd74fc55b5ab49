"""The manual's links, reference pages and commands. `mkdocs build` checks its anchors."""

import re
import runpy
import shlex
from pathlib import Path

from drjax.commands import arguments
from drjax.config import loading
from tests import manual

REPOSITORY = Path(__file__).parents[1]
PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
PAGES.append(REPOSITORY / "drjax/builtin/README.md")
OWN_FILES = "vrex.py", "net.py", "prototypes.py"


def test_the_reference_pages_are_up_to_date():
    for name, page in runpy.run_path(str(REPOSITORY / "docs/generate.py"))["PAGES"].items():
        stored = (REPOSITORY / "docs" / name).read_text()
        assert stored == page() + "\n", "run python docs/generate.py"


def test_every_link_leads_to_a_file():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text())
    ]
    assert len(links) > 100 and [link for link in links if not link.is_file()] == []


def commands():
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        for line in re.findall(
            r"(?m)^(?:drjax|python -m drjax\.main) ((?:--config|\w+ .*--).*)", text
        ):
            words = shlex.split(line, comments=True) if line.count("'") % 2 == 0 else []
            if words and (words[0].startswith("--") or words[0] in arguments.COMMANDS):
                yield words


def test_every_command_has_flags_and_keys_that_exist(tmp_path, monkeypatch):
    """The tutorial's commands and the worked examples are also run, by other tests."""
    monkeypatch.chdir(tmp_path)
    for name in OWN_FILES:
        manual.save(name, tmp_path)
    found = list(commands())
    assert len(found) > 50
    for first, *rest in found:
        if first in arguments.COMMANDS:
            arguments.COMMANDS[first]().parse_intermixed_args(rest)
        else:
            pairs = [word.partition("=") for word in rest if word.startswith("--config.")]
            values = {key.removeprefix("--config."): value for key, _, value in pairs}
            loading.load(first.removeprefix("--config="), values)
