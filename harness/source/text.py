"""Finding the comments and strings in Python and C-family text, and editing text by position.

Regular expressions stand in for `tokenize`, whose view of f-strings changes between Python
versions. Hashes made from this module's output are stored, so they must not change.
"""

import ast
import re
import symtable
import sys
import warnings
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from harness.errors import UserError
from harness.grouping import grouped
from harness.source.newer_syntax import in_older_syntax

_Parsed = TypeVar("_Parsed")

# A token that is never closed still matches: failing would scan again from each later opener.
PYTHON_TOKEN = re.compile(
    r"""(?=[\#"'])
        (?: (?P<comment>\#[^\n]*)
          | (?P<quote>\"\"\"|'''|"|') (?P<body>(?:[^\\'"]++|\\.?|(?!(?P=quote))['"])*+) (?P=quote)? )""",
    re.VERBOSE | re.DOTALL,
)
_C_STRING = (
    r"""R"(?P<fence>\w{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.){1,4}'"""
    r"""|\\"(?:(?!\\").)*+(?:\\")?"""  # as it is written inside a plain Python string
)
# In a Python string, a written `\n` may be what ends the line, so a comment stops there too.
_C_COMMENT = r"(?P<comment>//(?:[^\n\\]++|\\(?!n)\n?)*+|/\*(?s:.*?)(?:\*/|\Z))"
# A template's own code, in which `//` divides: in braces, in `{% %}` or `<% %>`, or on a line `% for`.
_TEMPLATE_CODE = (
    r"\{(?=[^{};\n]*//)[^{};\n]*+\}|\{\{(?=[^{};]*//)[^{};]*+\}\}"
    r"|[{<]%(?=(?:[^%]|%(?![}>])){0,2000}//)(?s:.{0,2000}?)%[}>]"
    r"|(?m:^[ \t]*+%[ \t]*+(?:for|if|elif|while|set)\b.*)"
)
C_TOKEN = re.compile(rf"""(?=[/R"'\\{{<%]|(?m:^[ \t]*+%))(?:{_C_COMMENT}|{_C_STRING}|{_TEMPLATE_CODE})""")
# A comment that the Python code looks for, to put code in its place.
_MARKER = re.compile(
    r"""\.(?:replace|split|partition|index|find|sub)\(\s*+[rR]?["']([^"'\n]*/[/*][^"'\n]*)"""
)
_C_TOKEN_IN_FSTRING = re.compile(rf"{C_TOKEN.pattern}|\{{\{{|\{{[^{{}}]*+\}}")  # `{k // 2}` is code
_LOOKS_LIKE_C = re.compile(
    r'#[ \t]*+(?:include\s*+\\?[<"]|(?:define|pragma)[ \t]++\w)|__global__|__device__|extern \\?"C'
    r"|torch::|at::Tensor|constexpr [\w: ]{1,80}=|;\s*+(?://|/\*|\})|//[ \t]*+tune\b"
)
_LOOKS_LIKE_PYTHON = re.compile(r"def (?<!\wdef )\w++\(.{0,300}[:(,]\n")  # where `//` is a division
_BLOCK_START = re.compile(r"\n\n(?=def |class |@|\w++ = )")
_OPENS_OR_IMPORTS = re.compile(r"(?m)^(\t*+)(.*+(?<=:)|(?=.*import).*+)")
_IMPORT = re.compile(r"(?:^|(?<=[;:]))(?:import ([^;]+)|from[ .](\w+))")
_BLOCKS_KEPT = 4_096


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Inlining(NamedTuple):
    """An edit whose text is another's, line for line."""

    start: int
    end: int
    text: str
    original: "SourceText"


class FileLine(NamedTuple):
    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path.name}:{self.line}"


Edits = Sequence[Edit | Inlining]


def apply_edits(text: str, edits: Iterable[Edit | Inlining]) -> str:
    """The edits must not overlap. Insertions at one place keep their order."""
    pieces, position = [], 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join([*pieces, text[position:]])


class SourceText:
    """A file's text, or what edits have made of it. It knows where each of its lines was written."""

    def __init__(self, text: str, path: Path, edited_from: "tuple[SourceText, Edits] | None" = None) -> None:
        self.text, self.path, self._edited_from = text, path, edited_from

    def edited(self, edits: Edits) -> Self:
        return type(self)(apply_edits(self.text, edits), self.path, (self, edits)) if edits else self

    def place(self, line: int) -> FileLine:
        """A line that several pieces share belongs to the first that is not blank."""
        if not self._edited_from:
            return FileLine(self.path, line)
        (before, edits), line = self._edited_from, min(line, len(self._lines))
        position = self.offset(line) + len(self._lines[line - 1]) - len(self._lines[line - 1].lstrip())
        for edit in sorted(edits, key=lambda edit: edit[:2]):
            if position < edit.start:
                break
            if position >= edit.start + len(edit.text):
                position += edit.end - edit.start - len(edit.text)
                continue
            inner = edit.text.count("\n", 0, position - edit.start) + 1
            if isinstance(edit, Inlining) and any(edit.original._lines[inner - 1 :]):
                return edit.original.place(inner)
            position = edit.start
            break
        return before.place(bisect(before._line_starts, position))

    def offset(self, line: int, utf8_column: int = 0) -> int:
        text = self._lines[line - 1]
        column = utf8_column if text.isascii() else len(text.encode()[:utf8_column].decode(errors="ignore"))
        return self._line_starts[line - 1] + column

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines)]


class PythonText(SourceText):
    """A valid module whose nodes can be located in its text.

    Parsing is most of the cost of listing a folder, and variants are mostly copies of one another.
    So text is checked in top-level blocks, each once, and a tree is built only when asked for.
    """

    def __init__(self, text: str, path: Path, edited_from: tuple[SourceText, Edits] | None = None) -> None:
        super().__init__(text, path, edited_from)
        self.blocks = _BLOCK_START.split(text)
        with warnings.catch_warnings(action="ignore"):
            valid = all(map(_is_valid, self.blocks))
        if not valid:  # or else a cut fell inside a string
            self._parse(_check_syntax)
            self.blocks = [text]

    @cached_property
    def tree(self) -> ast.Module:
        return self._parse(ast.parse)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """In the order of `ast.walk`."""
        return [self.tree, *self.parents]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        parents: dict[ast.AST, ast.AST] = {}
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            for child in ast.iter_child_nodes(node):
                parents[child] = node
                nodes.append(child)
        return parents

    def error(self, cause: str, at: ast.AST | SyntaxError) -> UserError:
        line = getattr(at, "lineno", None)
        return UserError(cause, *self.place(line)) if line else UserError(cause, self.path)

    def replace(self, node: ast.expr | ast.stmt, text: str) -> Edit:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self.offset(node.lineno, node.col_offset)
        return Edit(start, self.offset(node.end_lineno, node.end_col_offset), text)

    def segment(self, node: ast.expr | ast.stmt) -> str:
        start, end, _ = self.replace(node, "")
        return self.text[start:end]

    def statements(self) -> Iterator[ast.stmt]:
        return statements_within(self.tree)

    @cached_property
    def calls_by_line(self) -> dict[int, list[ast.Call]]:
        """By the line on which their arguments open, the outermost first."""
        calls = (node for node in self.nodes if isinstance(node, ast.Call))
        return grouped(calls, lambda call: call.func.end_lineno or call.lineno)

    def _parse(self, parser: Callable[[str], _Parsed]) -> _Parsed:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as invalid escapes in a user's strings
                try:
                    return parser(self.text)
                except SyntaxError:
                    if sys.version_info >= (3, 12):
                        raise
                return parser(in_older_syntax(self.text))
        except SyntaxError as error:
            raise self.error(f"is not valid Python: {error.msg}", error) from None
        except ValueError as error:
            raise UserError(f"is not valid Python: {error}", self.path) from None
        except (RecursionError, MemoryError):
            raise UserError("is nested too deeply to parse", self.path) from None


def _check_syntax(text: str) -> None:
    symtable.symtable(text, "<variant>", "exec")  # twice as quick as `ast.parse`: it makes no nodes


@lru_cache(_BLOCKS_KEPT)
def _is_valid(block: str) -> bool:
    try:
        _check_syntax(block + "\n")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def statements_within(node: ast.AST) -> Iterator[ast.stmt]:
    """Every nested statement, in order. Far quicker than `ast.walk`, which visits expressions too."""
    pending = [node]
    while pending:
        child = pending.pop()
        if child is not node and isinstance(child, ast.stmt):
            yield child
        for field in ("cases", "finalbody", "orelse", "handlers", "body"):
            pending += reversed(getattr(child, field, ()))


def does_something(statement: ast.stmt) -> bool:
    """A docstring or a `global` has no code, and so is never seen to run."""
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not (is_text or isinstance(statement, ast.Global))


def string_prefix(token: re.Match[str]) -> str:
    """The letters before a string's opening quote, in lower case."""
    found = re.search(r"\b[rbuft]{1,2}\Z", token.string[max(token.start() - 3, 0) : token.start()].lower())
    return found[0] if found else ""


def embedded_c(text: str) -> Iterator[re.Match[str]]:
    """The string tokens of Python text that hold C, C++, CUDA or HIP."""
    return filter(holds_c, PYTHON_TOKEN.finditer(text))


def without_c_comments(code: str) -> str:
    """Every column stays where it is."""
    return C_TOKEN.sub(lambda token: " " * len(token[0]) if token["comment"] else token[0], code)


def holds_c(token: re.Match[str]) -> bool:
    body = token["body"]
    return bool(body and _LOOKS_LIKE_C.search(body) and not _LOOKS_LIKE_PYTHON.search(body))


def normalised_source(module: PythonText) -> str:
    """The module without what cannot change its behaviour: comments, docstrings and spacing."""
    return "".join(code for _, code in _reduced_blocks(module))


def skeleton(module: PythonText) -> str:
    """The normalised source without the text of strings: one logical line a line, and one tab a level."""
    return "".join(lines for lines, _ in _reduced_blocks(module))


def imports(module: PythonText) -> Iterator[tuple[str, list[str]]]:
    """Each package that it imports, with the skeleton's lines under which the import stands."""
    enclosing: list[str] = []
    for tabs, statement in _OPENS_OR_IMPORTS.findall(skeleton(module)):
        del enclosing[len(tabs) :]
        for found in _IMPORT.finditer(statement):
            under = [*enclosing, statement] if ":" in statement[: found.start()] else [*enclosing]
            yield from ((re.split("[ .]", name)[0], under) for name in (found[1] or found[2]).split(","))
        enclosing.append(statement)


def _reduced_blocks(module: PythonText) -> list[tuple[str, str]]:
    keep_docstrings = "__doc__" in module.text
    markers = tuple(_MARKER.findall(module.text))
    return [_reduce(block, keep_docstrings, markers) for block in module.blocks]


_NEEDLESS_SPACE = re.compile(r" (?:(?!\w)|(?<!\w ))")
_DOCSTRING_LINE = re.compile(r"^\t*[rRuU]?\0\d+\0\n", re.MULTILINE)
_AS_PARENTHESES = bytes.maketrans(b"[{]}", b"(())")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"()[]{}\n"))


@lru_cache(_BLOCKS_KEPT)
def _reduce(block: str, keep_docstrings: bool, markers: tuple[str, ...]) -> tuple[str, str]:
    """A block's skeleton and normalised source."""
    strings: list[str] = []

    def set_aside(token: re.Match[str]) -> str:
        if token["comment"]:
            return ""
        if holds_c(token):
            strings.append(_c_normalised_source(token["body"], "f" in string_prefix(token), markers))
        else:
            strings.append(token["body"].replace('"', '\\"'))  # or 'a","b' would pass for two strings
        return f"\0{len(strings) - 1}\0"

    code = _NEEDLESS_SPACE.sub("", _logical_lines(PYTHON_TOKEN.sub(set_aside, block)))
    if strings and not keep_docstrings:
        code = _DOCSTRING_LINE.sub("", code)
    parts = code.split("\0")
    bare = '""'.join(parts[::2])
    parts[1::2] = [strings[int(number)] for number in parts[1::2]]
    return bare, '"'.join(parts)


def _logical_lines(code: str) -> str:
    """Joins wrapped lines and evens out the spacing of code that has no comments or strings."""
    brackets = code.encode().translate(_AS_PARENTHESES, _NOT_BRACKETS).replace(b"()", b"").split(b"\n")
    lines, widths, depth, wrapped = [], [0], 0, False
    for line, marks in zip(code.split("\n"), brackets, strict=True):
        if not (words := line.split()):
            continue
        if not wrapped:
            width = len(line) - len(line.lstrip()) - (line.rfind("\f") + 1 if line[0] == "\f" else 0)
            while max(width, 0) < widths[-1]:
                widths.pop()
            if width > widths[-1]:
                widths.append(width)
            lines.append("\t" * (len(widths) - 1))
        if marks:
            depth += 2 * marks.count(b"(") - len(marks)
        wrapped = depth > 0 or line[-1] == "\\"
        lines.append(" ".join(words).removesuffix("\\").rstrip() + " " if wrapped else " ".join(words) + "\n")
    return "".join(lines)


# A space matters between words, between operators (`a - -b`), and after a macro's name.
_NEEDLESS_C_SPACE = re.compile(r" (?!(?<=[\w\0] )[\w\0]|(?<=[-+*/&|<>:.] )[-+*/&|<>:.])")
_MACRO_NAME = re.compile(r"(# ?define \w++) ")


@lru_cache(256)
def _c_normalised_source(body: str, in_fstring: bool, markers: tuple[str, ...]) -> str:
    strings: list[str] = []

    def set_aside(token: re.Match[str]) -> str:
        if token["comment"] and not any(marker in token[0] for marker in ("{%", *markers)):
            return " "
        strings.append(token[0])
        return "\0"

    lines = (_C_TOKEN_IN_FSTRING if in_fstring else C_TOKEN).sub(set_aside, body).split("\n")
    # A blank line matters only where it ends a macro.
    kept = (
        " ".join(line.split())
        for before, line in zip(["", *lines], lines, strict=False)
        if line.strip() or before.endswith("\\")
    )
    code = _NEEDLESS_C_SPACE.sub("", _MACRO_NAME.sub("\\1\t", "\n".join(kept)))
    return "".join(part + string for part, string in zip(code.split("\0"), [*strings, ""], strict=True))
