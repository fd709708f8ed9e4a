"""Letting Python 3.11 parse what the judge's later Python accepts: freer f-strings, and type parameters.

They are overwritten with older syntax of as many bytes, so the tree's positions hold for the real text.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

from harness.source.graphs import reachable


def in_older_syntax(text: str) -> str:
    if _parses(code := bytearray(text.encode())):
        return text
    import tree_sitter_python  # few files get here
    from tree_sitter import Language, Parser

    for node in _within(Parser(Language(tree_sitter_python.language())).parse(bytes(code)).root_node):
        span = slice(*node.byte_range)
        is_formatted = node.type == "string" and any(part.type == "interpolation" for part in node.children)
        if is_formatted and not node.has_error and not _parses(code[span]):
            # The names in its fields stay if they can, since another file's may clash with them.
            for start, end in (inner.byte_range for inner in _within(node) if inner.type == "string"):
                code[start:end] = b"0" + _blank(code[start + 1 : end])
            if re.search(rb"[\n#]", code[span]) and not _parses(code[span]):
                code[span] = _blank_string(_blank(code[span]))
        elif parameters := node.child_by_field_name("type_parameters"):
            code[slice(*parameters.byte_range)] = _blank(parameters.text)
        elif node.type == "type_alias_statement" and (alias := re.match(rb"type +([^\s(\[=]+)", node.text)):
            head = slice(span.start, node.child_by_field_name("left").end_byte)
            code[head] = alias[1] + _blank(code[head])[len(alias[1]) :]
    return code.decode()


def _within(node: Any) -> Iterator[Any]:
    """The nodes below it, but not those within a string."""
    return reachable(
        node.named_children, lambda child: child.named_children if child.type != "string" else []
    )


def _parses(code: bytearray) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code.decode())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _blank_string(blank: bytes) -> bytes:
    """A plain string that takes the same room on each line."""
    if len(blank) >= 6 and b"\n" not in blank[:3] + blank[-3:]:
        return b'"""' + blank[3:-3] + b'"""'
    return b'"' + blank[1:-1].replace(b" \n", b"\\\n") + b'"'


def _blank(code: bytearray) -> bytes:
    return re.sub(rb"[^\n]", b" ", code)
