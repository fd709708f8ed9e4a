"""`harness doctor`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from harness.cli.output import Output, text
from harness.errors import UserError
from harness.workflows.doctor import examine
from harness.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    """It has only the common ones."""


def run(args: Namespace, output: Output) -> int:
    try:
        cache = Workspace.find(args.workspace, args.default_workspace).cache()
    except UserError:
        if args.workspace:
            raise
        cache = None  # the machine can be examined before there is a workspace
    findings = examine(cache)
    if output.as_json:
        output.json({"findings": list(map(asdict, findings))})
    else:
        output.table(
            ("", "found", "to do"), [(one.subject, one.found, text(one.remedy, "yellow")) for one in findings]
        )
    return 0
