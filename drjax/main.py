"""The command line. Each task is imported only when called, which keeps `--help` quick."""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import drjax
from drjax import allocator, errors, files

_USAGE = """drjax --config FILE[:PRESET] [--config.KEY=VALUE ...] [--workdir DIR] [--hosts auto]
       drjax prepare DATA
       drjax predict PHOTOS... [--model RUN] --out grades.csv [--report]
       drjax evaluate grades.csv --labels labels.csv --out DIR
       drjax export [RUN] --out model.onnx"""
_EXAMPLES = """examples:
  drjax predict photos/ --out grades.csv --report
  drjax --config=configs/dgadr.py        a demo on phantom eyes, with no data or network
  drjax --config=configs/dgadr.py:cpu --config.data.root=DATA --config.data.target=idrid
  drjax --config=configs/gues.py:cpu --config.model=RUN --config.data.root=PHOTOS

drjax is research software, not a medical device."""
_MODEL = "a run's folder, or its model folder (default: the built-in grader)"
_COLUMNS = "the labels' headings, if unusual: image=Photo,grade=Stage,patient=No"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise errors.DrjaxError(f"{message}; see {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        allocator.restart()
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    commands = {"prepare": _prepare, "predict": _predict, "evaluate": _evaluate, "export": _export}
    try:
        if arguments[0] in commands:
            commands[arguments[0]](arguments[1:])
        elif arguments[0].startswith("-"):
            _experiment(arguments)
        else:
            raise errors.unknown("command", arguments[0], [*commands, "--config"])
    except (errors.DrjaxError, OSError) as error:
        print("drjax: error:", *str(error).splitlines(), file=sys.stderr)
        return 1
    except errors.Stopped:
        print("drjax: stopped by SIGTERM; the same command resumes a run", file=sys.stderr)
        return 143
    except KeyboardInterrupt:
        print("drjax: interrupted; the same command resumes a run", file=sys.stderr)
        return 130
    return 0


def _experiment(arguments: list[str]) -> None:
    parser = _Parser(
        prog="drjax",
        usage=_USAGE,
        description="Train a diabetic retinopathy grader, or adapt a stream of photographs to one.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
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
    keys = {match[1] for word in arguments if (match := re.match(r"--config\.([^=]+)", word))}
    for key in sorted(keys):
        parser.add_argument(f"--config.{key}", dest=f"config.{key}")
    values = vars(parser.parse_args(arguments))
    overrides = {key: values[f"config.{key}"] for key in sorted(keys)}
    if values["hosts"] is not None:
        from drjax import hosts

        hosts.join(values["hosts"])
    drjax.run(values["config"], workdir=values["workdir"], overrides=overrides)


def _prepare(arguments: list[str]) -> None:
    parser = _Parser(
        prog="drjax prepare",
        description="Read, crop, cache and audit photographs, and tell what was found.",
        allow_abbrev=False,
    )
    parser.add_argument("data", metavar="DATA", help="a folder of domains, or one domain")
    parser.add_argument("--out", type=files.local, help="for the report (default: one in runs/)")
    parser.add_argument(
        "--domains", default="", help="which to read, between commas (default: all)"
    )
    parser.add_argument("--columns", default="", help=_COLUMNS)
    parser.add_argument("--image-size", type=int, default=224, help="the network's (default: 224)")
    parser.add_argument(
        "--tfds", metavar="DEST", help="also write TFDS data sets: a folder or gs://"
    )
    values = parser.parse_args(arguments)
    from drjax.tasks import prepare, runtime

    runtime.start(needs_devices=False)
    prepare.run(
        values.data, values.out, values.domains, values.columns, values.image_size, values.tfds
    )


def _predict(arguments: list[str]) -> None:
    parser = _Parser(prog="drjax predict", description="Grade photographs.", allow_abbrev=False)
    parser.add_argument("photos", nargs="+", metavar="PHOTOS", help="files, or folders to search")
    parser.add_argument("--model", metavar="RUN", help=_MODEL)
    parser.add_argument("--out", required=True, type=files.local, help="the CSV file to write")
    parser.add_argument(
        "--report",
        nargs="?",
        const="",
        metavar="PAGE.html",
        help="also write a page, most urgent photographs first (default: beside the CSV file)",
    )
    parser.add_argument(
        "--precision",
        default="float32",
        help="float32 (the default), bfloat16, float16, or auto for the device's fastest",
    )
    values = parser.parse_intermixed_args(arguments)
    from drjax.tasks import predict, runtime

    runtime.start()
    report = (
        values.report
        if values.report is None
        else files.local(values.report or f"{values.out.parent / values.out.stem}.html")
    )
    predict.run(values.photos, values.model, values.out, report, values.precision)


def _evaluate(arguments: list[str]) -> None:
    parser = _Parser(prog="drjax evaluate", description="Score grades.", allow_abbrev=False)
    parser.add_argument("grades", type=files.local, help="CSV: image, grade, and p0 to p4 for AUC")
    parser.add_argument("--labels", type=files.local, help="a label file, or a domain's folder")
    parser.add_argument(
        "--unadapted", type=files.local, help="the same photographs' grades before adaptation"
    )
    parser.add_argument("--columns", default="", help=_COLUMNS)
    parser.add_argument(
        "--out", required=True, type=files.local, help="a folder for metrics.json and report.html"
    )
    values = parser.parse_args(arguments)
    from drjax.tasks import evaluate

    evaluate.run(values.grades, values.labels, values.unadapted, values.out, values.columns)


def _export(arguments: list[str]) -> None:
    parser = _Parser(prog="drjax export", description="Write a grader as ONNX.", allow_abbrev=False)
    parser.add_argument("model", nargs="?", metavar="RUN", help=_MODEL)
    parser.add_argument("--out", required=True, type=files.local, help="the .onnx file to write")
    values = parser.parse_args(arguments)
    from drjax.tasks import export, runtime

    runtime.start()
    export.run(values.model, values.out)


if __name__ == "__main__":
    sys.exit(main())
