"""Finding a file's sources, for those that it did not build: it stopped early, or builds them later."""

import ast
import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.cpp_extension import load_inline

from harness.toolchains.extension import Extension, extension_of

_SIGNATURE = inspect.signature(load_inline)
_DECIDING = ("cpp_sources", "cuda_sources", "functions", "extra_cflags", "extra_cuda_cflags")
_PLAIN = (str, int, float, list, tuple, dict, type(None))
_METHODS_OF_TEXT = ("format", "join", "replace", "strip", "split")


def unreached_extensions(source: str, namespace: Mapping[str, Any]) -> Iterator[Extension]:
    """Each `load_inline` whose arguments are known without running the file, then each text with a kernel.

    Those have no name, and may be meant for hiprtc or the like.
    """
    nodes = sorted(
        (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign | ast.Call)),
        key=lambda node: (node.lineno, node.col_offset),
    )
    known = {
        name: value for name, value in namespace.items() if isinstance(value, _PLAIN) and name[:2] != "__"
    }
    for node in nodes:
        with contextlib.suppress(Exception):  # whatever cannot be worked out is left alone
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                if namespace.get(target.id) is None:
                    known[target.id] = _value(node.value, known)
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("load_inline"):
                yield _extension(node, known)
    for text in list(known.values()):
        if isinstance(text, str) and "__global__" in text:
            yield Extension("", text, "")


def _extension(call: ast.Call, known: Mapping[str, Any]) -> Extension:
    keywords = {one.arg: one.value for one in call.keywords if one.arg}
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
