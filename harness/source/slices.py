"""Which of a module's top-level statements can bear on one of them. Equal slices do equal things."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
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

        def callers(top: ast.stmt) -> Iterable[str]:
            is_called = isinstance(top, ast.FunctionDef | ast.ClassDef) and (
                every_caller or _takes_arguments(top)
            )
            return [getattr(top, "name", "")] if is_called else []

        found = _closure(_closure(seeds, callers, self._readers), self._reads.__getitem__, self._writers)
        return sorted(found, key=lambda top: (top.lineno, top.col_offset))

    def on_import(self) -> set[ast.stmt]:
        """The statements that may run as the module is imported, and the functions that those name."""
        seeds = (top for top in self.statements if not isinstance(top, ast.FunctionDef))
        definitions = _by_name(
            {top: {top.name} for top in self.statements if isinstance(top, ast.FunctionDef)}
        )
        return _closure(seeds, self._reads.__getitem__, definitions)

    def keeps_state(self, statements: Iterable[ast.stmt]) -> bool:
        """Whether one of these functions changes a global, of which each part has its own."""
        return any(isinstance(top, ast.FunctionDef) and self._writes[top] - {top.name} for top in statements)

    @cached_property
    def _readers(self) -> dict[str, list[ast.stmt]]:
        return _by_name(self._reads)

    @cached_property
    def _writers(self) -> dict[str, list[ast.stmt]]:
        return _by_name(self._writes)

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


def _by_name(names_of: Mapping[ast.stmt, set[str]]) -> dict[str, list[ast.stmt]]:
    found = defaultdict(list)
    for top, names in names_of.items():
        for name in names:
            found[name].append(top)
    return found


def _closure(
    seeds: Iterable[ast.stmt],
    names_of: Callable[[ast.stmt], Iterable[str]],
    by_name: Mapping[str, list[ast.stmt]],
) -> set[ast.stmt]:
    """Each name is followed once, so the time is linear in the size of the file."""
    found, followed = set(seeds), set[str]()
    pending = list(found)
    while pending:
        followed |= (names := set(names_of(pending.pop())) - followed)
        pending += (new := {top for name in names for top in by_name.get(name, ())} - found)
        found |= new
    return found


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
