"""Which of a module's top-level statements can bear on one of them. Equal slices do equal things."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from harness.records import digest
from harness.source.graphs import reachable
from harness.source.scopes import binds, global_nodes
from harness.source.text import PythonText

_MUTATORS = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove", "setdefault"}
    | {"update", "__setitem__", "__delitem__"}
)
_Links = defaultdict[Any, set[Any]]  # from each statement to its names, and from each name to its statements


class Slices:
    def __init__(self, module: PythonText) -> None:
        self.statements = module.tree.body
        self.statement_of = {node: top for top in self.statements for node in ast.walk(top)}
        names = {node: name for name, node in global_nodes(module)}
        imported = {name for node, name in names.items() if isinstance(node, ast.alias)}
        roots = (_root(changed) for changed in map(changed_object, self.statement_of) if changed)
        changed = {root for root in roots if root in names and names[root] not in imported}
        self._reads = _links((self.statement_of[node], names[node]) for node in names if not binds(node))
        self._writes = _links(
            (self.statement_of[node], names[node]) for node in (*filter(binds, names), *changed)
        )

    def of(self, seeds: Iterable[ast.stmt], every_caller: bool = True) -> list[ast.stmt]:
        """The seeds, what calls them, and what sets anything that those read.

        Without `every_caller`, a call counts only if it can pass arguments.
        """
        definitions = (top for top in self.statements if isinstance(top, ast.FunctionDef | ast.ClassDef))
        called = _links((top, top.name) for top in definitions if every_caller or _takes_arguments(top))
        found = _follow(_follow(seeds, called, self._reads), self._reads, self._writes)
        return [top for top in self.statements if top in found]

    def on_import(self) -> set[ast.stmt]:
        """The statements that may run as the module is imported, and the functions that those name."""
        seeds = (top for top in self.statements if not isinstance(top, ast.FunctionDef))
        functions = _links((top, top.name) for top in self.statements if isinstance(top, ast.FunctionDef))
        return _follow(seeds, self._reads, functions)

    def keeps_state(self, statements: Iterable[ast.stmt]) -> bool:
        """Whether one of these functions changes a global, of which each part has its own."""
        return any(isinstance(top, ast.FunctionDef) and self._writes[top] - {top.name} for top in statements)


def _links(pairs: Iterable[tuple[ast.stmt, str]]) -> _Links:
    links: _Links = defaultdict(set)
    for top, name in pairs:
        links[top].add(name)
        links[name].add(top)
    return links


def _follow(seeds: Iterable[ast.stmt], to_names: _Links, to_statements: _Links) -> set[ast.stmt]:
    """Each name is followed once, so the time is linear in the size of the file."""
    found = reachable(seeds, lambda item: (to_statements if isinstance(item, str) else to_names)[item])
    return {item for item in found if isinstance(item, ast.stmt)}


def _root(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node


def changed_object(node: ast.AST) -> ast.expr | None:
    """`x` in `x.a = 1`, `del x[0]` or `x.update(...)`."""
    match node:
        case ast.Attribute(owner, _, ctx) | ast.Subscript(owner, _, ctx) if not isinstance(ctx, ast.Load):
            return owner
        case ast.Call(ast.Attribute(owner, method)) if method in _MUTATORS:
            return owner
    return None


def fingerprint(statements: Iterable[ast.stmt]) -> str:
    """Blind to how the imports are grouped."""
    return digest("".join(ast.dump(top) for top in statements if not isinstance(top, ast.Import)))


def _takes_arguments(definition: ast.FunctionDef | ast.ClassDef) -> bool:
    return isinstance(definition, ast.ClassDef) or any(ast.iter_child_nodes(definition.args))
