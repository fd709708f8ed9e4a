"""The `floor` of harness.yml, for a problem whose reference does more or less than a kernel must."""

import ast

from harness.problems.yaml_file import YamlValue
from harness.records import FloorSettings, Shape
from harness.source.expressions import Expression

_AMOUNTS = ("read_bytes", "written_bytes", "operations")


def floor_settings(floor: YamlValue, shapes: tuple[Shape, ...]) -> FloorSettings:
    stated = [key for key in floor.refuse_unknown(("not_needed", *_AMOUNTS)) if key in _AMOUNTS]
    return FloorSettings(
        not_needed=dict(map(_place, floor["not_needed"].elements())),
        amounts={shape.key: {key: _amount(floor[key], shape) for key in stated} for shape in shapes},
        path=floor.path,
    )


def _place(written: YamlValue) -> tuple[str, int | None]:
    """In the spelling of the worker, with its line."""
    refusal = written.must_be("a place in the input, such as data[1]")
    try:
        node = whole = ast.parse(str(written).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise refusal from None
    while isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        node = node.value
    if not isinstance(node, ast.Name) or node.id != "data":
        raise refusal
    return ast.unparse(whole), refusal.line


def _amount(written: YamlValue, shape: Shape) -> int:
    wanted = "a number, or arithmetic on the shape's arguments such as 2 * m * n"
    if isinstance(written.value, bool):
        raise written.must_be(wanted)
    try:
        if (amount := round(float(Expression(str(written)).number(shape.args)))) >= 0:
            return amount
        cause = "it is negative"
    except KeyError as error:
        cause = f"`{error.args[0]}` is not allowed"
    except (ValueError, TypeError, ArithmeticError, IndexError) as error:
        cause = str(error)
    raise written.error(f"`{written.keys[-1]}` must be {wanted}; on {shape}: {cause}")
