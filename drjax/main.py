"""The command line: chooses the command, and turns a failure into one line and a status."""

import sys
from collections.abc import Callable, Sequence

from drjax import errors
from drjax.commands import experiment
from drjax.runtime import allocator, console

_COMMANDS = "prepare", "predict", "calibrate", "evaluate", "export", "import"


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        allocator.restart()
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        with console.quiet_decoders():
            if arguments[0].startswith("-"):
                experiment.main(arguments)
            else:
                _command(arguments[0])(arguments[1:])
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


def _command(name: str) -> Callable[[list[str]], None]:
    """Only the one that is called is imported, as each takes seconds."""
    if name == "prepare":
        from drjax.commands import prepare

        return prepare.main
    if name == "predict":
        from drjax.commands import predict

        return predict.main
    if name == "calibrate":
        from drjax.commands import calibrate

        return calibrate.main
    if name == "evaluate":
        from drjax.commands import evaluate

        return evaluate.main
    if name == "export":
        from drjax.commands import export

        return export.main
    if name == "import":
        from drjax.commands import importing

        return importing.main
    raise errors.unknown("command", name, [*_COMMANDS, "--config"])


if __name__ == "__main__":
    sys.exit(main())
