"""`harness new`."""

import os
import shlex

from harness.authoring.editing import NewVariant
from harness.cli.arguments import Parser
from harness.cli.output import Output


def add_arguments(parser: Parser) -> None:
    parser.add("name NAME", "without a number: `split_k` gives v007_split_k")
    parser.add("--base V", "the variant to start from", required=True)
    parser.add("--technique TEXT", "what it changes")
    parser.add("--hypothesis TEXT", "why that should win")


def show(output: Output, result: NewVariant) -> None:
    for path in result.files:
        output.line(f"created {os.path.relpath(path)}")
    output.line(f"Edit it, then run `harness tune --variant {shlex.quote(result.name)}`")
