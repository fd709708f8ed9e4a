"""Opening the session that the parsed arguments describe, and calling it with them."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from harness.api.session import Session
from harness.cli.output import Output
from harness.cli.progress import Progress
from harness.errors import Interrupted
from harness.records import MODAL
from harness.targets.recorder import Observer
from harness.workspace import Workspace


def session_of(args: Namespace, observer: Observer | None = None) -> Session:
    options = flags_for(Session, args)
    options["workspace"] = Workspace.find(args.workspace, args.default_workspace, args.problem).root
    if options.get("target") != MODAL:  # they are then the judge's, and go to the method
        options |= {"gpu": None, "yes": False}
    return Session(**options, observer=observer)


def call(args: Namespace, output: Output, **others: Any) -> Any:
    """Calls the `Session` method of the command's name. If Ctrl-C leaves a result, that is returned."""
    progress, runs_kernels = Progress(output, getattr(args, "target", "")), "jobs" in args
    try:
        with progress if runs_kernels else nullcontext(), session_of(args, progress) as session:
            method = getattr(session, args.command)
            return method(**flags_for(method, args), **others)
    except Interrupted as interruption:
        return interruption.result


def flags_for(function: Callable[..., object], args: Namespace) -> dict[str, Any]:
    names = inspect.signature(function).parameters
    return {name: value for name, value in vars(args).items() if name in names and value is not None}
