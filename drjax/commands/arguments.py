"""Each subcommand's arguments. They are apart from the commands, so that help imports nothing."""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from typing import NoReturn

from drjax import errors
from drjax.runtime import files

_MODEL = "a run's folder, a model's, hf:OWNER/NAME or an exported .onnx file (default: builtin)"
_COLUMNS = "the labels' headings, if unusual, and scale: image=Photo,grade=Stage,scale=1-5"
_UNWEIGHTED = "count each label once, even if the share labelled differs by outcome"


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


def prepare() -> Parser:
    parser = Parser("prepare", "Read, crop, cache and audit photographs, and tell what was found.")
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
    parser.add_argument(
        "--labels", action=Once, type=files.local, help="one domain's labels, if not in its folder"
    )
    return parser


def predict() -> Parser:
    parser = Parser("predict", "Grade photographs.")
    parser.add_argument("photos", nargs="+", metavar="PHOTOS", help="files, or folders to search")
    parser.add_argument(
        "--model",
        action="append",
        metavar="RUN",
        help=f"{_MODEL}; repeat it for the mean of several",
    )
    parser.add_argument(
        "--grader",
        metavar="FILE.py:NAME",
        help="the function, if --model is the calibration of one",
    )
    parser.add_argument("--out", required=True, type=files.local, help="the CSV file to write")
    parser.add_argument(
        "--patients", type=files.local, help="also write a CSV file with a row for each visit"
    )
    parser.add_argument(
        "--names",
        action="append",
        metavar="PATTERN",
        help="what the paths say, such as '{patient}/{visit}/{eye}_*'; can be repeated",
    )
    parser.add_argument(
        "--eyes", metavar="left=WORD,right=WORD", help="further words for the two eyes"
    )
    parser.add_argument(
        "--ignore-columns",
        action="append",
        metavar="HEADING,...",
        help="tables' columns that say nothing of who or when, such as 'Notes,Photographer'",
    )
    parser.add_argument(
        "--report",
        nargs="?",
        const="",
        metavar="PAGE.html",
        help="also write a worklist, most urgent visits first (default: beside the CSV file)",
    )
    parser.add_argument(
        "--precision",
        default="float32",
        help="float32 (the default), bfloat16, float16, or auto for the device's fastest",
    )
    _add_code(parser)
    return parser


def calibrate() -> Parser:
    parser = Parser("calibrate", "Fit a grader to a camera, with or without labels.")
    parser.add_argument(
        "photos",
        nargs="+",
        type=files.local,
        metavar="PHOTOS",
        help="files or folders; or another grader's table, with p0 to p4",
    )
    parser.add_argument(
        "--labels",
        action=Once,
        type=files.local,
        help="the site's grades; without them, it anchors",
    )
    parser.add_argument(
        "--model",
        action=Once,
        metavar="RUN",
        help=f"{_MODEL}; or file.py:function",
    )
    parser.add_argument("--out", required=True, type=files.local, help="the new model's folder")
    parser.add_argument("--sensitivity", type=float, help="for referable eyes (default: 0.9)")
    parser.add_argument("--names", action="append", metavar="PATTERN", help="as for drjax predict")
    parser.add_argument("--unweighted", action="store_true", help=_UNWEIGHTED)
    parser.add_argument("--columns", default="", help=_COLUMNS)
    parser.add_argument(
        "--image-size", type=int, default=224, help="of a function's crops (default: 224)"
    )
    _add_code(parser)
    return parser


def evaluate() -> Parser:
    parser = Parser("evaluate", "Score grades.")
    parser.add_argument("grades", type=files.local, help="CSV: image, grade, and p0 to p4 for AUC")
    parser.add_argument(
        "--labels", action=Once, type=files.local, help="a label file, or a domain's folder"
    )
    parser.add_argument(
        "--unadapted", type=files.local, help="the same photographs' grades before adaptation"
    )
    parser.add_argument("--columns", default="", help=_COLUMNS)
    parser.add_argument(
        "--out", required=True, type=files.local, help="a folder for metrics.json and report.html"
    )
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also score each value of this column of either table, or each month or year",
    )
    parser.add_argument("--unweighted", action="store_true", help=_UNWEIGHTED)
    parser.add_argument(
        "--grades-scale", default="", metavar="SCALE", help="of GRADES, if it is not 0-4: 1-5"
    )
    return parser


def export() -> Parser:
    parser = Parser("export", "Write a grader as ONNX.")
    parser.add_argument(
        "model",
        nargs="?",
        metavar="RUN",
        help="a run's folder, or a model's (default: the built-in grader)",
    )
    parser.add_argument("--out", required=True, type=files.local, help="the .onnx file to write")
    parser.add_argument(
        "--float32",
        action="store_true",
        help="leave out any int8 quantization, which only ONNX Runtime has",
    )
    _add_code(parser)
    return parser


def importing() -> Parser:
    parser = Parser("import", "Convert another grader or backbone, without running its code.")
    parser.add_argument(
        "checkpoint",
        type=files.local,
        metavar="CHECKPOINT",
        help="a PyTorch or safetensors file, or a Hugging Face folder",
    )
    parser.add_argument(
        "--out",
        required=True,
        type=files.local,
        help="a new folder; or a .safetensors file, for the backbone alone",
    )
    parser.add_argument("--head", type=files.local, help="a second file, with the head")
    parser.add_argument(
        "--outputs",
        default="",
        choices=["softmax", "cumulative", "regression"],
        help="what the head gives, if the file does not say: one output for each grade, one for "
        "each 'at least this grade', or the grade as a number",
    )
    parser.add_argument(
        "--classes",
        default="",
        metavar="NAMES",
        help="a softmax's outputs in their order, if the file does not name them: 0,1,2,3,4, or "
        "Mild,Moderate,No_DR,Proliferate_DR,Severe",
    )
    parser.add_argument(
        "--cuts", default="", help="where a regression's grades begin (default: 0.5,1.5,2.5,3.5)"
    )
    parser.add_argument(
        "--pooling", default="", choices=["token", "mean"], help="what a transformer's head reads"
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="NAME",
        help="tensors that grading does not use",
    )
    parser.add_argument("--part", default="", help="only the tensors under this name, as teacher")
    parser.add_argument("--image-size", type=int, help="at which it graded (default: 224)")
    parser.add_argument("--seen", default="", help="the domains it was trained on, between commas")
    return parser


def publish() -> Parser:
    parser = Parser("publish", "Upload a model and its card to the Hugging Face hub.")
    parser.add_argument("model", metavar="RUN", help="a run's folder, or a model's")
    parser.add_argument(
        "--to", action=Once, required=True, metavar="OWNER/NAME", help="the repository"
    )
    parser.add_argument("--public", action="store_true", help="let anyone download it")
    _add_code(parser)
    return parser


def serve() -> Parser:
    parser = Parser("serve", "Receive photographs, grade them, and have readers sign the results.")
    _add_data(parser)
    parser.add_argument(
        "--model", action=Once, metavar="RUN", help=f"{_MODEL}; or file.py:function"
    )
    parser.add_argument(
        "--image-size", type=int, default=224, help="of a function's crops (default: 224)"
    )
    parser.add_argument("--grader", metavar="FILE.py:NAME", help="as for drjax predict")
    _add_code(parser)
    parser.add_argument(
        "--sample",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="of the cleared visits that readers see too (default: 0.1)",
    )
    add = parser.add_argument_group("pages and API").add_argument
    add("--host", default="127.0.0.1", help="beyond this machine it needs TLS (default: 127.0.0.1)")
    add("--port", type=int, default=8420, help="(default: 8420)")
    add("--certificate", type=files.local, metavar="PEM", help="for TLS")
    add("--key", type=files.local, metavar="PEM", help="the certificate's")
    add("--behind-proxy", action="store_true", help="a proxy in front of it provides TLS")
    add = parser.add_argument_group("a watched folder").add_argument
    add("--watch", action=Once, type=files.local, metavar="FOLDER", help="take what appears there")
    add("--names", action="append", metavar="PATTERN", help="as for drjax predict")
    add("--eyes", metavar="left=WORD,right=WORD", help="as for drjax predict")
    add("--ignore-columns", action="append", metavar="HEADING,...", help="as for drjax predict")
    add = parser.add_argument_group("DICOM").add_argument
    add("--dicom-port", type=int, metavar="PORT", help="receive photographs on it")
    add("--dicom-from", action="append", metavar="TITLE[@IP]", help="a sender; can be repeated")
    add("--dicom-host", metavar="HOST", help="to listen on (default: that of --host)")
    add("--dicom-without-tls", action="store_true", help="the cameras have a network of their own")
    add("--send-to", action=Once, metavar="TITLE@HOST:PORT", help="the archive that gets reports")
    add("--send-ca", type=files.local, metavar="PEM", help="send by TLS, and trust this authority")
    add("--send-without-tls", action="store_true", help="the network to the archive is trusted")
    return parser


def token() -> Parser:
    parser = Parser("token", "Print a new token for the API of drjax serve.")
    _add_data(parser)
    parser.add_argument(
        "--role", action=Once, required=True, choices=["photographer", "reader", "administrator"]
    )
    parser.add_argument("--name", default="", help="by which the log knows it")
    return parser


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise errors.DrjaxError(
            f'this command needs {error.name}; in a checkout, run: pip install ".[{extra}]"'
        ) from error


def _add_code(parser: Parser) -> None:
    parser.add_argument(
        "--code",
        action="append",
        default=[],
        metavar="FILE.py",
        help="a file that drjax may run, if the model is a network of your own",
    )


def _add_data(parser: Parser) -> None:
    parser.add_argument(
        "--data",
        action=Once,
        required=True,
        type=files.local,
        metavar="DIR",
        help="the service's own folder, which is made if it is not there",
    )


# By the name that users type. Each function is named for the module whose `main` takes its values.
COMMANDS: dict[str, Callable[[], Parser]] = {
    "prepare": prepare,
    "predict": predict,
    "calibrate": calibrate,
    "evaluate": evaluate,
    "export": export,
    "import": importing,
    "publish": publish,
    "serve": serve,
    "token": token,
}
