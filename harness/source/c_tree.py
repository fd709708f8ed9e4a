"""The syntax tree of C, C++, CUDA or HIP text, whether it is a file or a Python string."""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from harness.source.text import embedded_c, string_prefix

_FIELD = re.compile(r"\{\{|\}\}|\{[^{}]*+\}")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_WORD = re.compile(r"[A-Za-z_]\w*")
_CUDA = Language(tree_sitter_cuda.language())
_START = attrgetter("start_byte")


class CTree:
    """The parser sees one byte for each character of the file, so that its offsets are the text's."""

    def __init__(self, code: str, path: Path, offset: int = 0) -> None:
        self.path, self.offset = path, offset
        self.root = Parser(_CUDA).parse(code.encode("ascii", "replace")).root_node
        self._by_kind: dict[str, list[Node]] = {}  # compiling a query takes longer than this whole walk
        pending = [self.root]
        while pending:
            node = pending.pop()
            self._by_kind.setdefault(node.type, []).append(node)
            pending += reversed(node.named_children)

    def find(self, *kinds: str, within: Node | None = None) -> list[Node]:
        """In the order of the text."""
        start, end = (within or self.root).byte_range
        found: list[Node] = []
        for nodes in (self._by_kind.get(kind, []) for kind in kinds):
            part = nodes[bisect_left(nodes, start, key=_START) : bisect_left(nodes, end, key=_START)]
            found += (node for node in part if node.end_byte <= end)
        return sorted(found, key=_START)

    def words(self, node: Node) -> set[str]:
        """Its names, with those in the bodies of macros, which the parser leaves as text."""
        kinds = "identifier", "type_identifier", "field_identifier", "preproc_arg"
        parts = (text_of(part).partition("//")[0] for part in self.find(*kinds, within=node))
        return {word for part in parts for word in _WORD.findall(part)}


def embedded_trees(text: str, path: Path) -> Iterator[CTree]:
    for string in embedded_c(text):
        code, prefix = string["body"], string_prefix(string)
        if "f" in prefix:
            code = _FIELD.sub(lambda field: {"{{": "{ ", "}}": " }"}.get(field[0], "_" * len(field[0])), code)
        if "r" not in prefix:
            code = _ESCAPE.sub(
                lambda escape: {"n": " \n", "t": "  ", "\n": "  "}.get(escape[1], f" {escape[1]}"), code
            )
        yield CTree(code, path, string.start("body"))


def text_of(node: Node | None) -> str:
    return node.text.decode() if node is not None and node.text else ""


def parts_of(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def ancestors(node: Node, *kinds: str) -> Iterator[Node]:
    """The innermost first. Without kinds, all of them."""
    while node.parent:
        node = node.parent
        if not kinds or node.type in kinds:
            yield node


def declared_name(node: Node | None) -> str:
    """Of a declarator, a parameter or a function; or the name that a call or a template is known by."""
    while (node is not None and not node.type.endswith("identifier")) or (
        node and node.type == "qualified_identifier"
    ):
        fields = (node.child_by_field_name(name) for name in ("declarator", "name", "function", "field"))
        is_wrapper = node.type in ("reference_declarator", "parenthesized_expression")
        node = next(filter(None, fields), next(iter(parts_of(node)), None) if is_wrapper else None)
    return text_of(node)


def function_of(node: Node) -> Node | None:
    return next(ancestors(node, "function_definition"), None)


def as_python(condition: str) -> ast.expr | None:
    """A condition on whole numbers, if Python has the same syntax for it."""
    text = re.sub(r"!(?!=)", " not ", condition.replace("&&", " and ").replace("||", " or ")).replace(
        "/", "//"
    )
    try:
        return ast.parse(f"({text})", mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return None
