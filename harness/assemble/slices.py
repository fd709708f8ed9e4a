"""Which of a module's top-level statements can bear on one of them. Equal slices do equal things."""

import ast
from collections.abc import Iterable
from functools import cached_property

from harness.records import digest
from harness.source.scopes import binds, global_nodes
from harness.source.text import PythonText

MUTATORS = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove", "setdefault"}
    | {"update", "__setitem__", "__delitem__"}
)


class Slices:
    def __init__(self, module: PythonText) -> None:
        self.statements = module.tree.body
        self._globals = {node: name for name, node in global_nodes(module)}
        self.statement_of = {node: top for top in self.statements for node in ast.walk(top)}

    def of(self, seeds: Iterable[ast.stmt], every_caller: bool = True) -> list[ast.stmt]:
        """The seeds, what calls them, and what sets anything that those read.

        Without `every_caller`, a call counts only if it can pass arguments.
        """
        found = pending = set(seeds)
        while pending:
            functions = {
                name
                for top in pending
                if isinstance(top, ast.FunctionDef | ast.ClassDef) and (every_caller or _takes_arguments(top))
                for name in [top.name]
            }
            pending = {top for top in self.statements if self._reads[top] & functions} - found
            found = found | pending
        pending = found
        while pending:
            names = {name for top in pending for name in self._reads[top]}
            pending = {top for top in self.statements if self._writes[top] & names} - found
            found = found | pending
        return [top for top in self.statements if top in found]

    def on_import(self) -> set[ast.stmt]:
        """The statements that may run as the module is imported, and the functions that those name."""
        found = pending = {top for top in self.statements if not isinstance(top, ast.FunctionDef)}
        while pending:
            names = {name for top in pending for name in self._reads[top]}
            pending = {top for top in self.statements if getattr(top, "name", None) in names} - found
            found = found | pending
        return found

    def keeps_state(self, statements: Iterable[ast.stmt]) -> bool:
        """Whether one of these functions changes a global, of which each part has its own."""
        return any(isinstance(top, ast.FunctionDef) and self._writes[top] - {top.name} for top in statements)

    @cached_property
    def _reads(self) -> dict[ast.stmt, set[str]]:
        reads: dict[ast.stmt, set[str]] = {top: set() for top in self.statements}
        for node, name in self._globals.items():
            if not binds(node):
                reads[self.statement_of[node]].add(name)
        return reads

    @cached_property
    def _writes(self) -> dict[ast.stmt, set[str]]:
        writes: dict[ast.stmt, set[str]] = {top: set() for top in self.statements}
        imported = {name for node, name in self._globals.items() if isinstance(node, ast.alias)}
        for node, top in self.statement_of.items():
            if node in self._globals and binds(node):
                writes[top].add(self._globals[node])
            elif (changed := changed_object(node)) is not None:
                while isinstance(changed, ast.Attribute | ast.Subscript):
                    changed = changed.value
                if (name := self._globals.get(changed)) and name not in imported:
                    writes[top].add(name)
        return writes


def changed_object(node: ast.AST) -> ast.expr | None:
    """`x` in `x.a = 1`, `del x[0]` or `x.update(...)`."""
    match node:
        case ast.Attribute(owner, ctx=ast.Store() | ast.Del()) | ast.Subscript(
            owner, ctx=ast.Store() | ast.Del()
        ):
            return owner
        case ast.Call(ast.Attribute(owner, method)) if method in MUTATORS:
            return owner
    return None


def fingerprint(statements: Iterable[ast.stmt]) -> str:
    """Blind to how the imports are grouped."""
    return digest("".join(ast.dump(top) for top in statements if not isinstance(top, ast.Import)))


def _takes_arguments(definition: ast.FunctionDef | ast.ClassDef) -> bool:
    return isinstance(definition, ast.ClassDef) or any(ast.iter_child_nodes(definition.args))
