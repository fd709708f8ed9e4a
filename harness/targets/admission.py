"""How many workers may live at once, and on which card."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.targets.host import Host, most_on_a_card

_LOOK_S = 0.2  # between two looks at which hosts there are


@dataclass(eq=False)
class Place:
    host: Host
    card: int
    is_alone: bool
    crowd: int = 1  # the most workers that lived on its host at once in its time, itself included


class Admission:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._places: list[Place] = []
        self._fitting: dict[tuple[Host, str], int] = {}  # by shape, where fewer were seen to fit in memory

    def width(self, host: Host, shape: str) -> int:
        return self._fitting.get((host, shape), min(host.jobs, most_on_a_card(host) * len(host.devices)))

    def was_too_crowded(self, place: Place, shape: str) -> None:
        self._fitting[place.host, shape] = min(self.width(place.host, shape), place.crowd // 2)

    def take(self, cards: Callable[[], Sequence[tuple[Host, int]]], shape: str, alone: bool) -> Place:
        """On the least busy of the cards, once it has room. One that is to be `alone` keeps others out."""
        while True:
            offered = cards()  # outside the lock, since it may wait for a host
            with self._changed:
                host, card = min(offered, key=lambda offer: self._share_in_use(shape, *offer))
                if self._share_in_use(shape, host, card) < 1:
                    return self._enter(Place(host, card, alone))
                self._changed.wait(_LOOK_S)

    def leave(self, place: Place) -> None:
        with self._changed:
            self._places.remove(place)
            self._changed.notify_all()

    def _enter(self, own: Place) -> Place:
        self._places.append(own)
        self._changed.wait_for(lambda: not own.is_alone or self._on(own.host) == [own])
        for place in (neighbours := self._on(own.host)):
            place.crowd = max(place.crowd, len(neighbours))
        return own

    def _on(self, host: Host) -> list[Place]:
        return [place for place in self._places if place.host is host]

    def _share_in_use(self, shape: str, host: Host, card: int) -> float:
        places = self._on(host)
        if len(places) >= self.width(host, shape) or any(place.is_alone for place in places):
            return 1
        return sum(place.card == card for place in places) / most_on_a_card(host)
