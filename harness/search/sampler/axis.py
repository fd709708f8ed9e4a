"""One knob's values, numbered so that close numbers mean similar values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.records import Value

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]

_MOST_LISTED = 64  # beyond this, values are too many to learn about one at a time
_POWER_OF_TWO_SHARE = 0.5
_UNIT_RATIO = 8  # on a wide axis, values this many times apart are as unlike as the ends of a short one


def _typed(value: Value) -> tuple[type, Value]:
    """Python holds 1, 1.0 and True equal, but they render to different source."""
    return type(value), value


def _is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Axis:
    """Numbers in ascending order, then the other values as written. A `range` is never expanded."""

    def __init__(self, domain: Sequence[Value]) -> None:
        self.values: Sequence[Value]
        self._indices: dict[tuple[type, Value], int] = {}
        self._indices_of_equals: dict[Value, int] = {}
        if isinstance(domain, range):
            self.values = domain if domain.step > 0 else domain[::-1]
            self.number_count = len(domain)
        else:
            distinct = [value for _, value in dict.fromkeys(map(_typed, domain))]
            numbers = sorted(filter(_is_number, distinct))
            self.values = numbers + [value for value in distinct if not _is_number(value)]
            self.number_count = len(numbers)
            self._indices = {_typed(value): index for index, value in enumerate(self.values)}
            self._indices_of_equals = {value: index for index, value in enumerate(self.values)}
        self.size = len(self.values)
        self.is_wide = self.size > _MOST_LISTED
        # A knob that matters most likely shows it at one of these: the ends, and all that is no number.
        self.extremes = {0, max(self.number_count - 1, 0), *range(self.number_count, self.size)}
        powers = (self.index(1 << exponent) for exponent in range(63))
        self.powers_of_two = np.array([i for i in powers if i is not None and i < self.number_count], int)
        self._table = None if self.is_wide else self._describe(np.arange(self.size))

    def index(self, value: Value) -> int | None:
        """An equal value of another type, 1 for 1.0, counts when there is none of the same type."""
        if not isinstance(self.values, range):
            return self._indices.get(_typed(value), self._indices_of_equals.get(value))
        # A range looks for anything but a plain int by walking through itself.
        if not isinstance(value, int | float) or value % 1 != 0 or int(value) not in self.values:
            return None
        return self.values.index(int(value))

    def draw(self, rng: np.random.Generator, count: int) -> Indices:
        """Random indices that lean to powers of two, which suit hardware and are rare in a long domain."""
        drawn = rng.integers(self.size, size=count)
        if self.is_wide:
            drawn = np.where(rng.random(count) < 0.5, drawn, self._log_uniform(rng, count) - 1)
        if 2 < len(self.powers_of_two) < self.size / 2:
            favoured = rng.random(count) < _POWER_OF_TWO_SHARE
            drawn = np.where(favoured, rng.choice(self.powers_of_two, count), drawn)
        return drawn

    def alternatives(self, rng: np.random.Generator, index: int) -> Indices:
        """What to try instead of `index`: everything, or on a wide axis, steps of every scale."""
        if not self.is_wide:
            return np.arange(self.size)
        steps = np.append(self._log_uniform(rng, 8), 1)
        nearby = np.clip(index + np.concatenate([steps, -steps]), 0, self.size - 1)
        return np.concatenate([nearby, self.draw(rng, 8)])

    def features(self, indices: Indices) -> list[Floats]:
        """One matrix for each way in which values can be alike. Unlike values lie about 1 apart."""
        if self._table is None:
            return self._describe(indices)
        return [aspect[indices] for aspect in self._table]

    def _describe(self, indices: Indices) -> list[Floats]:
        """Order, being a power of two, and then order of magnitude if the axis is wide, else identity."""
        aspects = []
        if self.number_count > 2:
            aspects.append(indices[:, None] / (self.size - 1))
            if 0 < len(self.powers_of_two) < self.number_count:
                aspects.append(np.isin(indices, self.powers_of_two)[:, None] * 0.5**0.5)
        if self.is_wide:
            aspects.append(np.log1p(indices[:, None]) / np.log(_UNIT_RATIO))
        else:
            aspects.append((indices[:, None] == np.arange(self.size)) * (0.5 if aspects else 0.5**0.5))
        return aspects

    def _log_uniform(self, rng: np.random.Generator, count: int) -> Indices:
        return (float(self.size) ** rng.random(count)).astype(np.int64)
