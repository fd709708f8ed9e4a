"""Guessing the arguments of a Triton kernel that no run has launched, so that it can still be compiled."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_ADDRESSING = re.compile(r"\.(?:load|store|atomic_\w+|make_block_ptr|make_tensor_descriptor)$")
_ELEMENTS = (torch.float32, torch.bfloat16, torch.uint8)
_SIZE = 64


def guessed_arguments(kernel: Any, settings: Mapping[str, object]) -> Iterator[dict[str, object]]:
    """One set for each type of element. `settings` are values that are known to be meant, by name."""
    pointers = _pointers(ast.parse(kernel.src))
    for element in _ELEMENTS:
        arguments: dict[str, object] = {}
        for parameter in kernel.params:
            if parameter.name in pointers and not parameter.is_constexpr:
                is_index = re.search(r"ind|idx|ids|offs|lens?\b", parameter.name.lower())
                arguments[parameter.name] = torch.empty(_SIZE, dtype=torch.int32 if is_index else element)
            elif isinstance(known := settings.get(parameter.name), int | float | str):
                arguments[parameter.name] = known
            elif not parameter.has_default:
                arguments[parameter.name] = _SIZE
        yield arguments


def _pointers(tree: ast.AST) -> set[str]:
    """The names that a load or a store starts from, directly or through assignments."""
    names = {
        _base(node.args[0] if node.args else node.keywords[0].value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and _ADDRESSING.search(ast.unparse(node.func))
        and (node.args or node.keywords)
    }
    assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign)]
    for node in sorted(assignments, key=lambda node: -node.lineno):
        if ast.unparse(node.targets[0]) in names:
            names.add(_base(node.value))
    return names


def _base(address: ast.expr) -> str:
    """By custom the pointer comes first in a sum."""
    while isinstance(address, ast.BinOp | ast.Subscript):
        address = address.left if isinstance(address, ast.BinOp) else address.value
    return ast.unparse(address)
