"""Opening the session that the parsed arguments describe."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from harness.api.session import Session
from harness.records import MODAL
from harness.targets.recorder import Observer
from harness.workspace import Workspace


def session_of(args: Namespace, observer: Observer | None = None) -> Session:
    options = flags_for(Session, args)
    options["workspace"] = Workspace.find(args.workspace, args.default_workspace).root
    if options.get("target") != MODAL:  # they are then the judge's, and go to the method
        options |= {"gpu": None, "yes": False}
    return Session(**options, observer=observer)


def flags_for(function: Callable[..., object], args: Namespace) -> dict[str, Any]:
    """The API names its arguments after the flags."""
    return {name: getattr(args, name) for name in inspect.signature(function).parameters if name in args}
