"""`Constraint` lines: Python expressions, turned into functions without `eval`."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.records import Value
from harness.variants.literals import as_setting

MAX_LENGTH = 2_000
_MAX_BITS = 4_096
_Term = Callable[[Mapping[str, Any]], Any]


def _numeric(operation: Callable[[Any, Any], Any], bits: Callable[[int, int], int] | None = None) -> Any:
    """Arithmetic on numbers alone, and of bounded size: `"a" * 10**12` or `9**9**9` would hang."""

    def guarded(left: Any, right: Any) -> Any:
        if not isinstance(left, int | float) or not isinstance(right, int | float):
            raise TypeError(f"arithmetic needs numbers, not {left!r} and {right!r}")
        if bits and isinstance(left, int) and isinstance(right, int) and bits(left, right) > _MAX_BITS:
            raise OverflowError("the result is too large")
        return operation(left, right)

    return guarded


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: _numeric(operator.add),
    ast.Sub: operator.sub,
    ast.Mult: _numeric(operator.mul, lambda left, right: left.bit_length() + right.bit_length()),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _numeric(operator.mod),
    ast.Pow: _numeric(operator.pow, lambda base, power: base.bit_length() * power),
    ast.LShift: _numeric(operator.lshift, lambda value, shift: value.bit_length() + shift),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "cdiv": lambda a, b: -(-a // b),
}


@dataclass(frozen=True)
class Constraint:
    text: str
    path: Path
    line: int
    names: frozenset[str]
    _evaluate: _Term

    @classmethod
    def parse(cls, text: str, path: Path, line: int) -> "Constraint":
        try:
            if len(text) > MAX_LENGTH:
                raise SyntaxError(f"it is longer than {MAX_LENGTH:,} characters")
            names, evaluate = _condition(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            too_deep = isinstance(error, RecursionError | MemoryError)
            cause = "it is nested too deeply" if too_deep else error.args[0]
            remedy = "write a Python condition, such as `m <= 16 and k % TILE == 0`"
            raise UserError(f"malformed constraint `{text[:200]}`: {cause}; {remedy}", path, line) from None
        return cls(text, path, line, names, evaluate)

    def holds(self, values: Mapping[str, Any]) -> bool:
        try:
            return bool(self._evaluate(values))
        except ZeroDivisionError:
            return False  # `k % SPLIT == 0` with SPLIT = 0 is simply not met
        except (TypeError, ValueError, IndexError, OverflowError, RecursionError) as error:
            cause = f"cannot evaluate the constraint `{self.text}`: {error}"
            raise UserError(cause, self.path, self.line) from None

    def value(self, values: Mapping[str, Any]) -> Value:
        """Of the formula with which a literal follows other knobs."""
        try:
            result = self._evaluate(values)
            if not isinstance(result, int | float):
                raise TypeError(f"it gives {result!r:.80}, which is no number")
        except (ArithmeticError, TypeError, ValueError, IndexError, RecursionError) as error:
            raise UserError(f"cannot evaluate `= {self.text}`: {error}", self.path, self.line) from None
        return int(result) if isinstance(result, float) and result.is_integer() else result


@lru_cache(1_024)  # copies of a variant share their constraints
def _condition(text: str) -> tuple[frozenset[str], _Term]:
    with warnings.catch_warnings(action="ignore"):
        condition = ast.parse(re.sub(r"\s", " ", text).strip(), mode="eval").body
    if isinstance(condition, ast.Tuple | ast.List | ast.Set):
        raise SyntaxError("a list is always true, so join its parts with `and`")
    names: set[str] = set()
    evaluate = _compile(condition, names)
    return frozenset(names), evaluate


def _compile(node: ast.expr, names: set[str]) -> _Term:
    def terms(*nodes: ast.expr) -> list[_Term]:
        return [_compile(child, names) for child in nodes]

    match node:
        case ast.Constant(value=int() | float() | str() | None as written):
            constant = _operand(written)
            return lambda _: constant
        case ast.Name(id=name):
            names.add(name)
            return lambda values: _operand(one) if type(one := values[name]) is str else one
        case ast.Subscript(value=ast.Name() as whole, slice=ast.Constant(value=int()) as index):
            return _applied(operator.getitem, terms(whole, index))
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
            parts = terms(*items)
            return lambda values: [part(values) for part in parts]
        case ast.UnaryOp(op=op, operand=operand):
            return _applied(_OPERATORS[type(op)], terms(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _applied(_OPERATORS[type(op)], terms(left, right))
        case ast.Call(func=ast.Name(id=function), args=args, keywords=[]) if function in _FUNCTIONS:
            return _applied(_FUNCTIONS[function], terms(*args))
        case ast.BoolOp(op=op, values=operands):
            return _short_circuit(terms(*operands), stop_at=isinstance(op, ast.Or))
        case ast.IfExp(test=test, body=body, orelse=orelse):
            condition, then, otherwise = terms(test, body, orelse)
            return lambda values: then(values) if condition(values) else otherwise(values)
        case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _OPERATORS for op in ops):
            tests, sides = [_OPERATORS[type(op)] for op in ops], terms(left, *rest)
            return _applied(tests[0], sides) if len(tests) == 1 else _chained(tests, sides)
    raise SyntaxError(
        f"`{ast.unparse(node)[:80]}` is not supported (the functions are {', '.join(_FUNCTIONS)})"
    )


def _operand(value: object) -> object:
    """A configuration holds None and tuples as text. Here every sequence is a list, so that they compare."""
    setting = as_setting(value) if isinstance(value, str) else value
    return list(setting) if isinstance(setting, tuple) else setting


def _applied(function: Callable[..., Any], operands: list[_Term]) -> _Term:
    if len(operands) == 2:  # the common case, and spaces evaluate it millions of times
        left, right = operands
        return lambda values: function(left(values), right(values))
    return lambda values: function(*(operand(values) for operand in operands))


def _chained(tests: list[Callable[..., Any]], sides: list[_Term]) -> _Term:
    """Each side is evaluated once, or nested chains would take exponential time."""

    def evaluate(values: Mapping[str, Any]) -> bool:
        left = sides[0](values)
        for test, side in zip(tests, sides[1:], strict=True):
            right = side(values)
            if not test(left, right):
                return False
            left = right
        return True

    return evaluate


def _short_circuit(operands: list[_Term], stop_at: bool) -> _Term:
    def evaluate(values: Mapping[str, Any]) -> Any:
        for operand in operands:
            if bool(result := operand(values)) is stop_at:
                break
        return result

    return evaluate
