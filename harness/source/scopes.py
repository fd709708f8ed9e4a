"""Which variable or import each name in a module is, and renaming globals without touching a local."""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from harness.source.text import Edit, PythonText

Variable = tuple[ast.AST | None, str]  # the node that opens its scope, or None for a global; and its name
_Locals = dict[str, ast.AST | None]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def import_origins(module: PythonText) -> dict[ast.alias, str]:
    """For each name in an import statement, the dotted path of what it binds."""
    origins: dict[ast.alias, str] = {}
    for statement in module.statements():
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                origins[alias] = alias.name if alias.asname else imported_name(alias)
        elif isinstance(statement, ast.ImportFrom):
            origins |= {alias: f"{statement.module}.{alias.name}" for alias in statement.names}
    return origins


def calls_by_origin(module: PythonText) -> Iterator[tuple[ast.Call, str]]:
    """Each call with its function's dotted path, such as `cuda.tile.kernel` for `ct.kernel`."""
    origins = {imported_name(alias): origin for alias, origin in import_origins(module).items()}

    def path(node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{path(node.value)}.{node.attr}"
        return origins.get(node.id, node.id) if isinstance(node, ast.Name) else "?"

    return ((node, path(node.func)) for node in module.nodes if isinstance(node, ast.Call))


def variables(module: PythonText) -> Iterator[tuple[ast.AST, Variable]]:
    """Each place that reads or binds a name, with the variable that it means there."""
    return _resolved(_scope(list(module.tree.body)), {}, {})


@lru_cache(16)  # a folder's variants share their `_modules`
def global_nodes(module: PythonText) -> tuple[tuple[str, ast.AST], ...]:
    """Each place that reads or binds a global (or a builtin), with the name."""
    return tuple((name, node) for node, (scope, name) in variables(module) if scope is None)


def binds(node: ast.AST) -> bool:
    """Whether a node from `variables` gives its name a value."""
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
        for name in _names_of(node):
            scope.mentions.append((name, node))
        children, body = _split(node)
        pending += reversed(children)
        if body is not None:
            scope.inner.append((node, body))
    return scope


def _resolved(scope: _Scope, here: _Locals, inherited: _Locals) -> Iterator[tuple[ast.AST, Variable]]:
    """`here` holds the locals of this scope. Inner scopes see only `inherited`: a class hides its own."""
    yield from ((node, (here.get(name), name)) for name, node in scope.mentions)
    for node, body in scope.inner:
        if isinstance(node, ast.ClassDef):
            yield from _resolved_in_class(node, inherited)
            continue
        inner = _scope(body)
        if isinstance(node, _FUNCTIONS):
            parameters = (arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg))
            inner.mentions.extend((arg.arg, arg) for arg in parameters)
        local = inherited | dict.fromkeys(inner.bound(), node) | dict.fromkeys(inner.declared_global())
        yield from _resolved(inner, local, local)


def _resolved_in_class(owner: ast.ClassDef, inherited: _Locals) -> Iterator[tuple[ast.AST, Variable]]:
    """A class reads a global until it has bound the name itself, as in `TILE = TILE`."""
    here, declared = dict(inherited), set[str]()
    for statement in owner.body:
        scope = _scope([statement])
        declared |= scope.declared_global()
        own = dict.fromkeys(scope.bound() - declared, owner)
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            here |= own
        bindings = {node: (owner, name) for name, node in scope.mentions if name in own and binds(node)}
        for node, variable in _resolved(scope, here, inherited):
            yield node, bindings.get(node, variable)
        here |= own
