"""Which shapes a branch or a table's row is for. When in doubt, it is for all of them."""

import ast
import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from harness.discovery.sites import Shapes
from harness.errors import UserError
from harness.records import Problem, Shape
from harness.variants.constraints import Constraint

Definitions = Callable[[ast.Name], ast.expr | None]  # the one expression that a name stands for
_MOST_MAPPINGS = 2_000
_DEEPEST = 4
_FALLBACK_KEYS = ("any", "default")
_KEY_PART = re.compile(r"(?<![A-Za-z])([A-Za-z]+)_?(LEQ|GEQ|=|)_?(\d+)")


def plain(name: str) -> str:
    return name.replace("_", "").lower()


class ShapeRules:
    def __init__(self, problem: Problem, shapes: Sequence[Shape]) -> None:
        self.all: Shapes = frozenset(shape.name for shape in shapes)
        self._sizes = {shape.name: _sizes(shape) for shape in shapes}
        self._known: dict[str, set[int]] = {}  # every value of each argument, in the tests too
        for case in (*problem.shapes, *problem.tests):
            for name, size in _sizes(case).items():
                self._known.setdefault(name, set()).add(size)
        self._misleading: set[str] = set()

    def is_argument(self, name: str) -> bool:
        return plain(name) in self._known

    def doubt(self, comparisons: Iterable[tuple[str, int]]) -> None:
        """A `k` that is only ever compared with numbers that the problem's k never has is something else."""
        seen: dict[str, set[int]] = {}
        for name, number in comparisons:
            seen.setdefault(plain(name), set()).add(number)
        self._misleading |= {
            name for name, numbers in seen.items() if not numbers & self._known.get(name, set())
        }

    def where(self, test: ast.expr, outcome: bool, definitions: Definitions = lambda _: None) -> Shapes:
        """The shapes on which the test may have this outcome."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self.where(operand, not outcome, definitions)
            case ast.BoolOp(op, values):
                parts = [self.where(value, outcome, definitions) for value in values]
                needs_all = isinstance(op, ast.And) == outcome
                return self.all.intersection(*parts) if needs_all else frozenset().union(*parts)
        with contextlib.suppress(UserError, LookupError):
            condition = Constraint.parse(self._in_arguments(test, definitions, _DEEPEST))
            if condition.names:  # a constant switch may be a knob itself
                return frozenset(name for name, own in self._sizes.items() if condition.holds(own) == outcome)
        return self.all

    def having(self, sizes: Iterable[tuple[str, int]]) -> Shapes:
        """For a call that names its shape, as `LAUNCH(7168, ...)` does if its first parameter is `K`."""
        own = [(plain(name), size) for name, size in sizes if size in self._known.get(plain(name), ())]
        return frozenset(shape for shape, has in self._sizes.items() if has.items() >= set(own))

    def rows(self, keys: Sequence[object]) -> list[Shapes]:
        """For each key of a table, the shapes that it serves."""
        by_text = self._rows_by_text(keys)
        rows = by_text if any(by_text) else self._rows_by_number(keys)
        if not any(rows):
            return [self.all] * len(keys)
        rest = self.all.difference(*filter(None, rows))
        return [
            row if row is not None else rest if key in _FALLBACK_KEYS else self.all
            for key, row in zip(keys, rows, strict=True)
        ]

    def _in_arguments(self, node: ast.expr, definitions: Definitions, depth: int) -> str:
        """The expression with only the shape's arguments as names. It raises LookupError if it has others."""

        def inner(part: ast.expr) -> ast.expr:
            return ast.Name(f"({self._in_arguments(part, definitions, depth)})")

        match node:
            case ast.Name(name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
                if depth and isinstance(node, ast.Name) and (definition := definitions(node)):
                    with contextlib.suppress(LookupError):
                        return self._in_arguments(definition, definitions, depth - 1)
                if self.is_argument(name) and plain(name) not in self._misleading:
                    return plain(name)
            case ast.Constant(int() as number) if not isinstance(number, bool):
                return str(number)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return ast.unparse(ast.List(list(map(inner, items))))
            case ast.BinOp(left, op, right):
                return ast.unparse(ast.BinOp(inner(left), op, inner(right)))
            case ast.Compare(left, ops, rest):
                return ast.unparse(ast.Compare(inner(left), ops, list(map(inner, rest))))
        raise LookupError

    def _rows_by_text(self, keys: Sequence[object]) -> list[Shapes | None]:
        """Keys such as `N=2880-K=512`, or aiter's `M_LEQ_32`, of which the tightest that fits is taken."""
        parsed = [
            [(plain(name), relation, int(size)) for name, relation, size in _KEY_PART.findall(key[:200])]
            if isinstance(key, str)
            else []
            for key in keys
        ]
        parsed = [parts if all(name in self._known for name, _, _ in parts) else [] for parts in parsed]
        rows: list[set[str]] = [set() for _ in keys]
        for shape, own in self._sizes.items():
            fitting = [
                (sum(abs(own[name] - size) for name, _, size in parts), index)
                for index, parts in enumerate(parsed)
                if parts
                and all(name in own and _fits(own[name], relation, size) for name, relation, size in parts)
            ]
            if fitting:
                rows[min(fitting)[1]].add(shape)
        return [frozenset(row) if parts else None for row, parts in zip(rows, parsed, strict=True)]

    def _rows_by_number(self, keys: Sequence[object]) -> list[Shapes | None]:
        """Keys such as `(16, 7168)`. Each column stands for the argument that explains most rows, or none."""
        rows = [key if isinstance(key, tuple) else (key,) if type(key) is int else () for key in keys]
        width = max(map(len, rows), default=0)
        table = [row for row in rows if row and len(row) == width]
        options = [
            [*(name for name, sizes in self._known.items() if not sizes.isdisjoint(column)), None]
            for column in zip(*table, strict=True)
        ]
        varying = [len(set(column)) > 1 for column in zip(*table, strict=True)]

        def shapes_of(row: tuple[object, ...], mapping: Sequence[str | None]) -> Shapes:
            cells = [(name, cell) for name, cell in zip(mapping, row, strict=True) if name]
            return frozenset(
                shape
                for shape, own in self._sizes.items()
                if all(own.get(name) == cell for name, cell in cells)
            )

        def explained(mapping: Sequence[str | None]) -> tuple[int, int]:
            names = list(filter(None, mapping))
            matched = sum(bool(shapes_of(row, mapping)) for row in table)
            # A few rows may fit by chance, unless they fit in every column that tells the rows apart.
            is_whole = len(names) > 1 and all(
                name or not varies for name, varies in zip(mapping, varying, strict=True)
            )
            if not matched or len(set(names)) < len(names) or not (is_whole or 2 * matched >= len(table)):
                return 0, 0
            return len(names), matched

        best = max(itertools.islice(itertools.product(*options), _MOST_MAPPINGS), key=explained)
        if not explained(best)[0]:
            return [None] * len(keys)
        return [shapes_of(row, best) if len(row) == width else None for row in rows]


def _sizes(shape: Shape) -> dict[str, int]:
    return {plain(name): size for name, size in shape.args.items() if type(size) is int and name != "seed"}


def _fits(size: int, relation: str, bound: int) -> bool:
    return size <= bound if relation == "LEQ" else size >= bound if relation == "GEQ" else size == bound
