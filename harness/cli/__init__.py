"""The command line: arguments in, text or JSON out. Each command is a call on a `Session`."""

import gc
import importlib
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from harness.cli.arguments import Parser, add_common_arguments
from harness.cli.output import Output
from harness.errors import UserError

__all__ = ["main"]

# Each has a module in `commands`, imported only when it runs, so that quick commands start quickly.
_COMMANDS = {
    "init": "make a workspace with the built-in problems, variants and history",
    "tune": "search the variants' knobs, and confirm the best",
    "try": "judge one edit against the best of each shape, and keep its gains",
    "profile": "show where a variant's time goes, and what to try next",
    "knobs": "show the knobs that a file has or could have",
    "list": "show the variants, their knobs, and why one cannot run here",
    "new": "start the next numbered variant from a base",
    "check": "verify a variant on the tests and benchmarks",
    "history": "show what was tried, what it gained, and the best of each shape",
    "compare": "say whether B is faster than A, and how sure that is",
    "retire": "take a variant, or one version of it, out of the running",
    "report": "write the history as one HTML page",
    "import": "take in folders of variants, and saved popcorn output",
    "assemble": "merge the best of each shape into one file",
    "submit": "send a file, a variant or the assembled best to KernelBot",
    "status": "show my submissions, the queue and the board",
    "submissions": "list, show or delete my submissions on KernelBot",
    "register": "make an account on KernelBot, and log in",
    "reregister": "log in to the account that I already have on KernelBot",
    "join": "join a closed leaderboard with an invite code",
    "cluster": "start a scheduler and a worker for each GPU, for --target cluster",
    "pull": "make a problem folder and a starter variant from a board on KernelBot",
    "doctor": "show what this machine can do",
}
_MODULES = {"try": "try_", "import": "import_", "reregister": "register"}
_INTERRUPTED = 130
_GC_THRESHOLD = 200_000  # Python's 700 would have it walk a whole history again and again


def main(argv: Sequence[str] | None = None, *, default_workspace: Path | None = None) -> int:
    """Run one command. Returns 0 when done, 1 if the work failed, 2 for bad input, 130 if interrupted.

    `default_workspace` is used when no folder at or above the current one is a workspace.
    """
    gc.set_threshold(_GC_THRESHOLD)
    words = list(sys.argv[1:] if argv is None else argv)
    output = Output(as_json="--json" in words)
    try:
        parser = Parser(prog="harness", description="Tune GPU kernels, and submit them to KernelBot.")
        add_common_arguments(parser)
        commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
        for name, summary in _COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if name in words:
                module = importlib.import_module(f"harness.cli.commands.{_MODULES.get(name, name)}")
                module.add_arguments(command)
                add_common_arguments(command, inherited=True)
                command.set_defaults(module=module)
        output.args = args = parser.parse_args(words, Namespace(default_workspace=default_workspace))
        status: int = getattr(args.module, "run", _call_and_show)(args, output)
        sys.stdout.flush()
        return status
    except UserError as error:
        output.error(error)
        return error.exit_status
    except KeyboardInterrupt:
        output.error(UserError("interrupted"))
        return _INTERRUPTED
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        path = Path(error.filename) if error.filename else None
        output.error(UserError(error.strerror or str(error), path))
        return 2
    finally:
        output.heartbeat.stop()
        _drop_unwritable_output()


def _call_and_show(args: Namespace, output: Output) -> int:
    """The `run` of a command that has none of its own."""
    from harness.cli.context import call

    output.result(result := call(args, output), args.module.show)
    return 0 if getattr(result, "passed", True) else 1


def _drop_unwritable_output() -> None:
    """Otherwise Python tries again as it exits, complains, and changes the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
