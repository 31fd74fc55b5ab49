"""What the commands' arguments have in common."""

import argparse
from typing import NoReturn

from drjax import errors


class Parser(argparse.ArgumentParser):
    """It takes no abbreviations, and a mistake is told in one line like any other."""

    def __init__(self, command: str, description: str) -> None:
        super().__init__(f"drjax {command}".strip(), description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise errors.DrjaxError(f"{message}; see {self.prog} --help")


class Once(argparse.Action):
    """For a flag that a user may repeat in the belief that all its values count."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            parser.error(f"{option_string} is given twice, and this command takes one")
        setattr(namespace, self.dest, values)
