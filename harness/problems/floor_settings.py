"""The `floor` of harness.yml, for a problem whose reference does more or less than a kernel must."""

import ast

from harness.expressions import Expression
from harness.problems.yaml_file import YamlFile
from harness.records import FloorSettings, Shape

_AMOUNTS = ("read_bytes", "written_bytes", "operations")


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
        if (amount := round(float(Expression(written).number(shape.args)))) >= 0:
            return amount
        cause = "it is negative"
    except KeyError as error:
        cause = f"`{error.args[0]}` is not allowed"
    except (ValueError, TypeError, ArithmeticError, IndexError) as error:
        cause = str(error)
    wanted = "a number, or arithmetic on the shape's arguments such as 2 * m * n"
    raise settings.error(f"`{key}` must be {wanted}; on {shape}: {cause}", "floor", key)
