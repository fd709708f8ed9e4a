"""Which names in a module are its globals, and renaming them without touching a local."""

import ast
import re
from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from typing import NamedTuple

from harness.source.text import Edit, PythonText

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def import_origins(module: PythonText) -> dict[ast.AST, str]:
    """For each name in an import statement, the dotted path of what it binds."""
    origins: dict[ast.AST, str] = {}
    for statement in module.statements():
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                origins[alias] = alias.name if alias.asname else imported_name(alias)
        elif isinstance(statement, ast.ImportFrom):
            origins |= {alias: f"{statement.module}.{alias.name}" for alias in statement.names}
    return origins


@lru_cache(16)  # a folder's variants share their `_modules`
def global_nodes(module: PythonText) -> tuple[tuple[str, ast.AST], ...]:
    """Each place that reads or binds a global (or a builtin), with the name."""
    return tuple(_globals_in(_scope(list(module.tree.body)), frozenset(), frozenset()))


def binds(node: ast.AST) -> bool:
    """Whether a node from `global_nodes` gives its name a value."""
    if isinstance(node, ast.Name):
        return not isinstance(node.ctx, ast.Load)
    return not isinstance(node, ast.Global)


def rename_globals(module: PythonText, renames: Mapping[str, str]) -> list[Edit]:
    """Edits that rename globals. Names bound by import statements are the caller's to handle."""
    edits = []
    for name, node in global_nodes(module) if renames else ():
        if name in renames and isinstance(node, ast.expr | ast.stmt | ast.ExceptHandler | ast.pattern):
            start = module.offset(node.lineno, node.col_offset)
            lead = r"(?s:.*?)\bas\s+" if isinstance(node, ast.ExceptHandler) else r"(?s:.*?)\b"
            lead = "" if isinstance(node, ast.Name) else lead
            found = re.compile(rf"{lead}({name})\b").match(module.text, start)
            if not found:  # Python 3.11 misplaces names in some f-strings
                cause = f"`{name}` clashes with a name in another file, and cannot be renamed here; rename it"
                raise module.error(cause, node)
            edits.append(Edit(*found.span(1), renames[name]))
    return edits


def _names_of(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.alias):
        return [imported_name(node)]
    if isinstance(node, ast.Global):
        return node.names
    if isinstance(node, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
        return [node.name]
    return []


def _split(node: ast.AST) -> tuple[list[ast.AST], list[ast.AST] | None]:
    """A node's children: those evaluated in its own scope, and those in the scope it opens."""
    if isinstance(node, ast.Name | ast.Constant):
        return [], None
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
        inside = set(body)
        return [child for child in children if child not in inside], body
    if isinstance(node, _COMPREHENSIONS):
        first = node.generators[0]
        return [first.iter], [first.target, *first.ifs, *(child for child in children if child is not first)]
    return children, None


class _Scope(NamedTuple):
    mentions: list[tuple[str, ast.AST]]
    inner: list[tuple[ast.AST, list[ast.AST]]]  # each node that opens a scope, with its body

    def bound(self) -> set[str]:
        return {name for name, node in self.mentions if binds(node)}

    def declared_global(self) -> set[str]:
        return {name for name, node in self.mentions if isinstance(node, ast.Global)}


def _scope(roots: list[ast.AST]) -> _Scope:
    scope, pending = _Scope([], []), roots[::-1]
    while pending:
        node = pending.pop()
        scope.mentions.extend((name, node) for name in _names_of(node))
        children, body = _split(node)
        pending += reversed(children)
        if body is not None:
            scope.inner.append((node, body))
    return scope


def _globals_in(scope: _Scope, here: Set[str], inherited: Set[str]) -> Iterator[tuple[str, ast.AST]]:
    """`here` holds the locals of this scope. Inner scopes see only `inherited`: a class hides its own."""
    yield from ((name, node) for name, node in scope.mentions if name not in here)
    for node, body in scope.inner:
        if isinstance(node, ast.ClassDef):
            yield from _globals_in_class(body, inherited)
            continue
        inner = _scope(body)
        bound = inner.bound()
        if isinstance(node, _FUNCTIONS):
            bound |= {arg.arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)}
        local = (inherited | bound) - inner.declared_global()
        yield from _globals_in(inner, local, local)


def _globals_in_class(body: list[ast.AST], inherited: Set[str]) -> Iterator[tuple[str, ast.AST]]:
    """A class reads a global until it has bound the name itself, as in `TILE = TILE`."""
    here, declared = set(inherited), set[str]()
    for statement in body:
        scope = _scope([statement])
        declared |= scope.declared_global()
        own = scope.bound() - declared
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            here |= own
        reads = [(name, node) for name, node in scope.mentions if not (name in own and binds(node))]
        yield from _globals_in(_Scope(reads, scope.inner), here, inherited)
        here |= own
