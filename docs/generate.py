"""Rewrites the marked parts of reference.md from the code: `python docs/generate.py`.

Options come from the parsers, JSON keys from the records that the commands return, and the API from its
signatures. So a wrong word in those parts is mended in the code, apart from the two tables below.
"""

import argparse
import dataclasses
import importlib
import inspect
import re
import signal
import textwrap
import typing
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

import harness
from harness import cli, public
from harness.cli import arguments
from harness.errors import UserError
from harness.kernelbot.login import log_in
from harness.targets.cluster.endpoint import Cluster
from harness.targets.table import TARGETS
from harness.targets.target import TargetLost

PAGE = Path(__file__).with_name("reference.md")
PACKAGE = Path(harness.__file__).parent
WIDTH = 120

STATUSES = {
    0: "The work is done.",
    TargetLost.exit_status: "A kernel, check or submission failed, or the judge or a machine was lost.",
    UserError.exit_status: "The input was bad, or this machine lacks something.",
    cli._INTERRUPTED: "It was interrupted.",
    128 + signal.SIGPIPE: "Its output was closed early.",
}
# The code is searched for such names, and this script stops at any that is missing here or unused there.
VARIABLE = re.compile(r"\b(?:HARNESS_[A-Z_]+|POPCORN_API_URL)\b")
VARIABLES = {
    "HARNESS_AITER": "names a checkout of aiter, for checks without the card.",
    "HARNESS_CACHE": "names the cache, which is safe to delete. The default is `.harness/cache`.",
    "HARNESS_CACHE_GB": "bounds the builds in the cache. The default is 10, and `inf` sets no bound.",
    "HARNESS_CLANG": "names a `clang++` for gfx950.",
    "HARNESS_EMULATE": "set to 0 skips compiling and emulating before an upload.",
    "HARNESS_LOCKS": "names the folder of device locks, which tuners must share. The default is `/tmp`.",
    "HARNESS_MEMORY_GIB": "bounds a worker's host memory. The default is 75% of the machine's.",
    "HARNESS_STANDBY_S": "is how long `try`'s standby process waits. The default is 600, and 0 leaves none.",
    "POPCORN_API_URL": "names another KernelBot server.",
}


def options_of(add_arguments: Callable[[arguments.Parser], None]) -> list[argparse.Action]:
    add_arguments(parser := arguments.Parser(add_help=False))
    return parser._actions


def usage(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else str(action.metavar or "")
    if action.option_strings:
        return f"{'/'.join(action.option_strings)} {value}".strip()
    return {"?": f"[{value}]", "*": f"[{value}...]"}.get(str(action.nargs), value)


def commands() -> str:
    lines: list[str] = []
    shown: set[tuple[str, str | None]] = set()

    def describe(name: str, summary: str | None, actions: list[argparse.Action]) -> None:
        """An option is explained once, and after that only named."""
        if actions and isinstance(group := actions[0], argparse._SubParsersAction):
            for choice in group._choices_actions:
                describe(f"{name} {choice.dest}", choice.help, group.choices[choice.dest]._actions[1:])
            return
        operands = [usage(action) for action in actions if not action.option_strings]
        lines.append(f"{' '.join([name, *operands])}: {summary}")
        repeated = []
        for action in actions:
            if not action.option_strings or action.help in [option.help for option in common]:
                continue
            if (key := (action.option_strings[0], action.help)) in shown:
                repeated.append(action.option_strings[0])
            else:
                shown.add(key)
                lines.append(f"  {usage(action):22}  {action.help}")
        if repeated:
            listed = ", ".join(repeated).replace(target_flags, "the target options")
            lines.append(f"  as above: {listed}")

    common = options_of(arguments.add_common_arguments)
    of_targets = options_of(lambda parser: arguments.add_target_arguments(parser, list(TARGETS)))
    target_flags = ", ".join(action.option_strings[0] for action in of_targets)
    lines += ["Options of every command:", *(f"  {usage(action):22}  {action.help}" for action in common)]
    describe("The target options", "they say where kernels run", of_targets)
    lines.append("")
    for name, summary in cli._COMMANDS.items():
        module = importlib.import_module(f"harness.cli.commands.{cli._MODULES.get(name, name)}")
        describe(name, summary, options_of(module.add_arguments))
    return block(lines)


def statuses() -> str:
    return "\n".join(f"- `{status}`: {meaning}" for status, meaning in STATUSES.items())


def variables() -> str:
    used = {name for path in PACKAGE.rglob("*.py") for name in VARIABLE.findall(path.read_text("utf-8"))}
    if differing := used ^ set(VARIABLES):
        raise SystemExit(f"add or remove {', '.join(sorted(differing))} in VARIABLES of {__file__}")
    return "\n".join(f"- `{name}` {meaning}" for name, meaning in VARIABLES.items())


def hints(annotated: Any) -> dict[str, Any]:
    """With the names that its module imports only for the type checker."""
    names: dict[str, Any] = {}
    source = inspect.getsource(importlib.import_module(annotated.__module__))
    for imports in re.findall(r"(?m)^if TYPE_CHECKING:\n((?:    .*\n|\n(?=    ))+)", source):
        exec(textwrap.dedent(imports), names)
    return typing.get_type_hints(annotated, localns=names or None)


def keys(record: type) -> dict[str, Any]:
    fields = hints(record)
    return {key: fields.get(key) or computed_type(getattr(record, key)) for key in public._keys(record)}


def computed_type(key: public.computed[Any]) -> Any:
    """It is written either as `computed[T](lambda ...)` or as a decorated function."""
    alias = getattr(key, "__orig_class__", None)
    return typing.get_args(alias)[0] if alias else hints(key.func)["return"]


def records_in(hint: Any, path: str = "") -> Iterator[tuple[str, type]]:
    """Each record that a value of this type holds, with the path to it."""
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        yield path, hint
    elif origin in (UnionType, typing.Union):
        for choice in inner:
            yield from records_in(choice, path)
    elif isinstance(origin, type) and inner:
        is_map = issubclass(origin, Mapping)
        yield from records_in(inner[-1 if is_map else 0], path + (".*" if is_map else "[]"))


def methods(owner: type) -> dict[str, Callable[..., object]]:
    return {name: member for name, member in vars(owner).items() if callable(member) and name[0] != "_"}


def json_keys() -> str:
    functions: dict[str, Any] = {"init": harness.init, "register": log_in, **methods(harness.Session)}
    roots: dict[type, str] = {Cluster: "cluster"}
    for name, function in functions.items():
        for place, (_, record) in enumerate(records_in(hints(inspect.unwrap(function))["return"])):
            roots[record] = name.rstrip("_") + "(V)" * place
    uses: Counter[type] = Counter(roots.keys())
    waiting = list(roots)
    while waiting:
        for _, record in (found for hint in keys(waiting.pop()).values() for found in records_in(hint)):
            waiting += [record] * (record not in uses)
            uses[record] += 1
    labels = {record: record.__name__.lstrip("_") for record in uses if uses[record] > 1} | roots
    if len({*labels.values()}) < len(labels):
        raise SystemExit(f"two records share a name among {sorted(labels.values())}; rename either")

    def lines(title: str, record: type) -> Iterator[str]:
        words: list[str] = []
        nested: list[str] = []
        for key, hint in keys(record).items():
            word = key + "?" * (NoneType in typing.get_args(hint))
            for path, inner in records_in(hint):
                if inner in labels:
                    word += f"{path}={labels[inner]}"
                else:
                    nested += lines(f"{title}.{key}{path}", inner)
            words.append(word)
        yield textwrap.fill(f"{title}: {', '.join(words)}", WIDTH, subsequent_indent="    ")
        yield from nested

    order = sorted(labels, key=lambda record: (record not in roots, labels[record]))
    return block([line for record in order for line in lines(labels[record], record)])


def api() -> str:
    functions = {
        **{f"harness.{name}": getattr(harness, name) for name in ("init", "evaluator", "Session")},
        **{f"Session.{name}": method for name, method in methods(harness.Session).items()},
        **{f"Observer.{name}": method for name, method in methods(harness.Observer).items()},
    }
    lines = []
    for name, function in functions.items():
        bare = [
            parameter.replace(annotation=parameter.empty, default=shown_default(parameter))
            for parameter in inspect.signature(function).parameters.values()
            if parameter.name != "self"
        ]
        call = f"{name}{inspect.Signature(bare)}".replace("=Ellipsis", "=...")
        lines.append(textwrap.fill(call, WIDTH, subsequent_indent="    "))
    return block(lines)


def shown_default(parameter: inspect.Parameter) -> object:
    """A function's `repr` holds its address."""
    return ... if inspect.isfunction(parameter.default) else parameter.default


def block(lines: list[str]) -> str:
    return "\n".join(["```text", *lines, "```"])


def generated(page: str) -> str:
    for part in (commands, statuses, variables, json_keys, api):
        before, start, rest = page.partition(f"<!-- generated:{part.__name__} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise SystemExit(f"{PAGE} lacks the comments around its {part.__name__}")
        page = f"{before}{start}{part()}\n{end}{after}"
    return page


if __name__ == "__main__":
    PAGE.write_text(generated(PAGE.read_text("utf-8")), "utf-8")
