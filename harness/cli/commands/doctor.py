"""`harness doctor`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from harness.api.doctor import examine, self_test
from harness.cli import self_test_text
from harness.cli.arguments import add_target_arguments
from harness.cli.context import project_of, where_of
from harness.cli.output import Output, text
from harness.cli.progress import Progress
from harness.errors import UserError
from harness.targets.table import LOCAL_TARGETS
from harness.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--self-test", action="store_true", help="build, verify and time every variant that can run here"
    )
    add_target_arguments(parser, LOCAL_TARGETS)


def run(args: Namespace, output: Output) -> int:
    try:
        cache = Workspace.find(args.workspace, args.default_workspace).cache()
    except UserError:
        if args.workspace:
            raise
        cache = None  # the machine can be examined before there is a workspace
    findings = examine(cache, args.target)
    document: dict[str, object] = {"findings": list(map(asdict, findings))}
    if not output.as_json:
        output.table(
            ("", "found", "to do"), [(one.subject, one.found, text(one.remedy, "yellow")) for one in findings]
        )
    report = None
    if args.self_test:
        with Progress(output) as progress:
            report = self_test(project_of(args), where_of(args), progress)
        document["self_test"] = self_test_text.document(report)
    if output.as_json:
        output.json(document)
    elif report:
        self_test_text.show(output, report)
    return 1 if report and not report.passed else 0
