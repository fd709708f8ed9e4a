"""Finding the comments and strings in Python and C-family text, and editing text by position.

Regular expressions stand in for `tokenize`, whose view of f-strings changes between Python
versions. Hashes made from this module's output are stored, so they must not change.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from harness.errors import UserError

PYTHON_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | (?P<quote>\"\"\"|'''|"|') (?P<body>(?:[^\\'"]++|\\.|(?!(?P=quote))['"])*+) (?P=quote)""",
    re.VERBOSE | re.DOTALL,
)
_C_STRING = r"""R"(?P<fence>\w*)\((?s:.*?)\)(?P=fence)"|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.){1,4}'"""
# In a Python string, a written `\n` may be what ends the line, so a comment stops there too.
_C_COMMENT = r"(?P<comment>//(?:[^\n\\]|\\(?!n))*+|/\*(?s:.*?)\*/)"
C_TOKEN = re.compile(f"{_C_COMMENT}|{_C_STRING}")
_C_TOKEN_IN_FSTRING = re.compile(rf"{_C_COMMENT}|{_C_STRING}|\{{\{{|\{{[^{{}}]*\}}")  # `{k // 2}` is code
_LOOKS_LIKE_C = re.compile(
    r'#\s*(?:include\s*[<"]|define \w|pragma \w)|__global__|__device__|extern "C"|torch::|at::Tensor'
    r"|\b(?:constexpr|const) [\w: ]+ \w+ *=[^\n]*;"
)


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap. Insertions at one place keep their order."""
    pieces, position = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join([*pieces, text[position:]])


class PythonText:
    """A parsed module whose nodes can be located in its text."""

    def __init__(self, text: str, path: Path) -> None:
        self.text, self.path = text, path
        try:
            self.tree = ast.parse(text)
        except SyntaxError as error:
            raise UserError(f"is not valid Python: {error.msg}", path, error.lineno) from None
        except (RecursionError, MemoryError):
            raise UserError("is nested too deeply to parse", path) from None
        self._lines = text.split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self._lines)]

    def offset(self, line: int, utf8_column: int = 0) -> int:
        return self._line_starts[line - 1] + len(self._lines[line - 1].encode()[:utf8_column].decode())

    def replace(self, node: ast.expr | ast.stmt, text: str) -> Edit:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self.offset(node.lineno, node.col_offset)
        return Edit(start, self.offset(node.end_lineno, node.end_col_offset), text)

    def statements(self) -> Iterator[ast.stmt]:
        return statements_within(self.tree)


def statements_within(node: ast.AST) -> Iterator[ast.stmt]:
    """Every nested statement. Far quicker than `ast.walk`, which visits expressions too."""
    for field in ("body", "orelse", "handlers", "finalbody", "cases"):
        for child in getattr(node, field, ()):
            if isinstance(child, ast.stmt):
                yield child
            yield from statements_within(child)


def string_prefix(token: re.Match[str]) -> str:
    """The letters before a string's opening quote, in lower case."""
    found = re.search(r"\b[rbuft]{1,2}$", token.string[max(token.start() - 3, 0) : token.start()].lower())
    return found[0] if found else ""


def embedded_c(text: str) -> Iterator[re.Match[str]]:
    """The string tokens of Python text that hold C, C++, CUDA or HIP."""
    return (token for token in PYTHON_TOKEN.finditer(text) if _holds_c(token))


def _holds_c(token: re.Match[str]) -> bool:
    return bool(token["body"] and _LOOKS_LIKE_C.search(token["body"]))


def essence(module: PythonText) -> str:
    """The module without what cannot change its behaviour: comments, docstrings and spacing."""
    text = module.text
    if "__doc__" not in text:
        statements = (node for node in module.statements() if isinstance(node, ast.Expr))
        docstrings = [node for node in statements if isinstance(node.value, ast.Constant)]
        text = apply_edits(text, (module.replace(node, "") for node in docstrings))
    strings: list[str] = []

    def set_aside(token: re.Match[str]) -> str:
        if token["comment"]:
            return ""
        strings.append(_c_essence(token) if _holds_c(token) else token["body"])
        return "\0"

    lines = []
    for line in PYTHON_TOKEN.sub(set_aside, text).split("\n"):
        if code := line.strip():
            lines.append(
                line[: len(line) - len(line.lstrip())] + _NEEDLESS_SPACE.sub("", " ".join(code.split()))
            )
    between = "\n".join(lines).split("\0")
    return "".join(f'{code}"{string}"' for code, string in zip(between, [*strings, ""], strict=True))


_NEEDLESS_SPACE = re.compile(r" (?!\w)|(?<!\w) ")


def _c_essence(token: re.Match[str]) -> str:
    pattern = _C_TOKEN_IN_FSTRING if "f" in string_prefix(token) else C_TOKEN
    code = pattern.sub(lambda part: " " if part["comment"] else part[0], token["body"])
    return "\n".join(filter(None, (line.strip() for line in code.split("\n"))))
