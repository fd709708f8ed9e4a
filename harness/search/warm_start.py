"""What the store knows of related work: configurations worth trying first, and those that do not build."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from harness.records import Arguments, Config, Shape
from harness.results.index import ResultsIndex, config_of
from harness.results.result import strength
from harness.results.rows import Row
from harness.variants.variant import Variant

_PER_SOURCE = 2
_SOURCES = 4
_MOST_BUILDS = 200  # the latest, of each other shape


def leads(index: ResultsIndex, variant: Variant, shape: Shape, device: str) -> Iterator[Config]:
    """The winners of the file's earlier versions, of its base and of other shapes, nearest first."""
    sources: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for name in (variant.name, index.registry.base_of(variant) or ""):
        for row in index.of_variant(name):
            if row.latency_us is not None:
                sources[row.device, row.shape_args, name].append(row)

    def remoteness(source: tuple[str, str, str]) -> tuple[bool, float, bool]:
        return source[0] != device, _distance(json.loads(source[1]), shape.args), source[2] != variant.name

    nearest = sorted(sources, key=remoteness)[:_SOURCES]
    for rank in zip_longest(*(_winners(sources[source]) for source in nearest)):
        yield from (variant.complete(shape, row.knobs) for row in rank if row)


def builds_elsewhere(
    index: ResultsIndex, variant: Variant, shape: Shape, device: str
) -> list[tuple[Config, bool]]:
    """Whether each configuration compiled on the other shapes. Empty if all did, which says nothing new."""
    others = (other for other in index.problem.shapes if other.key != shape.key)
    rows = [
        (other, row)
        for other in others
        for row in index.in_scope(device, other).get(variant.name, [])[-_MOST_BUILDS:]
        if row.status == "ok" or _did_not_build(row)
    ]
    if all(row.status == "ok" for _, row in rows):
        return []
    configs = ((config_of(variant, row, other), row.status == "ok") for other, row in rows)
    return [(variant.complete(shape, config), built) for config, built in configs if config is not None]


def _did_not_build(row: Row) -> bool:
    """The judge reports a build error as a runtime error."""
    return row.status == ("runtime_error" if row.stage == "judge" else "compile_error") and not row.ran_short


def _winners(rows: list[Row]) -> list[Row]:
    ordered = sorted(rows, key=lambda row: (strength(row.stage, row.protocol), row.latency_us))
    return list({row.config: row for row in ordered}.values())[:_PER_SOURCE]


def _distance(left: Arguments, right: Arguments) -> float:
    def gap(a: object, b: object) -> float:
        if isinstance(a, int | float) and isinstance(b, int | float) and a > 0 and b > 0:
            return abs(math.log2(a / b))
        return float(a != b)

    return sum(gap(left.get(name), value) for name, value in right.items() if name != "seed")
