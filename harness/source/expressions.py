"""The part of Python in which constraints, formulas and floors are written. It can only compute."""

import ast
import functools
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

MAX_LENGTH = 2_000
_MAX_BITS = 4_096
_NUMBER = (int, float)
# `"a" * 10**12` or `9**9**9` would hang. So these take numbers alone, and say how many bits they may need.
_GROWING: dict[str, tuple[Callable[[Any, Any], Any], Callable[[int, int], int] | None]] = {
    "Add": (operator.add, None),
    "Mod": (operator.mod, None),
    "Mult": (operator.mul, lambda left, right: left.bit_length() + right.bit_length()),
    "Pow": (operator.pow, lambda base, power: base.bit_length() * power),
    "LShift": (operator.lshift, lambda value, shift: value.bit_length() + shift),
}
_BY_VALUE: dict[type, ast.cmpop] = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}


def _bounded(name: str, left: Any, right: Any) -> Any:
    operation, bits = _GROWING[name]
    if not isinstance(left, _NUMBER) or not isinstance(right, _NUMBER):
        raise TypeError(f"arithmetic needs numbers, not {left!r} and {right!r}")
    if bits and isinstance(left, int) and isinstance(right, int) and bits(left, right) > _MAX_BITS:
        raise OverflowError("the result is too large")
    return operation(left, right)


# In brackets, so that no knob's name hides them.
_GLOBALS = {"__builtins__": {}, "<min>": min, "<max>": max, "<abs>": abs, "<bounded>": _bounded}


class Expression:
    """A text that is not allowed raises ValueError. `decode` says what a string stands for."""

    def __init__(self, text: str, decode: Callable[[str], object] = str) -> None:
        self._decode = decode
        self.names: set[str] = set()
        try:
            if len(text) > MAX_LENGTH:
                raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(re.sub(r"\s", " ", text).strip(), mode="eval").body
            allowed = ast.Expression(self._rebuilt(self.tree, {}, bounded=True))
            self._code = compile(ast.fix_missing_locations(allowed), "<expression>", "eval")
        except SyntaxError as error:
            raise ValueError(error.msg) from None
        except (RecursionError, MemoryError):
            raise ValueError("it is nested too deeply") from None

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return eval(self._code, _GLOBALS, {name: self._value(values[name]) for name in self.names})

    def number(self, values: Mapping[str, Any]) -> int | float:
        if not isinstance(result := self.evaluate(values), _NUMBER):
            raise TypeError(f"it gives {result!r:.80}, which is no number")
        return int(result) if isinstance(result, float) and result.is_integer() else result

    def given(self, values: Mapping[str, Any]) -> ast.expr:
        """As Python that needs nothing of ours, with these values in place of their names."""
        return self._rebuilt(self.tree, values, bounded=False)

    def _value(self, value: object) -> object:
        return self._decode(value) if type(value) is str else value

    def _rebuilt(self, node: ast.expr, values: Mapping[str, Any], bounded: bool) -> ast.expr:
        """From the allowed nodes alone. Every sequence becomes a list, so that they compare."""
        inner = functools.partial(self._rebuilt, values=values, bounded=bounded)
        match node:
            case ast.Constant(int() | float() | None):
                return node
            case ast.Constant(str(text)):
                return ast.parse(repr(self._value(text)), mode="eval").body
            case ast.Name(name) if name in values:
                return ast.parse(repr(self._value(values[name])), mode="eval").body
            case ast.Name(name):
                self.names.add(name)
                return node
            case ast.Subscript(ast.Name() as whole, ast.Constant(int()) as index):
                return ast.Subscript(inner(whole), index, ast.Load())
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return ast.List(list(map(inner, items)), ast.Load())
            case ast.UnaryOp(op, operand):
                return ast.UnaryOp(op, inner(operand))
            case ast.BinOp(left, op, right) if bounded and type(op).__name__ in _GROWING:
                arguments = [ast.Constant(type(op).__name__), inner(left), inner(right)]
                return ast.Call(ast.Name("<bounded>", ast.Load()), arguments, [])
            case ast.BinOp(left, op, right) if not isinstance(op, ast.MatMult):
                return ast.BinOp(inner(left), op, inner(right))
            case ast.Call(ast.Name("cdiv"), [dividend, divisor], []):
                negated = ast.UnaryOp(ast.USub(), inner(dividend))
                return ast.UnaryOp(ast.USub(), ast.BinOp(negated, ast.FloorDiv(), inner(divisor)))
            case ast.Call(ast.Name("min" | "max" | "abs" as name), arguments, []):
                function = ast.Name(f"<{name}>" if bounded else name, ast.Load())
                return ast.Call(function, list(map(inner, arguments)), [])
            case ast.BoolOp(op, operands):
                return ast.BoolOp(op, list(map(inner, operands)))
            case ast.IfExp(test, body, orelse):
                return ast.IfExp(inner(test), inner(body), inner(orelse))
            case ast.Compare(left, ops, rest):
                ops = [_BY_VALUE.get(type(op), op) for op in ops]
                return ast.Compare(inner(left), ops, list(map(inner, rest)))
        functions = "the functions are min, max, abs, cdiv"
        raise ValueError(f"`{ast.unparse(node):.80}` is not supported ({functions})")
