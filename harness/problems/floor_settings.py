"""The `floor` of harness.yml, for a problem whose reference does more or less than a kernel must."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from harness.problems.yaml_file import YamlFile
from harness.records import Arguments, FloorSettings, Shape

_AMOUNTS = ("read_bytes", "written_bytes", "operations")
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}


def floor_settings(settings: YamlFile, shapes: tuple[Shape, ...]) -> FloorSettings:
    settings.refuse_unknown(("not_needed", *_AMOUNTS), "floor")
    count = len(settings.get("floor", "not_needed", kind=list, default=[]))
    stated = [key for key in _AMOUNTS if key in settings.get("floor", kind=dict, default={})]
    return FloorSettings(
        not_needed=dict(_place(settings, "floor", "not_needed", index) for index in range(count)),
        amounts={shape.key: {key: _amount(settings, key, shape) for key in stated} for shape in shapes},
        path=settings.path,
    )


def _place(settings: YamlFile, *keys: str | int) -> tuple[str, int | None]:
    """In the spelling of the worker, with its line."""
    written = settings.get(*keys, kind=object, default="")
    refusal = settings.error(f"{written!r:.60} must be a place in the input, such as data[1]", *keys)
    try:
        node = whole = ast.parse(str(written).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise refusal from None
    while isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        node = node.value
    if not isinstance(node, ast.Name) or node.id != "data":
        raise refusal
    return ast.unparse(whole), refusal.line


def _amount(settings: YamlFile, key: str, shape: Shape) -> int:
    written = str(settings.get("floor", key, kind=object, default=""))
    try:
        if (amount := round(_value(ast.parse(written.strip(), mode="eval").body, shape.args))) >= 0:
            return amount
        cause = "it is negative"
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error)
    wanted = "a number, or arithmetic on the shape's arguments such as 2 * m * n"
    raise settings.error(f"`{key}` must be {wanted}; on {shape}: {cause}", "floor", key)


def _value(node: ast.expr, args: Arguments) -> float:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.left, args), _value(node.right, args))
    value: Any = args.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)
    if not isinstance(value, int | float):
        raise ValueError(f"`{ast.unparse(node):.60}` is not allowed")
    return float(value)
