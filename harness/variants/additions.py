"""Where a mark such as `tune +num_warps: 2, 8` writes an argument that its call leaves out."""

import ast
import re
from typing import NamedTuple

from harness.languages import OPTIONS
from harness.source.text import PYTHON_TOKEN, PythonText
from harness.variants.literals import NONE, plain_name

CHOICE = "config"  # the name that picks one of `triton.autotune`'s configurations
SLICE = "[{0}:{1}]"
_CAN_BE_SLICED = (ast.List, ast.Tuple, ast.ListComp, ast.Name, ast.Attribute, ast.Call, ast.Subscript)


class Addition(NamedTuple):
    start: int
    frame: str  # the text around a value, for `str.format`
    written: str = ""  # a file that was rendered at a value has it already
    default: str = NONE


def autotune_list(call: ast.Call) -> ast.expr | None:
    """The configurations, if this is a call of `autotune`."""
    match call.func:
        case ast.Name("autotune") | ast.Attribute(attr="autotune"):
            named = (keyword.value for keyword in call.keywords if keyword.arg == "configs")
            return next(named, call.args[0] if call.args else None)
    return None


def marked_call(module: PythonText, line: int, name: str = "") -> ast.Call | None:
    """Of the calls that open on this line: a launch, an autotuner, the `Config` that takes this name,
    or else the outermost."""
    calls = module.calls_by_line.get(line, [])
    likely = (call for call in calls if isinstance(call.func, ast.Subscript) or autotune_list(call))
    configs = [call for call in calls if getattr(call.func, "attr", getattr(call.func, "id", "")) == "Config"]
    return next(likely, next(iter(configs * (name in OPTIONS["helion.Config"]) + calls), None))


def find_addition(module: PythonText, line: int, name: str) -> Addition:
    if (call := marked_call(module, line, plain_name(name))) is None:
        raise ValueError(f"`+{name}` adds an argument, but no call opens on this line")
    argument = plain_name(name)
    if argument == CHOICE and (configs := autotune_list(call)):
        return _choice(module, configs)
    for keyword in call.keywords:
        if keyword.arg == argument:
            if not isinstance(keyword.value, ast.Constant):
                raise ValueError(f"the call already sets {argument}; mark the literal that it is given")
            written = module.segment(keyword.value)
            return Addition(module.replace(keyword.value, "").start, "", written, written)
    start, end, _ = module.replace(call, "")
    before = PYTHON_TOKEN.sub(lambda token: "" if token["comment"] else "0", module.text[start : end - 1])
    needs_comma = not before.rstrip().endswith((",", "("))
    return Addition(end - 1, f", {argument}={{0}}" if needs_comma else f"{argument}={{0}}, ")


def _choice(module: PythonText, configs: ast.expr) -> Addition:
    if not isinstance(configs, _CAN_BE_SLICED):
        raise ValueError("these configurations cannot be sliced; assign them to a name first")
    end = module.replace(configs, "").end
    chosen = re.search(r"\[(\d+):(\d+)\]$", module.segment(configs))
    if chosen and int(chosen[2]) == int(chosen[1]) + 1:
        return Addition(end - len(chosen[0]), SLICE, chosen[0], chosen[1])
    return Addition(end, SLICE)
