"""`harness new`."""

import os
from argparse import ArgumentParser, Namespace

from harness.cli.context import project_of
from harness.cli.output import Output
from harness.variants.scaffold import create_variant


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="without a number: `split_k` gives v007_split_k")
    parser.add_argument("--base", required=True, metavar="V", help="the variant to start from")
    parser.add_argument("--technique", default="", metavar="TEXT", help="what it changes")
    parser.add_argument("--hypothesis", default="", metavar="TEXT", help="why that should win")


def run(args: Namespace, output: Output) -> int:
    project = project_of(args)
    registry, base = project.registry, project.variant(args.base)
    files = create_variant(registry, args.name, base, args.technique, args.hypothesis)
    name = files[0].relative_to(registry.folder).with_suffix("").as_posix()
    if output.as_json:
        output.json({"name": name, "base": base.label, "path": files[0], "files": files})
    else:
        for path in files:
            output.line(f"created {os.path.relpath(path)}")
        output.line(f"Edit it, then: harness tune --variant {name}")
    return 0
