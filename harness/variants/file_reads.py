"""Finding where a module reads the text of a file whose path is built on `__file__`."""

import ast
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness.source.text import Edit, PythonText

_Known = dict[str, Path]  # the globals that hold paths


class Read(NamedTuple):
    node: ast.Call  # the expression whose value is the text
    path: Path
    unconditional: bool  # it happens whenever the module is imported
    tidying: tuple[Edit, ...] = ()  # what else must change once the file is no longer opened


def file_reads(module: PythonText) -> Iterator[Read]:
    if "__file__" not in module.text:
        return
    known: _Known = {"__file__": module.path}
    for statement in module.tree.body:  # a function may use a path that is assigned below it
        _learn(statement, known)
    for statement in module.tree.body:
        text = module.segment(statement)
        if ".read" in text:
            yield from (read for read in _reads_in(statement, known, module) if read.path != module.path)
        _learn(statement, known)


def _learn(statement: ast.stmt, known: _Known) -> None:
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
            if path := _path(value, known):
                known[name] = path
            else:
                known.pop(name, None)


def _reads_in(statement: ast.stmt, known: _Known, module: PythonText) -> Iterator[Read]:
    nodes = list(ast.walk(statement))
    unconditional = isinstance(statement, ast.Assign | ast.AnnAssign | ast.With)
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        known = _with_locals(nodes, known)
    formatted = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in ast.walk(node)}
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(file, "read_text")):
                path = _path(file, known)
            case ast.Call(ast.Attribute(file, "read"), []):
                path = _opened(file, known)
            case ast.With([ast.withitem(file, ast.Name(handle))], [ast.Assign() | ast.Return() as only]):
                if (path := _opened(file, known)) and (call := _sole_read(only, handle)):
                    with_line = Edit(module.replace(node, "").start, module.replace(only, "").start, "")
                    yield Read(call, path, unconditional, (with_line,))
                continue
            case _:
                continue
        if path and node in formatted:
            raise module.error(
                f"{path.name} cannot be inlined in an f-string; assign it to a name first", node
            )
        if path:
            yield Read(node, path, unconditional)


def _with_locals(nodes: list[ast.AST], known: _Known) -> _Known:
    """A name that is bound here holds a known path only if one plain assignment binds it."""
    names = [node.arg for node in nodes if isinstance(node, ast.arg)]
    names += [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    counts = Counter(names)
    known = {name: path for name, path in known.items() if name not in counts}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if counts[name] == 1:
                _learn(node, known)
    return known


def _sole_read(statement: ast.stmt, handle: str) -> ast.Call | None:
    """The call `handle.read()`, if the statement uses the handle for nothing else."""
    nodes = list(ast.walk(statement))
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == handle]
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(file, "read"), []) if uses == [file]:
                return node
    return None


def _opened(node: ast.expr, known: _Known) -> Path | None:
    """The file that a call opens for reading as text."""
    match node:
        case ast.Call(ast.Name("open"), [file, *modes], keywords) | ast.Call(
            ast.Attribute(file, "open"), modes, keywords
        ):
            modes = [*modes[:1], *(keyword.value for keyword in keywords if keyword.arg == "mode")]
            if all(isinstance(mode, ast.Constant) and mode.value in ("r", "rt") for mode in modes):
                return _path(file, known)
    return None


def _path(node: ast.expr, known: _Known) -> Path | None:
    """The path that an expression built on `__file__` names, as far as syntax can tell."""

    def moved(base: ast.expr, *steps: str | ast.expr) -> Path | None:
        names = [step.value if isinstance(step, ast.Constant) else step for step in steps]
        if not all(isinstance(name, str) for name in names) or not (start := _path(base, known)):
            return None
        return Path(os.path.normpath(start.joinpath(*map(str, names))))

    match node:
        case ast.Name(name):
            return known.get(name)
        case ast.Attribute(base, "parent"):
            return moved(base, "..")
        case ast.Subscript(ast.Attribute(base, "parents"), ast.Constant(int(level))) if level < 100:
            return moved(base, *[".."] * (level + 1))
        case ast.BinOp(base, ast.Div(), step):
            return moved(base, step)
        case ast.Call(ast.Attribute(base, "with_name"), [step]):
            return moved(base, "..", step)
        case ast.Call(ast.Attribute(base, "with_suffix"), [ast.Constant(str(suffix))]):
            file = moved(base)
            return file and file.parent / f"{file.stem}{suffix}"
        case ast.Call(ast.Attribute(base, "resolve" | "absolute" | "joinpath"), steps):
            return moved(base, *steps)
        case ast.Call(ast.Name(function) | ast.Attribute(attr=function), [base, *steps]):
            if function == "dirname":
                return moved(base, "..")
            if function in ("Path", "join", "abspath", "realpath", "str"):
                return moved(base, *steps)
    return None
