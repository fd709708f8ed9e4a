"""The configurations of one variant on one shape. A space may be far too large to enumerate."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.records import Config, Value

_STEPS_PER_DESCENT = 2_000
_VALUES_PER_KNOB = 64


@dataclass(frozen=True)
class Rule:
    """A condition on some of the knobs. `holds` reads no knob outside `knobs`."""

    knobs: frozenset[str]
    holds: Callable[[Config], bool]


@dataclass(frozen=True)
class Space:
    domains: Mapping[str, Sequence[Value]]  # a `range` may hold billions of values
    default: Config  # in the domains, but it may break a rule
    rules: tuple[Rule, ...] = ()

    @property
    def grid_size(self) -> int:
        """How many configurations there would be without the rules."""
        return math.prod(len(values) for values in self.domains.values())

    def allows(self, config: Config) -> bool:
        """Whether the rules hold. The values need not be in the domains."""
        return all(rule.holds(config) for rule in self.rules)

    def steps_from(self, start: Config) -> list[Config]:
        """With one knob moved to the next value on either side. They need not obey the rules."""
        return [
            {**start, name: values[place]}
            for name, values in self.domains.items()
            if start[name] in values
            for place in (values.index(start[name]) - 1, values.index(start[name]) + 1)
            if 0 <= place < len(values)
        ]

    def __iter__(self) -> Iterator[Config]:
        """Every valid configuration, lazily. A broken rule prunes all that lies below it."""
        return (config for config in self._descend({}, lambda values: values) if config is not None)

    def sample(self, rng: random.Random, descents: int = 50) -> Config | None:
        """A random valid configuration, or None if a bounded search finds none."""
        for _ in range(20):  # uniform, and enough unless the rules are tight
            config = {name: rng.choice(values) for name, values in self.domains.items()}
            if self.allows(config):
                return config

        def shuffled(values: Sequence[Value]) -> Sequence[Value]:
            return rng.sample(values, min(len(values), _VALUES_PER_KNOB))

        for _ in range(descents):
            for _, found in zip(range(_STEPS_PER_DESCENT), self._descend({}, shuffled), strict=False):
                if found is not None:
                    return found
        return None

    def default_or_any(self) -> Config | None:
        """The default, with other values only where a rule forces them. It is the same every time."""
        if self.allows(self.default):
            return self.default
        broken = {name for rule in self.rules if not rule.holds(self.default) for name in rule.knobs}
        near = {
            name: values if name in broken else [self.default[name]] for name, values in self.domains.items()
        }
        found = Space(near, self.default, self.rules).sample(random.Random(0))
        return self.sample(random.Random(0)) if found is None else found

    def count(self, limit: int = 50_000) -> int | None:
        """The number of valid configurations, or None if finding out means trying over `limit`."""
        ruled = {name: self.domains[name] for name in self._ruled}
        core = Space(ruled, self.default, self.rules)
        if core.grid_size > limit:
            return None
        return sum(1 for _ in core) * (self.grid_size // core.grid_size)

    @cached_property
    def _ruled(self) -> list[str]:
        return [name for name in self.domains if any(name in rule.knobs for rule in self.rules)]

    @cached_property
    def _order(self) -> list[str]:
        """Knobs that rules mention come first, so that a dead end is seen early."""
        return self._ruled + [name for name in self.domains if name not in self._ruled]

    @cached_property
    def _rules_at_depth(self) -> list[list[Rule]]:
        """Entry d holds the rules that can be decided once d knobs are set, and no sooner."""
        decided: list[list[Rule]] = [[] for _ in range(len(self._order) + 1)]
        for rule in self.rules:
            decided[max((self._order.index(name) + 1 for name in rule.knobs), default=0)].append(rule)
        return decided

    def _descend(
        self, partial: dict[str, Value], arrange: Callable[[Sequence[Value]], Sequence[Value]]
    ) -> Iterator[Config | None]:
        """Depth-first search. It yields None at each dead end, so that a caller can bound the work."""
        depth = len(partial)
        if not all(rule.holds(partial) for rule in self._rules_at_depth[depth]):
            yield None
        elif depth == len(self._order):
            yield {name: partial[name] for name in self.domains}
        else:
            name = self._order[depth]
            for value in arrange(self.domains[name]):
                yield from self._descend({**partial, name: value}, arrange)
