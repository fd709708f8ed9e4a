"""Values that are wrong on some seeds only. Most of their trials pass, which would clear them of blame.

So the input on which one was wrong becomes a test of every later trial, and only passing that clears a value.
"""

from collections import Counter
from collections.abc import Iterable

from harness.records import DRAW, Shape, Value
from harness.results.rows import Row

_MOST_INPUTS = 3
_HOPELESS = 6  # failures on an input that no trial has passed. Then no value may mend it

Setting = tuple[str, Value]


class Suspicion:
    def __init__(self, shape: Shape, rows: Iterable[Row] = (), text: str = "") -> None:
        """The rows are one variant's. Only those count whose text has this hash, if it is given."""
        self._shape = shape
        self._wrong: list[tuple[Shape, set[Setting]]] = []  # on some seed of the shape itself
        self._passed, self._cleared, self._blamed = set[Setting](), set[Setting](), Counter[Setting]()
        self._passed_inputs, self._failed_inputs = set[str](), Counter[str]()  # by key
        for row in (row for row in rows if text in row.extra):
            self.tell(row)

    def tell(self, row: Row) -> None:
        settings, details = set(row.knobs.items()), row.details
        if row.status == "ok":
            inputs = {Shape(row.shape, args).key for args in details.get("tests", ()) if DRAW in args}
            self._passed |= settings
            self._passed_inputs |= inputs
            self._cleared |= settings if inputs or row.stage == "confirm" else set()
        elif row.status == "wrong":
            case, is_replay = Shape(self._shape.name, row.case), DRAW in details.get("failed_case", ())
            self._failed_inputs[case.key] += is_replay
            self._blamed.update(settings if is_replay or row.stage == "confirm" else ())
            if not is_replay and DRAW in case.args and case.family == self._shape:
                self._wrong.append((case, settings))

    def inputs(self) -> tuple[Shape, ...]:
        """Those whose failure no value explains, since each has passed in some other trial."""
        return tuple(
            case
            for case, settings in self._wrong
            if settings <= self._passed
            and (case.key in self._passed_inputs or self._failed_inputs[case.key] < _HOPELESS)
        )[:_MOST_INPUTS]

    def values(self) -> set[Setting]:
        """Those that have twice failed such an input, or confirming, and have never passed either."""
        return {setting for setting, count in self._blamed.items() if count > 1} - self._cleared
