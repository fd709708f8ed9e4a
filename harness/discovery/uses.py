"""What the code does with a constant. No test shows that a guard is needless, so the text must."""

import ast
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tree_sitter import Node

from harness.discovery import roles
from harness.discovery.python_flow import Flow, callee
from harness.discovery.roles import Role, names_a_format, words_of
from harness.source.c_tree import ancestors, parts_of, text_of

_TRANSPORT = (
    r"lds|smem|shared mem(?:ory)?|tma|async copy|cp async|ldg|nt|non ?temporal|prefetch\w*|swizzl\w+"
    r"|(?:double )?buffer\w*|pipelin\w+|unroll\w*|vec(?:tor\w*)?"
)
_NAMES_TRANSPORT = re.compile(rf"(?:(?:use|enable) )?(?:{_TRANSPORT})(?: (?:{_TRANSPORT}|loads?|stores?))*")
_MOVES_DATA = re.compile(rf"\b(?:{_TRANSPORT}|load|store|copy|syncthreads|if|for|range|sizeof)\b")
_NAMES_EFFORT = re.compile(
    r"\b(?:iter|step|pass|sweep|term|order|degree|sample|refine|repeat|rank|level|depth|top|keep|skip|digit)"
)
_MOST_MODES = 16
_OPERATION = re.compile(r"(\w++(?:=\w++)?)\s*+(\(?)")  # a keyword's value is part of it
_SMALL = 8


class Use(NamedTuple):
    # A bound ends a loop. A limit has any other part in a loop's header, a comparison or a slice.
    kind: Literal["test", "bound", "limit", "other"]
    arms: tuple[str, str] = ("", "")  # the code that a test chooses between


def is_switch(name: str, default: object, uses: Sequence[Use]) -> bool:
    is_named_so = words_of(name).startswith(("use ", "enable ")) and default in (0, 1)
    is_mode = isinstance(default, str) or default in range(_MOST_MODES)
    return isinstance(default, bool) or is_named_so or (is_mode and {use.kind for use in uses} == {"test"})


def switch_role(name: str, default: object, uses: Sequence[Use]) -> Role:
    """Its name must say that it is about how data moves, and so must each call that only one arm makes."""
    if default not in (0, 1) or {use.kind for use in uses} != {"test"}:
        return roles.MODE
    differing = (call for use in uses for call in _calls(use.arms[0]) ^ _calls(use.arms[1]))
    is_for_speed = _NAMES_TRANSPORT.fullmatch(words_of(name)) and all(
        _MOVES_DATA.search(words_of(call)) and not names_a_format(call) for call in differing
    )
    return roles.SWITCH if is_for_speed else roles.MODE


def only_counts(role: Role | None, uses: Sequence[Use]) -> bool:
    """A size that divides the work is used in some sum. One that only ends a loop says how much is done."""
    return role is not roles.UNROLL and {use.kind for use in uses} - {"test"} == {"bound"}


def role_by_use(
    name: str, default: object, uses: Sequence[Use], divides_a_grid: bool, steps_a_loop: bool, is_varied: bool
) -> Role | None:
    """Of a constant whose name gives it no role."""
    if type(default) is not int or roles.is_ruled_out(name):
        return None
    if divides_a_grid:
        return roles.WORK if default <= _SMALL else roles.TILE
    if steps_a_loop and len(uses) > 1:  # a step that has no other use skips work, and divides none
        return roles.PANEL
    may_count = roles.role_of(name) or _NAMES_EFFORT.search(words_of(name))
    return roles.VARIED if is_varied and not may_count and {use.kind for use in uses} == {"other"} else None


def _calls(code: str) -> set[str]:
    """With the formats that it names, since a cast or a declaration converts without a call."""
    words = _OPERATION.findall(code.replace(" @ ", " matmul("))
    return {word for word, opens in words if opens or names_a_format(word)}


def python_uses(flow: Flow, literal: ast.expr) -> list[Use]:
    return [_python_use(flow, node) for node in flow.destinations(literal)]


def _python_use(flow: Flow, node: ast.AST) -> Use:
    match parent := flow.parents[node]:
        case ast.UnaryOp(ast.Not()) | ast.BoolOp() | ast.Compare(comparators=[ast.Constant() | ast.Tuple()]):
            return _python_use(flow, parent)
        case ast.BinOp(_, ast.Add() | ast.Sub(), ast.Constant()):
            return _python_use(flow, parent)
        case ast.If(test, body, orelse) if test is node:
            return Use("test", (" ".join(map(ast.unparse, body)), " ".join(map(ast.unparse, orelse))))
        case ast.IfExp(test, body, orelse) if test is node:
            return Use("test", (ast.unparse(body), ast.unparse(orelse)))
        case ast.Call(_, [*_, last] as limits) if is_a_loop(parent):
            return Use("bound" if last is node and len(limits) < 3 else "limit")
        case ast.Compare(comparators=[limit]) if limit is node and isinstance(
            flow.parents[parent], ast.While
        ):
            return Use("bound")
    is_limiting = (
        isinstance(above, ast.Compare | ast.Slice) or (isinstance(above, ast.Call) and is_a_loop(above))
        for above in flow.ancestors(node)
    )
    return Use("limit" if any(is_limiting) else "other")


def is_a_loop(call: ast.Call) -> bool:
    return callee(call) in ("range", "static_range")


def c_use(node: Node) -> Use:
    if (parent := node.parent) is None:
        return Use("other")
    operator, field = text_of(parent.child_by_field_name("operator")), parent.child_by_field_name
    if node == field("condition") and parent.type.startswith(("if_", "conditional_", "preproc_")):
        taken = [part for part in parts_of(parent) if part not in (node, field("alternative"))]
        return Use("test", (" ".join(map(text_of, taken)), text_of(field("alternative"))))
    if operator in ("<", "<=") and node == field("right") and parent.parent:
        return Use("bound" if parent.parent.type == "for_statement" else "limit")
    is_comparison = operator in ("==", "!=", "<", "<=", ">", ">=") and text_of(field("right")).isdecimal()
    is_wrapper = parent.type in ("parenthesized_expression", "condition_clause")
    if is_comparison or is_wrapper or operator in ("!", "&&", "||"):
        return c_use(parent)
    bodies = (
        loop.child_by_field_name("body") for loop in ancestors(node, "for_statement", "while_statement")
    )
    return Use("limit" if any(body and node.end_byte <= body.start_byte for body in bodies) else "other")
