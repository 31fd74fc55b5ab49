"""`drjax --config`: runs any task. Its help is the program's, so it imports nothing heavy."""

import argparse
import re
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from drjax import errors
from drjax.commands.arguments import Parser
from drjax.config import loading
from drjax.runtime import files

_USAGE = """drjax --config FILE[:PRESET] [--config.KEY=VALUE ...] [--workdir DIR] [--plan]
       drjax prepare DATA
       drjax predict PHOTOS... [--model RUN] --out grades.csv [--report]
       drjax serve --data DIR [--model RUN] [--watch FOLDER]
       drjax token --data DIR --role ROLE
       drjax calibrate PHOTOS [--labels labels.csv] [--model RUN] --out DIR
       drjax evaluate grades.csv --labels labels.csv --out DIR
       drjax export [RUN] --out model.onnx
       drjax import CHECKPOINT --outputs KIND --out DIR
       drjax publish RUN --to OWNER/NAME"""
_EXAMPLES = """examples:
  drjax predict photos/ --out grades.csv --report
  drjax --config=configs/dgadr.py        a demo on phantom eyes, with no data or network
  drjax --config=configs/dgadr.py:cpu --config.data.root=DATA --config.data.target=idrid
  drjax --config=configs/gues.py:cpu --config.model=RUN --config.data.root=PHOTOS

drjax is research software, not a medical device."""


def make_parser() -> Parser:
    parser = Parser(
        "", "Train a diabetic retinopathy grader, or adapt a stream of photographs to one."
    )
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:PRESET]",
        help="configs/{dgadr,erm,simclr,draug,pipeline,gues,sweep,...}.py, or your own",
    )
    parser.add_argument(
        "--workdir", metavar="DIR", help="the run's folder or gs:// path (default: one in runs/)"
    )
    parser.add_argument(
        "--hosts",
        help="to run on several: auto on a TPU pod or under Slurm, or ADDRESS:PORT,COUNT,INDEX",
    )
    parser.add_argument(
        "--plan",
        action="store_true",
        help="train nothing: check the config and its data, and estimate hours and memory",
    )
    return parser


def main(arguments: list[str]) -> None:
    parser = make_parser()
    keys = {match[1] for word in arguments if (match := re.match(r"--config\.([^=]+)", word))}
    for key in sorted(keys):
        parser.add_argument(f"--config.{key}", dest=f"config.{key}")
    values = vars(parser.parse_args(arguments))
    overrides = {key: values[f"config.{key}"] for key in sorted(keys)}
    if values["plan"]:
        errors.require(not values["hosts"], "--plan needs only one host; leave --hosts out")
        _show_plan(values["config"], values["workdir"], overrides)
    else:
        run(values["config"], values["workdir"], overrides, values["hosts"])


def _show_plan(config: str, workdir: str | None, overrides: Mapping[str, Any]) -> None:
    experiment = loading.load(config, overrides)
    from drjax.runtime import platforms
    from drjax.tasks import dispatch

    platforms.start()
    dispatch.show_plan(experiment, workdir)


def run(
    config: files.PathLike | ConfigDict,
    workdir: files.PathLike | None,
    overrides: Mapping[str, Any],
    other_hosts: str | None = None,
    callback: Callable[[str, int, dict[str, float]], object] | None = None,
) -> dict[str, Any]:
    experiment = loading.load(config, overrides)
    # After the config's checks, as these take seconds
    from drjax.runtime import hosts, platforms
    from drjax.tasks import dispatch
    from drjax.training import history

    if other_hosts is not None:
        hosts.join(other_hosts)
    platforms.start()
    with history.reporting_to(callback):
        return dispatch.run(experiment, workdir)
