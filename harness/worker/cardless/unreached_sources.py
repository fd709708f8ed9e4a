"""Finding a file's sources, for those that it did not build: it stopped early, or builds them later."""

import ast
import contextlib
import inspect
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from torch.utils.cpp_extension import load_inline

from harness.toolchains.extension import Extension, extension_of

_SIGNATURE = inspect.signature(load_inline)
_DECIDING = ("cpp_sources", "cuda_sources", "functions", "extra_cflags", "extra_cuda_cflags")
_KERNEL_DECORATOR = re.compile(r"\b(?:kernel|prim_func|(?:helion|tilelang|cuda)\.jit)$")
_ANY_JIT = re.compile(r"\bjit$")
_PLAIN = (str, int, float, list, tuple, dict)
_METHODS_OF_TEXT = ("format", "join", "replace", "strip", "split", "encode")


def unreached_extensions(
    source: str, namespace: Mapping[str, Any], lines_run: Collection[int] = ()
) -> Iterator[Extension]:
    """Each other `load_inline` whose arguments are certain, then each text with a kernel.

    Those have no name, and may be a pattern, or be meant for hiprtc or the like.
    """
    nodes = sorted(
        (node for node in ast.walk(ast.parse(source)) if hasattr(node, "lineno")),
        key=attrgetter("lineno", "col_offset"),
    )
    changing = _changing_names(nodes)
    known = {
        name: value for name, value in namespace.items() if isinstance(value, _PLAIN) and name not in changing
    }
    texts = list(namespace.values())
    for node in nodes:
        with contextlib.suppress(Exception):  # whatever cannot be worked out is left alone
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                texts.append(value := _value(node.value, known))
                known |= {} if target.id in changing else {target.id: value}
            elif isinstance(node, ast.Call) and _is_unreached_build(node, lines_run):
                yield _extension(node, known)
    for text in dict.fromkeys(text for text in texts if isinstance(text, str) and "__global__" in text):
        if text != namespace.get("__doc__"):
            yield Extension("", text, "")


def decorated_kernels(source: str) -> Iterator[str]:
    """Wherever they are defined. Triton's helpers have the decorator too, but are never given a grid."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef):
            decorators = [ast.unparse(getattr(part, "func", part)) for part in node.decorator_list]
            has_grid = any(map(_ANY_JIT.search, decorators)) and re.search(rf"\b{node.name}\[", source)
            if has_grid or any(map(_KERNEL_DECORATOR.search, decorators)):
                yield node.name


def _is_unreached_build(call: ast.Call, lines_run: Collection[int]) -> bool:
    lines = range(call.lineno, (call.end_lineno or 0) + 1)
    return ast.unparse(call.func).endswith("load_inline") and not any(line in lines for line in lines_run)


def _changing_names(nodes: Sequence[ast.AST]) -> set[str]:
    """Those that are bound more than once, in any scope, or changed in place."""
    bound = Counter(
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    names = {name for name, count in bound.items() if count > 1}
    for node in nodes:
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif (isinstance(node, ast.Attribute) and node.attr not in _METHODS_OF_TEXT) or (
            isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
        ):
            names.add(getattr(node.value, "id", ""))
    return names


def _extension(call: ast.Call, known: Mapping[str, Any]) -> Extension:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    given: dict[str, Any] = {"name": "extension"}
    for name, node in _SIGNATURE.bind(*call.args, **keywords).arguments.items():
        with contextlib.suppress(*() if name in _DECIDING else (Exception,)):
            given[name] = _value(node, known)
    return extension_of(given)


def _value(node: ast.expr, known: Mapping[str, Any]) -> Any:
    """Only of an expression that can do nothing but put text and numbers together."""
    for part in ast.walk(node):
        if isinstance(part, ast.Call) and getattr(part.func, "attr", "") not in _METHODS_OF_TEXT:
            raise ValueError("it calls a function")
    return eval(compile(ast.Expression(node), "<source>", "eval"), {"__builtins__": {}, **known})
