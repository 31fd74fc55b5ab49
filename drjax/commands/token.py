"""`drjax token`: prints a token for the service's API, and nothing else."""

import argparse
import contextlib

from drjax.commands import arguments

with arguments.needing_extra("serve"):
    from drjax.service import accounts, store

ACTOR = "the command line"


def main(values: argparse.Namespace) -> None:
    with contextlib.closing(store.Store(values.data)) as opened, opened.writing() as db:
        token = accounts.make_token(db, ACTOR, values.role, values.name)
    print(token)
