"""Opening the session that the parsed arguments describe."""

from argparse import Namespace

from harness.api.session import Session
from harness.records import MODAL
from harness.targets.recorder import Observer
from harness.workspace import Workspace

_OPTIONS = (
    "target",
    "jobs",
    "devices",
    "timeout",
    "build_timeout",
    "scheduler",
    "tls",
    "host",
    "python",
    "max_time",
    "standby",
)


def session_of(args: Namespace, observer: Observer | None = None) -> Session:
    workspace = Workspace.find(args.workspace, args.default_workspace)
    options = {name: getattr(args, name) for name in _OPTIONS if name in args}
    if options.get("target") == MODAL:
        options |= {"gpu": args.gpu, "yes": args.yes}
    return Session(workspace.root, args.problem, **options, observer=observer)
