"""Turning parsed arguments into what the workflows take."""

from argparse import Namespace

from harness.project import Project
from harness.records import Limits
from harness.targets.table import TargetOptions


def project_of(args: Namespace) -> Project:
    return Project.open(args.workspace, args.problem, args.default_workspace)


def where_of(args: Namespace) -> TargetOptions:
    offered = {name: getattr(args, name) for name in ("devices", "scheduler", "tls") if name in args}
    return TargetOptions(args.target, args.jobs, Limits(args.timeout, args.build_timeout), **offered)
