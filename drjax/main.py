"""The command line: chooses the command, and turns a failure into one line and a status."""

import gc
import importlib
import sys
from collections.abc import Sequence

import drjax
from drjax import errors
from drjax.commands import arguments as subcommands
from drjax.runtime import allocator, console


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        with console.printing(), console.quiet_decoders():
            if arguments == ["--version"]:
                print("drjax", drjax.__version__)
            elif arguments[0].startswith("-"):
                _run_config(arguments, may_restart=argv is None)
            else:
                _run_command(arguments[0], arguments[1:], is_program=argv is None)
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


def _run_config(arguments: list[str], may_restart: bool) -> None:
    if may_restart and not {"-h", "--help"} & set(arguments):
        allocator.restart()
    from drjax.commands import experiment

    experiment.main(arguments)


def _run_command(name: str, arguments: list[str], is_program: bool) -> None:
    """Imports only the command that is called, and only once its arguments are found right."""
    if name not in subcommands.COMMANDS:
        raise errors.unknown("command", name, [*subcommands.COMMANDS, "--config"])
    make_parser = subcommands.COMMANDS[name]
    values = make_parser().parse_intermixed_args(arguments)
    if is_program:  # Looking for garbage among what is imported takes a tenth of a short command.
        gc.disable()
    command = importlib.import_module(f"drjax.commands.{make_parser.__name__}")
    if is_program:
        gc.freeze()
        gc.enable()
    command.main(values)


if __name__ == "__main__":
    sys.exit(main())
