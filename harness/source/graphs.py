"""The one walk over what leads to what. Importing networkx takes longer than any of these searches."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


def reachable(seeds: Iterable[_Item], leads_to: Callable[[_Item], Iterable[_Item]]) -> Iterator[_Item]:
    """The seeds and all that they lead to, each once, the nearest first."""
    seen, pending = set(), deque(seeds)
    while pending:
        if (item := pending.popleft()) not in seen:
            seen.add(item)
            yield item
            pending += leads_to(item)
