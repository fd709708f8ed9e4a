"""How many workers may live at once, and on which card."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(eq=False)
class Place:
    card: int
    crowd: int = 1  # the most workers that lived at once in its time, itself included


class Admission:
    def __init__(self, most_on_a_card: int) -> None:
        self._most_on_a_card = most_on_a_card
        self._changed = threading.Condition()
        self._places: list[Place] = []
        self._loners = 0  # that run, or wait to. Nobody else starts meanwhile

    @contextlib.contextmanager
    def place(self, cards: Sequence[int], most: int, alone: bool = False) -> Iterator[Place]:
        """On the least busy of the cards, once fewer than `most` workers live, or none if it is `alone`."""
        with self._changed:
            self._loners += alone
            while (card := self._free_card(cards, most, alone)) is None:
                self._changed.wait()
            self._places.append(own := Place(card))
            for place in self._places:
                place.crowd = max(place.crowd, len(self._places))
        try:
            yield own
        finally:
            with self._changed:
                self._places.remove(own)
                self._loners -= alone
                self._changed.notify_all()

    def _free_card(self, cards: Sequence[int], most: int, alone: bool) -> int | None:
        load = Counter(place.card for place in self._places)
        card = min(cards, key=load.__getitem__)
        has_room = not self._loners and len(self._places) < most and load[card] < self._most_on_a_card
        return card if (not self._places if alone else has_room) else None
