"""`Constraint` lines, and the formulas with which a literal follows knobs."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.records import Value
from harness.source.expressions import Expression
from harness.variants.literals import as_setting


@dataclass(frozen=True)
class Constraint:
    text: str
    path: Path
    line: int
    names: frozenset[str]

    @property
    def expression(self) -> Expression:
        """No field, since the cache of variants cannot hold its code."""
        return _condition(self.text)

    @classmethod
    def parse(cls, text: str, path: Path = Path(), line: int = 0) -> "Constraint":
        try:
            expression = _condition(text)
        except ValueError as error:
            remedy = "write a Python condition, such as `m <= 16 and k % TILE == 0`"
            raise UserError(f"malformed constraint `{text[:200]}`: {error}; {remedy}", path, line) from None
        return cls(text, path, line, frozenset(expression.names))

    def holds(self, values: Mapping[str, Any]) -> bool:
        try:
            return bool(self.expression.evaluate(values))
        except ZeroDivisionError:
            return False  # `k % SPLIT == 0` with SPLIT = 0 is simply not met
        except (TypeError, ValueError, IndexError, OverflowError, RecursionError) as error:
            cause = f"cannot evaluate the constraint `{self.text}`: {error}"
            raise UserError(cause, self.path, self.line) from None

    def value(self, values: Mapping[str, Any]) -> Value:
        """Of the formula with which a literal follows other knobs."""
        try:
            return self.expression.number(values)
        except (ArithmeticError, TypeError, ValueError, IndexError, RecursionError) as error:
            raise UserError(f"cannot evaluate `= {self.text}`: {error}", self.path, self.line) from None


@cache  # copies of a variant share their constraints
def _condition(text: str) -> Expression:
    if isinstance((expression := Expression(text, _decoded)).tree, ast.Tuple | ast.List | ast.Set):
        raise ValueError("a list is always true, so join its parts with `and`")
    return expression


def _decoded(text: str) -> object:
    """A configuration holds None and tuples as text."""
    setting = as_setting(text)
    return list(setting) if isinstance(setting, tuple) else setting
