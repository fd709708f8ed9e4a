"""A problem in one Python file: a function with its inputs and shapes, or a model in KernelBench's form."""

import ast
import functools
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.files import read_text
from harness.problems.standalone import standalone, write_starter
from harness.records import Arguments, Entry, Problem
from harness.source.scopes import binds, global_nodes
from harness.source.text import PythonText, imports, normalised_source

_LONGEST_S = 60
# It prints last, and on a line of its own, since the statements may print too.
_PRINT_SHAPES = """
import json, os, sys, traceback
sys.path.append(os.path.dirname(path := sys.argv[1]))
def spelt(value):
    if type(value).__name__ != "dtype":
        raise TypeError(f"{value!r:.60} is not a number, a word, a list or a dtype")
    return str(value)
try:
    exec(compile(sys.stdin.read(), path, "exec"), names := {"__name__": "reference", "__file__": path})
    reply = json.dumps({"shapes": names["SHAPES"]}, default=spelt, allow_nan=False)
except BaseException as error:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    reply = json.dumps({"cause": f"{type(error).__name__}: {error}", "line": lines and lines[-1]})
print("\\n" + reply)
"""


def load_python_file(path: Path, cache: Callable[[], Path]) -> Problem:
    module = PythonText(read_text(path), path)
    defined = {name: node for name, node in global_nodes(module) if binds(node)}
    is_model = "SHAPES" not in defined and not {"Model", "get_inputs"}.isdisjoint(defined)
    for name in ("Model", "get_inputs", "get_init_inputs") if is_model else ("SHAPES", "inputs", path.stem):
        if name not in defined:
            forms = "`SHAPES`, `inputs` and a function that is named like the file"
            raise UserError(f"defines no `{name}`; a problem has {forms}, or KernelBench's form", path)
    beside = _siblings(module, {})
    if is_model:
        starter = write_starter(cache, path.stem, f"{module.text}\n\nModelNew = Model\n")
        entry = Entry("ModelNew", "Model", parameters=None)
        return standalone(path.stem, module, beside, normalised_source(module), [{}], entry, starter)
    function = defined[path.stem]
    arguments = (
        [*function.args.posonlyargs, *function.args.args] if isinstance(function, ast.FunctionDef) else []
    )
    entry = Entry(path.stem, "Function", tuple(argument.arg for argument in arguments))
    # So that a new shape does not void the results of the others.
    listing = [module.replace(top, "pass") for top in module.tree.body if _lists_shapes(top)]
    code = normalised_source(module.edited(listing))
    return standalone(path.stem, module, beside, code, _shapes(module, defined["SHAPES"]), entry, path)


def _siblings(module: PythonText, found: dict[str, PythonText]) -> dict[str, PythonText]:
    """The modules beside it that it imports, which a worker on another machine needs too."""
    for name, _ in imports(module):
        if (path := module.path.with_name(f"{name}.py")).is_file() and path.name not in found:
            if name == "reference":
                raise UserError("imports reference.py, a name that the harness needs; rename it", module.path)
            if path != module.path:
                found[path.name] = PythonText(read_text(path), path)
                _siblings(found[path.name], found)
    return found


def _lists_shapes(top: ast.stmt) -> bool:
    is_plain = isinstance(top, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.For)
    return is_plain and any(isinstance(node, ast.Name) and node.id == "SHAPES" for node in ast.walk(top))


def _shapes(module: PythonText, binding: ast.AST) -> list[Arguments]:
    """Only the statements that `SHAPES` needs are run, so it seldom takes an import of torch."""
    needed, kept, names = {"SHAPES"}, set[int](), global_nodes(module)
    for top in reversed(module.tree.body):
        inside = set(ast.walk(top))
        mentions = [(name, node) for name, node in names if node in inside]
        is_script = isinstance(top, ast.If) and "__name__" in ast.unparse(top.test)
        binds_any = any(name in {*needed, "*"} and binds(node) for name, node in mentions)
        may_fill_any = isinstance(top, ast.Expr | ast.For) and any(name in needed for name, _ in mentions)
        if not is_script and (binds_any or may_fill_any):
            needed.update(name for name, _ in mentions)
            first = min(getattr(node, "lineno", top.lineno) for node in inside)  # or of a decorator
            kept.update(range(first, (top.end_lineno or 0) + 1))
    text = "\n".join(line * (number in kept) for number, line in enumerate(module.text.split("\n"), 1))
    reply = _run(text, module.path)
    if "cause" in reply:
        line = reply["line"] or getattr(binding, "lineno", None)
        raise UserError(f"`SHAPES` cannot be worked out: {reply['cause']}", module.path, line)
    shapes = reply["shapes"]
    if not shapes or not isinstance(shapes, list) or not all(isinstance(shape, dict) for shape in shapes):
        raise module.error("`SHAPES` must list the arguments of `inputs`, as in `[dict(n=1024)]`", binding)
    return shapes


@functools.cache
def _run(text: str, path: Path) -> dict[str, Any]:
    command = [sys.executable, "-BP", "-c", _PRINT_SHAPES, str(path)]
    try:
        printed = subprocess.check_output(command, input=text.encode(), timeout=_LONGEST_S)
        return dict(json.loads(printed.splitlines()[-1]))
    except (subprocess.SubprocessError, ValueError, IndexError):
        return {"cause": f"it crashed, or took over {_LONGEST_S} s", "line": None}
