"""The variants as a forest, in an order that can be drawn. Nothing recurses: chains grow 1,000 long."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Position(NamedTuple):
    name: str
    parent: str | None  # its base, unless that link was cut to open a cycle
    generation: int
    indent: int
    forks: bool  # it starts a side branch
    has_children: bool


def lineage(bases: Mapping[str, str | None], urgency: Mapping[str, int] | None = None) -> list[Position]:
    """Every name once, after its parent. Each base must be among the names.

    The child with the most descendants comes last and keeps its parent's indent, as in a graph of
    commits. So the indent never exceeds log2 of the number of names. Trees come in the order
    of their most urgent name, and then of their size. Those without one follow as they are given.
    """
    order = {name: index for index, name in enumerate(bases)}
    parents = {**bases, **{min(cycle, key=order.__getitem__): None for cycle in cycles(bases)}}
    children: dict[str | None, list[str]] = {name: [] for name in (None, *parents)}
    for name, parent in parents.items():
        children[parent].append(name)
    by_generation = list(children[None])
    for name in by_generation:
        by_generation += children[name]
    sizes: dict[str, int] = {}
    for name in reversed(by_generation):
        sizes[name] = 1 + sum(sizes[child] for child in children[name])
    highest = dict(urgency or {})
    for name in reversed(by_generation):
        if name in highest and (parent := parents[name]):
            highest[parent] = max(highest[name], highest.get(parent, 0))
    children[None].sort(key=lambda root: (-highest[root], -sizes[root]) if root in highest else (1, 0))

    places = []
    pending = [(root, 0, 0, False) for root in reversed(children[None])]
    while pending:
        name, generation, indent, forks = pending.pop()
        places.append(Position(name, parents[name], generation, indent, forks, bool(children[name])))
        if youngest_first := children[name][::-1]:
            heir = max(youngest_first, key=sizes.__getitem__)
            pending.append((heir, generation + 1, indent, False))
            pending += [
                (child, generation + 1, indent + 1, True) for child in youngest_first if child != heir
            ]
    return places


def cycles(bases: Mapping[str, str | None]) -> Iterator[list[str]]:
    reached_from: dict[str, str] = {}
    for start in bases:
        path: list[str] = []
        name: str | None = start
        while name is not None and name not in reached_from:
            reached_from[name] = start
            path.append(name)
            name = bases[name]
        if name is not None and name in path:
            yield path[path.index(name) :]
