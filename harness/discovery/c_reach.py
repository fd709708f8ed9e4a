"""The C functions that Python cannot lead to, and the constants that only they use. Doubt counts as a use."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tree_sitter import Node

from harness.source.c_tree import CTree, ancestors, declared_name
from harness.source.text import PythonText

_PLAIN_NAME = re.compile(r"(?!.*___)[A-Za-z]\w*")  # a field of an f-string is parsed as underscores
_BINDING = re.compile(rb'(?s)\w+\s*\.\s*(?:def|impl)\s*\(\s*"(\w+)(?!.*\.\s*(?:def|impl)\b)')  # of one name
_INERT = re.compile(rb"[^={}]*\)\s*;|[\w ]*const[\w ]*=[^(,]*")  # a prototype, or a constant


class CReach:
    def __init__(self, trees: Sequence[CTree], code: Iterable[tuple[PythonText, Iterable[ast.AST]]]) -> None:
        """`code` has each module's nodes that may run."""
        self._trees = trees
        self._definitions = {tree: list(_definitions(tree)) for tree in trees}
        self._mentions: dict[str, set[str]] = {"": set()}  # by definition. The first has what is outside any
        for tree, definitions in self._definitions.items():
            starts = [node.start_byte for _, node in definitions]
            for word in tree.find("identifier", "type_identifier", "field_identifier", "preproc_arg"):
                name, node = definitions[bisect_right(starts, word.start_byte) - 1] if starts else ("", word)
                is_inside = node.start_byte <= word.start_byte < node.end_byte
                self._mentions.setdefault(name * is_inside, set()).update(tree.words(word))
        called = {name for module, nodes in code for name in self._named_by(module, nodes)}
        self._used, pending = set[str](), [*called, ""]
        while pending:
            if (name := pending.pop()) not in self._used:
                self._used.add(name)
                pending += self._mentions.get(name, ())
                if "___" in name and (stem := name.partition("___")[0]):  # as in kernel_{kind}<<<...>>>
                    pending += (other for other in self._mentions if other.startswith(stem))
        # The text does not show how it is called, or it pastes names together.
        if not called or any(b"##" in (tree.root.text or b"") for tree in trees):
            self._used.update(self._mentions)

    def reaches(self, path: Path, offset: int) -> bool:
        return not any(
            node.start_byte <= offset - tree.offset < node.end_byte and self._is_unused(name, node)
            for tree, definitions in self._definitions.items()
            for name, node in definitions
            if tree.path == path and name not in self._used
        )

    def _is_unused(self, name: str, node: Node) -> bool:
        """A macro that nothing names may be for a header."""
        readers = (reader for reader, words in self._mentions.items() if name in words and reader != name)
        return node.type != "preproc_def" or any(readers)

    def _named_by(self, module: PythonText, nodes: Iterable[ast.AST]) -> Iterator[str]:
        parsed = [tree.offset for tree in self._trees if tree.path == module.path]
        words, exported = set[str](), set[ast.AST]()
        for node in nodes:
            match node:
                case ast.keyword("functions", value):
                    exported.update(ast.walk(value))
                case ast.Attribute(attr=name) | ast.alias(name):
                    words.add(name)
                case ast.Constant(str(text)) if node not in exported:
                    start = module.offset(node.lineno, node.col_offset)
                    end = module.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
                    only_declares = ");" in text and "{" not in text and re.match(r"\s*[\w:]+ ", text)
                    if not (only_declares or any(start <= offset <= end for offset in parsed)):
                        words.update(re.findall(r"\w+", text))
                    if stem := re.fullmatch(r"(\w+)(?:[%{]\S*)?", text):  # as in f"launch_{kind}"
                        yield from (name for name in self._mentions if name.startswith(stem[1]))
        yield from words & self._mentions.keys()


def _definitions(tree: CTree) -> Iterator[tuple[str, Node]]:
    """Free functions with their prototypes, constants, and the statements that give Python a name."""
    end = (tree.root.text or b"").rfind(b'#include "')  # a header may use whatever stands above it
    for node in tree.find("function_definition", "declaration", "preproc_def", "expression_statement"):
        if node.start_byte < end or node.has_error:
            continue
        name, has_type = "", node.child_by_field_name("type") or node.type == "preproc_def"
        if binding := _BINDING.match(node.text or b""):
            name = binding[1].decode()
        elif has_type and not any(ancestors(node, "compound_statement", "field_declaration_list")):
            # Another kind of variable may run code as it is made.
            is_inert = node.type != "declaration" or _INERT.fullmatch(node.text or b"")
            name = declared_name(node) if is_inert else ""
        if _PLAIN_NAME.fullmatch(name):
            end = node.end_byte
            yield name, node
