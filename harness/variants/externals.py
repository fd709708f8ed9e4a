"""What a variant's text needs from the machine that runs it: modules, headers and paths."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from harness.source.text import (
    PYTHON_TOKEN,
    Edit,
    PythonText,
    apply_edits,
    embedded_c,
    imports,
    skeleton,
    without_c_comments,
)
from harness.variants.sources import DIRECTIVE, GUARD

_OPTIONAL = re.compile(r"(?:try|except|if|elif|else|case)\b|with .*suppress\(")
_PATH = re.compile(r"(?P<flag>-I|-L|-isystem ?)?(?P<path>/[^\n\\{}%]{2,4000})")
_WRITES = re.compile(
    r"""\bopen\([^\n]*["'][wax]b?\+?["']|\.write_(?:text|bytes)\(|\.to_csv\(|mkdir|makedirs"""
)
_SEARCHED = re.compile(r"(?:include_paths\s*=\s*\[[^\]]*|sys\.path\.\w+\([^)]*)$")


class External(NamedTuple):
    kind: Literal["module", "header", "path"]
    name: str


@functools.lru_cache(256)
def externals(source: str, path: Path) -> tuple[External, ...]:
    """Not those under a `try` or an `if`, without which the file may run all the same."""
    modules = [External("module", name) for name in _modules(PythonText(source, path))]
    headers = [External("header", name) for name in _headers(source)]
    return tuple(dict.fromkeys([*modules, *headers, *(External("path", name) for name in _paths(source))]))


def _modules(module: PythonText) -> Iterator[str]:
    uses = Counter(re.findall(r"\w+", skeleton(module)))

    def may_never_run(line: str) -> bool:
        function = re.match(r"def (?!custom_kernel|__)(\w+)", line)
        return uses[function[1]] == 1 if function else bool(_OPTIONAL.match(line))

    return (name for name, under in imports(module) if not any(map(may_never_run, under)))


def _headers(source: str) -> Iterator[str]:
    strings = list(embedded_c(source)) if "include" in source else []
    outside_c = apply_edits(source, (Edit(*string.span("body"), "") for string in strings)).replace("'", '"')
    written = set(re.findall(r'(?<![\w.+-])([\w.+-]++)"', outside_c))
    for string in strings:
        code = without_c_comments(string["body"])
        enclosing: list[bool] = []  # for each open `#if`, whether it is only an include guard
        for directive in DIRECTIVE.finditer(code):
            name = directive["name"] or directive["system"]
            if directive["opens"]:
                enclosing.append(bool(GUARD.match(code, directive.start())))
            elif directive["closes"]:
                del enclosing[-1:]
            elif name and "{" not in name and all(enclosing) and name.rpartition("/")[2] not in written:
                yield name  # a name that the Python code has too is of a file that it writes


def _paths(source: str) -> Iterator[str]:
    """Those that exist on this machine. Any other may well be the judge's own."""
    writes = bool(_WRITES.search(source))
    for token in PYTHON_TOKEN.finditer(source):
        if (found := _PATH.fullmatch(token["body"] or "")) and os.path.exists(found["path"]):
            is_searched = found["flag"] or _SEARCHED.search(
                source, max(token.start() - 300, 0), token.start()
            )
            # A file that it writes need not be there beforehand.
            if (is_searched or not writes) and found["path"].rstrip("/") != "/tmp":
                yield found["path"]
