"""An order of a kernel's blocks in which lanes that have parted are sure to meet again.

Every block comes after those that lead to it, and a loop comes whole, followed by a marker at which lanes
wait before they go round again. If the hindmost lanes always run first, none passes a join alone.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

Graph = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class LoopEnd:
    header: str
    blocks: frozenset[str]


def lockstep_order(successors: Graph, with_barrier: Set[str]) -> Iterator[str | LoopEnd]:
    """Barriers come as late as they can, so that an early return is never taken for a way round one."""
    import networkx as nx  # every upload imports this module, and few are emulated

    graph = nx.from_dict_of_lists(successors, nx.DiGraph)
    entered = {block: place for place, block in enumerate(nx.dfs_preorder_nodes(graph))}
    loops = nx.condensation(graph)  # a node for each outermost loop, and for each block outside them
    members = {node: sorted(blocks, key=entered.__getitem__) for node, blocks in loops.nodes("members")}
    for node in nx.lexicographical_topological_sort(
        loops, lambda node: (not with_barrier.isdisjoint(members[node]), entered[members[node][0]])
    ):
        head, *others = blocks = members[node]
        if others or head in successors[head]:
            inner = set(others)
            body = {block: [to for to in successors[block] if to in inner] for block in blocks}
            yield from lockstep_order(body, with_barrier)
            yield LoopEnd(head, frozenset(blocks))
        else:
            yield head
