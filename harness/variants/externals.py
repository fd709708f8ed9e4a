"""What a variant's text needs from the machine that runs it: modules, headers and paths."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from harness.source_text import C_TOKEN, PYTHON_TOKEN, Edit, PythonText, apply_edits, embedded_c, skeleton

_IMPORT = re.compile(r"(?:^|;)(?:import ([^;]+)|from (\w+))")
_OPTIONAL = re.compile(r"(?:try|except|if|elif|else|case)\b|with .*suppress\(")
_DIRECTIVE = re.compile(
    r"""(?:^|(?<=\\n))[ \t]*+\#[ \t]*+
        (?: include[ \t]*+\\?[<"](?P<name>[^>"\\\n{}]++)\\?[>"] | (?P<opens>if) | (?P<closes>endif) )""",
    re.MULTILINE | re.VERBOSE,
)
_GUARD = re.compile(r"ndef\s++(\w++)\s++#\s*+define\s++\1\b")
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
    modules = [External("module", name) for name in _modules(skeleton(PythonText(source, path)))]
    headers = [External("header", name) for name in _headers(source)]
    return tuple(dict.fromkeys([*modules, *headers, *(External("path", name) for name in _paths(source))]))


def _modules(code: str) -> Iterator[str]:
    enclosing: list[bool] = []  # for each level, whether it may never run
    uses = Counter(re.findall(r"\w+", code))
    for line in code.split("\n"):
        statement = line.lstrip("\t")
        del enclosing[len(line) - len(statement) :]
        for plain, origin in () if any(enclosing) else _IMPORT.findall(statement):
            yield from (name.partition(" ")[0].partition(".")[0] for name in (plain or origin).split(","))
        function = re.match(r"def (?!custom_kernel|__)(\w+)", statement)
        is_unused = function is not None and uses[function[1]] == 1
        enclosing.append(is_unused or bool(_OPTIONAL.match(statement)))


def _headers(source: str) -> Iterator[str]:
    strings = list(embedded_c(source)) if "include" in source else []
    outside_c = apply_edits(source, (Edit(*string.span("body"), "") for string in strings)).replace("'", '"')
    written = set(re.findall(r'(?<![\w.+-])([\w.+-]++)"', outside_c))
    for string in strings:
        code = C_TOKEN.sub(lambda token: " " if token["comment"] else token[0], string["body"])
        enclosing: list[bool] = []  # for each open `#if`, whether it is only an include guard
        for directive in _DIRECTIVE.finditer(code):
            if directive["opens"]:
                enclosing.append(bool(_GUARD.match(code, directive.end())))
            elif directive["closes"]:
                del enclosing[-1:]
            elif all(enclosing) and directive["name"].rpartition("/")[2] not in written:
                yield directive["name"]  # a name that the Python code has too is of a file that it writes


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
