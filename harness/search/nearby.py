"""Which configurations of an edited file to try: the best of its last version, and those close to that."""

import random
from collections.abc import Iterator
from itertools import chain, zip_longest

from harness.records import Config, Shape
from harness.results.index import ResultsIndex
from harness.results.ranking import best
from harness.results.result import Result
from harness.results.rows import Row
from harness.search.warm_start import leads
from harness.variants.space import Space
from harness.variants.variant import Variant


def starting_point(index: ResultsIndex, variant: Variant, shape: Shape, device: str) -> Config | None:
    """The tuned values of its own versions, its base or the shape's best, under any that the edit has set.

    None if no configuration serves the shape.
    """
    space, base = variant.space(shape), index.registry.base_of(variant)
    sources = ([variant.name], [base or ""], None)
    tuned = filter(None, (best(index, device, shape, names) for names in sources))
    carried = (
        {**_within(space, found.config), **_edited_values(index, variant, shape, found)} for found in tuned
    )
    sound = (config for config in carried if not index.blocking_failure(variant, shape, config, device))
    start = next(filter(space.allows, chain(sound, [space.default])), None)
    return space.sample(random.Random(0)) if start is None else start


def nearby(
    index: ResultsIndex, variant: Variant, shape: Shape, device: str, start: Config
) -> Iterator[Config]:
    """By turns, another winner of related work, and a step of one knob away from `start`."""
    space = variant.space(shape)
    steps = space.steps_from(start)
    random.Random(variant.source_hash).shuffle(steps)  # so that over many edits, every step gets its turn
    winners = (_within(space, config) for config in leads(index, variant, shape, device))
    return (
        config for pair in zip_longest(winners, steps) for config in pair if config and space.allows(config)
    )


def _within(space: Space, config: Config) -> Config:
    return {
        name: config[name] if name in config and config[name] in values else space.default[name]
        for name, values in space.domains.items()
    }


def _edited_values(index: ResultsIndex, variant: Variant, shape: Shape, tuned: Result) -> Config:
    """Those that differ from the last text that ran, and are no return to the text that was tuned."""
    rows = index.of_variant(variant.name)
    last = next((row for row in reversed(rows) if _source(row) not in ("", variant.source_hash)), None)
    first = next((row for row in rows if row.code == tuned.rows[0].code), last)
    texts = (row and index.registry.version(variant.name, _source(row)) for row in (last, first))
    earlier = [text.complete(shape, {}) if text else {} for text in texts]
    now = variant.complete(shape, {})
    return {
        name: value
        for name, value in now.items()
        if all(values.get(name, value) != value for values in earlier)
    }


def _source(row: Row) -> str:
    return str(row.details.get("source", ""))
