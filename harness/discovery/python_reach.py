"""Which shapes can reach a Python expression: through branches, tables, and the uses of its name."""

import ast
import contextlib
from collections.abc import Collection
from functools import cache

from harness.discovery.python_flow import Flow, Function, callee
from harness.discovery.shapes import ShapeRules
from harness.discovery.sites import Shapes
from harness.variants.flatten import is_main_guard

ONLY_BUILD_A_VALUE = ("dict", "Config", "get", "constexpr", "min", "max")


class Reach:
    def __init__(self, flow: Flow, rules: ShapeRules, elsewhere: Collection[str]) -> None:
        """`elsewhere` holds the names that others may use: the entry point, and its other files' words."""
        self._flow, self._rules, self._elsewhere = flow, rules, elsewhere
        self._found: dict[tuple[ast.AST, bool], Shapes] = {}
        self._arrivals: dict[ast.stmt, Shapes] = {}
        self._where, self._rows = cache(self._find_where), cache(self._find_rows)
        self._hides_uses = any(call in flow.module.text for call in ("globals()", "locals()", "eval("))
        rules.doubt(
            (node.left.id, other.value)
            for node in flow.nodes
            if isinstance(node, ast.Compare) and isinstance(node.left, ast.Name)
            for op, other in zip(node.ops, node.comparators, strict=True)
            if isinstance(op, ast.Eq) and isinstance(other, ast.Constant) and type(other.value) is int
        )

    def of(self, node: ast.AST, is_data: bool = True) -> Shapes:
        """`is_data` says that the node matters only through the value that it is part of."""
        key = node, is_data
        if key not in self._found:
            self._found[key] = self._rules.all  # what a cycle finds
            if (parent := self._flow.parents.get(node)) is not None:
                shapes = self._allowed_by(parent, node, is_data)
                acts = isinstance(parent, ast.Call) and callee(parent) not in ONLY_BUILD_A_VALUE
                self._found[key] = shapes and shapes & self.of(parent, is_data and not acts)
        return self._found[key]

    def _allowed_by(self, parent: ast.AST, node: ast.AST, is_data: bool) -> Shapes:
        shapes = self._rules.all
        if isinstance(node, ast.stmt):
            shapes = self._past_returns(parent, node)
        match parent:
            case ast.If() if is_main_guard(parent):
                return frozenset()
            case ast.If(test, body) if node is not test:
                return shapes & self._where(test, self._flow.is_among(node, body))
            case ast.IfExp(test, chosen) if node is not test:
                return self._where(test, node is chosen)
            case ast.Dict(_, values) if self._flow.is_among(node, values):
                return self._rows(parent)[self._flow.places[node]]
            case ast.Tuple(items) if isinstance(node, ast.Dict | ast.Call):  # as in `(16, 7168, {...})`
                sizes = tuple(item.value for item in items if isinstance(item, ast.Constant))
                return self._rules.rows([sizes])[0] if len(sizes) > 1 else shapes
            case ast.Call(ast.Attribute(ast.Name() as name, "get"), [_, fallback]) if node is fallback:
                table = self._flow.definition(name)
                rows = self._rows(table) if isinstance(table, ast.Dict) else []
                return shapes.difference(*(row for row in rows if row != shapes))
            case ast.Assign([ast.Subscript(slice=ast.Tuple() as key)]):
                return self._rules.rows([_key(key)])[0]
            case ast.Assign([ast.Name() as name]) | ast.AnnAssign(ast.Name() as name) if is_data:
                return self._of_uses(name, is_data=True)
            case ast.FunctionDef() if not is_called_unseen(parent):
                return shapes & self._of_uses(parent, is_data=False)
        return shapes

    def _of_uses(self, binding: ast.AST, is_data: bool) -> Shapes:
        scope, name = self._flow.variables[binding]
        if name in self._elsewhere or isinstance(scope, ast.ClassDef) or self._hides_uses:
            return self._rules.all
        return frozenset().union(*(self.of(use, is_data) for use in self._flow.loads(binding)))

    def _past_returns(self, parent: ast.AST, statement: ast.stmt) -> Shapes:
        if self._flow.function_of(statement) and statement not in self._arrivals:
            for block in (getattr(parent, "body", ()), getattr(parent, "orelse", ())):
                shapes = self._rules.all
                for member in block if self._flow.is_among(statement, block) else ():
                    self._arrivals[member] = shapes
                    shapes &= self._past(member)
        return self._arrivals.get(statement, self._rules.all)

    def _past(self, statement: ast.stmt) -> Shapes:
        """The shapes that may go on to the next statement."""
        if isinstance(statement, ast.Return | ast.Raise):
            return frozenset()
        if not isinstance(statement, ast.If):
            return self._rules.all
        taken, not_taken = (
            self._where(statement.test, outcome).intersection(*map(self._past, block))
            for outcome, block in ((True, statement.body), (False, statement.orelse))
        )
        return taken | not_taken

    def _find_where(self, test: ast.expr, outcome: bool) -> Shapes:
        counts = any(self._flow.is_counter(node) for node in ast.walk(test) if isinstance(node, ast.Name))
        return self._rules.all if counts else self._rules.where(test, outcome, self._flow.definition)

    def _find_rows(self, table: ast.Dict) -> list[Shapes]:
        return self._rules.rows(list(map(_key, table.keys)))


def _key(node: ast.expr | None) -> object:
    with contextlib.suppress(ValueError, TypeError):
        key = ast.literal_eval(node) if node else None
        return key if hash(key) is not None else None
    return None


def is_called_unseen(function: Function) -> bool:
    """A decorator other than a compiler's or a cache may register it somewhere."""
    known = ("jit", "autotune", "heuristics", "cache")
    return any(
        not any(word in ast.unparse(decorator) for word in known) for decorator in function.decorator_list
    )
