"""What the commands' arguments have in common."""

import argparse
from typing import NoReturn

from drjax import errors

MODEL_HELP = "a run's folder, or a model's (default: builtin, the built-in grader)"
COLUMNS_HELP = "the labels' headings, if unusual, and scale: image=Photo,grade=Stage,scale=1-5"


class Parser(argparse.ArgumentParser):
    """It takes no abbreviations, and a mistake is told in one line like any other."""

    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"drjax {command}".strip(), description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise errors.DrjaxError(f"{message}; see {self.prog} --help")
