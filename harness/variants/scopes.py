"""Which names in a module are its globals, and renaming them without touching a local."""

import ast
import re
from collections.abc import Iterator, Mapping

from harness.errors import UserError
from harness.source_text import Edit, PythonText

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def global_nodes(module: PythonText) -> Iterator[tuple[str, ast.AST]]:
    """Each place that reads or binds a global (or a builtin), with the name."""
    return _globals_in(list(module.tree.body), frozenset(), frozenset())


def binds(node: ast.AST) -> bool:
    """Whether a node from `global_nodes` gives its name a value."""
    if isinstance(node, ast.Name):
        return not isinstance(node.ctx, ast.Load)
    return not isinstance(node, ast.Global)


def rename_globals(module: PythonText, renames: Mapping[str, str]) -> list[Edit]:
    """Edits that rename globals. Names bound by import statements are the caller's to handle."""
    edits = []
    for name, node in global_nodes(module):
        if name in renames and isinstance(node, ast.expr | ast.stmt | ast.ExceptHandler):
            start = module.offset(node.lineno, node.col_offset)
            lead = "" if isinstance(node, ast.Name) else r"(?s:.*?)\b"
            found = re.compile(rf"{lead}({name})\b").match(module.text, start)
            if not found:  # Python 3.11 misplaces names in some f-strings
                cause = f"`{name}` clashes with a name in another file, and cannot be renamed here; rename it"
                raise UserError(cause, module.path, node.lineno)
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
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
        return [child for child in children if child not in body], body
    if isinstance(node, _COMPREHENSIONS):
        first = node.generators[0]
        return [first.iter], [first.target, *first.ifs, *(child for child in children if child is not first)]
    return children, None


def _scope_nodes(roots: list[ast.AST]) -> Iterator[ast.AST]:
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        pending += _split(node)[0]


def _globals_in(
    roots: list[ast.AST], here: frozenset[str], inherited: frozenset[str]
) -> Iterator[tuple[str, ast.AST]]:
    """`here` holds the locals of this scope. Inner scopes see only `inherited`: a class hides its own."""
    for node in _scope_nodes(roots):
        yield from ((name, node) for name in _names_of(node) if name not in here)
        if (body := _split(node)[1]) is not None:
            inner = list(_scope_nodes(body))
            bound = {name for child in inner if binds(child) for name in _names_of(child)}
            if isinstance(node, _FUNCTIONS):
                bound |= {arg.arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)}
            declared = {name for child in inner if isinstance(child, ast.Global) for name in child.names}
            local = (inherited | bound) - declared
            yield from _globals_in(body, local, inherited if isinstance(node, ast.ClassDef) else local)
