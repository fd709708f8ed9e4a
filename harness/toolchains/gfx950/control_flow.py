"""An order of a kernel's blocks in which lanes that have parted are sure to meet again.

Every block comes after those that lead to it, and a loop comes whole, followed by a marker at which lanes
wait before they go round again. If the hindmost lanes always run first, none passes a join alone.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

Graph = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class LoopEnd:
    header: str
    blocks: frozenset[str]


def lockstep_order(successors: Graph, with_barrier: Collection[str]) -> Iterator[str | LoopEnd]:
    """Barriers come as late as they can, so that an early return is never taken for a way round one."""
    components = _components(successors)
    head_of = {block: head for head, blocks in components.items() for block in blocks}
    sorter = TopologicalSorter[str](dict.fromkeys(components, ()))
    for block, targets in successors.items():
        for target in targets:
            if head_of[target] != head_of[block]:
                sorter.add(head_of[target], head_of[block])
    sorter.prepare()
    ready: list[str] = []
    while ready := [*ready, *sorter.get_ready()]:
        head = min(ready, key=lambda member: any(block in with_barrier for block in components[member]))
        ready.remove(head)
        sorter.done(head)
        blocks = components[head]
        if len(blocks) == 1 and head not in successors[head]:
            yield head
            continue
        body = {
            member: [to for to in successors[member] if to != head and head_of[to] == head]
            for member in blocks
        }
        yield from lockstep_order(body, with_barrier)
        yield LoopEnd(head, frozenset(blocks))


def _components(successors: Graph) -> dict[str, list[str]]:
    """The strongly connected ones, by Kosaraju's method. Each starts with the block that enters it."""
    predecessors: dict[str, list[str]] = {block: [] for block in successors}
    for block, targets in successors.items():
        for target in targets:
            predecessors[target].append(block)
    seen: set[str] = set()
    finished = [block for root in successors for block in _postorder(successors, root, seen)]
    seen.clear()
    return {head: _postorder(predecessors, head, seen)[::-1] for head in finished[::-1] if head not in seen}


def _postorder(graph: Graph, root: str, seen: set[str]) -> list[str]:
    """Without recursion, since an unrolled kernel can be thousands of blocks deep."""
    order, stack = [], [] if root in seen else [(root, iter(graph[root]))]
    seen.add(root)
    while stack:
        child = next((following for following in stack[-1][1] if following not in seen), None)
        if child is None:
            order.append(stack.pop()[0])
        else:
            seen.add(child)
            stack.append((child, iter(graph[child])))
    return order
