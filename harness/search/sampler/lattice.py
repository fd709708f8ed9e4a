"""A space as tuples of indices, and which of its points are still to be tried."""

import random
from itertools import islice

from harness.records import Config
from harness.search.sampler.axis import Axis
from harness.variants.space import Space

Point = tuple[int, ...]

_REMEMBERED_VERDICTS = 30_000
_RANDOM_ATTEMPTS = 30
_STEPS_PER_WALK = 500_000


class Lattice:
    def __init__(self, space: Space) -> None:
        self.axes = {name: Axis(domain) for name, domain in space.domains.items()}
        self._space = space
        self._taken: set[Point] = set()
        self._verdicts: dict[Point, bool] = {}
        # Unlike iter(space), this reports its dead ends, so the work between two finds can be bounded.
        self._walk = space._descend({}, lambda values: values)
        self.written = None if (start := space.default_or_any()) is None else self.point(start)

    def config(self, point: Point) -> Config:
        return {name: axis.values[i] for (name, axis), i in zip(self.axes.items(), point, strict=True)}

    def point(self, config: Config) -> Point | None:
        """None if the configuration has other knobs, or a value outside the domains."""
        if config.keys() != self.axes.keys():
            return None
        indices = (axis.index(config[name]) for name, axis in self.axes.items())
        point = tuple(index for index in indices if index is not None)
        return point if len(point) == len(self.axes) else None

    def take(self, point: Point) -> None:
        self._taken.add(point)

    def is_open(self, point: Point) -> bool:
        """Whether the point is valid and not yet taken."""
        if point in self._taken:
            return False
        if not self._space.rules:
            return True
        if (verdict := self._verdicts.get(point)) is None:
            if len(self._verdicts) >= _REMEMBERED_VERDICTS:
                self._verdicts.clear()
            verdict = self._verdicts[point] = self._space.allows(self.config(point))
        return verdict

    def sample(self, rng: random.Random) -> Point | None:
        """One cheap attempt at a random open point, which copes with tight rules."""
        return self._if_open(self._space.sample(rng, descents=1))

    def random_open(self, rng: random.Random) -> Point | None:
        """A random open point; when chance finds none, the first in order."""
        attempts = (self.sample(rng) for _ in range(_RANDOM_ATTEMPTS))
        found = next((point for point in attempts if point is not None), None)
        return self.next_open() if found is None else found

    def next_open(self) -> Point | None:
        """The next open point of one pass over the space. The caller must take it: it is not seen again."""
        points = map(self._if_open, islice(self._walk, _STEPS_PER_WALK))
        return next((point for point in points if point is not None), None)

    def _if_open(self, config: Config | None) -> Point | None:
        point = None if config is None else self.point(config)
        return None if point in self._taken else point
