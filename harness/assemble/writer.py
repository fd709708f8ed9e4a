"""Writing one submission from several: a header, the merged parts, and an if-chain that picks one.

An if-chain, because KernelGuard takes a table of callables that is filled at run time for a cache
of outputs.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.assemble.extensions import BUILD_VARIABLES
from harness.assemble.merge import PartSource, Renamed, merge
from harness.source_text import PYTHON_TOKEN, PythonText

_INDENT = "    "
_SETS_CONSTANT = re.compile(
    r"""[\w.]+(?:\[|\.setdefault\()["']\w+["'](?:\] *=|,) *["'][^"']*["']\)? *(?:#.*)?"""
)
_SETTINGS = '''\
import os as _os


def read_settings():
    """The variables that the parts set for their builds."""
    return {{name: _os.environ.get(name) for name in {variables!r}}}


def use_settings(settings):
    for name, value in settings.items():
        if value is None:
            _os.environ.pop(name, None)
        elif _os.environ.get(name) != value:
            _os.environ[name] = value


INITIAL_SETTINGS = read_settings()'''
_GUARDED = """\
try:
{text}
except Exception as error:  # it fails when it is called, so that the other parts still run

    def {kernel}(data, error=error):
        raise error"""


@dataclass(frozen=True)
class Route:
    condition: str  # Python; `True` takes every input that is left
    label: str  # of its part
    source: str
    path: Path
    title: str  # of its part
    remark: str


def write_assembly(
    header: Sequence[str],
    routes: Sequence[Route],
    arguments: Mapping[str, str],
    contain: bool = False,
    with_gcc: bool = False,
) -> str:
    """With `contain`, a part that cannot be built leaves the others working."""
    first = {route.label: route for route in reversed(routes)}
    owners = [route for route in routes if first[route.label] is route]
    variables = _build_variables([route.source for route in owners])
    reserved = ["read_settings", "use_settings", "INITIAL_SETTINGS", *map(_settings_of, owners)]
    parts = [PartSource(route.label, route.source, route.path) for route in owners]
    merged, blocks = merge(parts, reserved if variables else (), with_gcc), []
    if variables:
        blocks.append(_SETTINGS.format(variables=variables))
    calls: dict[str, list[str]] = {}
    for route, section in zip(owners, merged.sections, strict=True):
        text = _contained(section) if contain else section.text
        calls[route.label] = [f"return {section.kernel}(data)"]
        if variables:
            text += f"\n\n\n{_settings_of(route)} = read_settings()\nuse_settings(INITIAL_SETTINGS)"
            calls[route.label].insert(0, f"use_settings({_settings_of(route)})")
        blocks.append(f"# ======== {route.title} ========\n{text}")
    opening = "\n".join([*header, *([""] if merged.futures else []), *merged.futures])
    # The dispatcher comes first, so that no part's header lines pass for the whole file's.
    return "\n\n\n".join([opening, _dispatcher(routes, calls, arguments), *blocks]) + "\n"


def _build_variables(sources: Sequence[str]) -> list[str]:
    """Those that are not set by the same lines in every part."""

    def lines(source: str, name: str) -> tuple[str, ...]:
        found = re.findall(rf"""^.*["'(, ]{name}["'=].*$""", source, re.MULTILINE)
        return tuple(line if _SETS_CONSTANT.fullmatch(line) else source for line in found)

    differing = []
    for name in sorted(BUILD_VARIABLES):
        settings = {lines(source, name) for source in sources if "environ" in source or name not in source}
        if len(settings - ({()} if "ARCH" in name else set())) > 1:  # all the parts are for one card
            differing.append(name)
    return differing


def _settings_of(route: Route) -> str:
    return f"SETTINGS_{route.label.upper()}"


def _dispatcher(routes: Sequence[Route], calls: Mapping[str, list[str]], arguments: Mapping[str, str]) -> str:
    if (last := routes[-1]).condition == "True":  # a shape that the fallback serves needs no test
        routes = [*(route for route in routes if route.label != last.label), last]
    used = {word for route in routes for word in re.findall(r"(?<![\w.])\w+", route.condition)}
    lines = [f"{name} = {place}" for name, place in arguments.items() if name in used]
    for route in routes:
        *before, call = calls[route.label]
        if route.condition == "True":
            lines += [*before, call]
            break
        lines += [f"if {route.condition}:  # {route.remark}", *(_INDENT + line for line in (*before, call))]
    else:
        lines.append('raise ValueError("no part of this file serves such an input")')
    return "\n".join(["def custom_kernel(data):", *(_INDENT + line for line in lines)])


def _contained(section: Renamed) -> str:
    """Under a `try`, with the text of its strings as it was."""
    text = section.text
    for node in ast.walk(PythonText(text, Path()).tree):
        # Triton dedents a function's source, which a string's line at the margin would then prevent.
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            body = text.split("\n")[node.lineno : node.end_lineno]
            if any(line.strip() and not line.startswith(_INDENT) and line[0] != ")" for line in body):
                return text
    strings = [token.span() for token in PYTHON_TOKEN.finditer(text) if "\n" in token[0]]

    def margin(line: re.Match[str]) -> str:
        return "" if any(start < line.start() < end for start, end in strings) else _INDENT

    return _GUARDED.format(text=re.sub(r"(?m)^(?=.)", margin, text), kernel=section.kernel)
