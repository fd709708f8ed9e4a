"""A shape's floor: the time that its bytes or its operations take on a card, whichever is longer."""

from dataclasses import dataclass, replace
from typing import Literal

from harness.floors.card import Card, published_card
from harness.floors.stored import Work, stored_card, stored_work
from harness.project import Project
from harness.records import Shape

_FAR_BELOW = 0.75  # of the floor. A measured floor is itself good to about 15%


@dataclass(frozen=True)
class Floor:
    floor_us: float
    bytes: int  # read and written
    operations: int | None  # a multiply-add is two. None if none of the reference's work could be counted
    bound: Literal["launch", "memory", "arithmetic"]
    basis: Literal["measured", "published"]
    launch_us: float  # the part of the floor that an empty kernel would take
    bandwidth_gb_s: float
    rate_tflop_s: float  # at the width of the problem's inputs

    def is_far_above(self, latency_us: float | None) -> bool:
        """Then either the kernel leaves out work, or the floor counts work that is not needed."""
        return latency_us is not None and latency_us < _FAR_BELOW * self.floor_us


def floor_of(project: Project, device_name: str, shape: Shape) -> Floor | None:
    """It only reads. None if the card is neither measured nor listed, or the work is not known."""
    card = card_of(project, device_name)
    return floor_on(card, work) if card and (work := work_of(project, shape)) else None


def card_of(project: Project, device_name: str) -> Card | None:
    return stored_card(project, device_name) or published_card(device_name)


def work_of(project: Project, shape: Shape) -> Work | None:
    """As it was counted, with what harness.yml says in place of that."""
    settings, timing = project.problem.floor, project.problem.timing
    stated, work = settings.amounts.get(shape.key, {}), stored_work(project, shape)
    if work is None and "read_bytes" not in stated:
        return None
    work = work or Work({}, {}, 0, 0, timing.clock, timing.batch)
    reads = {place: size for place, size in work.reads.items() if not settings.leaves_out(place)}
    return replace(
        work,
        reads={"data": stated["read_bytes"]} if "read_bytes" in stated else reads,
        widths={place: bits for place, bits in work.widths.items() if not settings.leaves_out(place)},
        written=stated.get("written_bytes", work.written),
        operations=stated.get("operations", work.operations),
    )


def floor_on(card: Card, work: Work) -> Floor:
    read, calls = sum(work.reads.values()), work.batch
    # The reference may widen its inputs before it multiplies them, but a kernel need not.
    rate = card.rate_at(min(work.widths.values(), default=0))
    # The calls of a batch share one pair of events, and a graph's figure is a difference, which has none.
    launch_us = 0.0 if work.clock == "graph" else card.launch_us / calls
    memory_us = (card.memory_us(read * calls, work.written * calls) - card.launch_us) / calls
    arithmetic_us = work.operations / rate / 1e6
    parts: dict[Literal["launch", "memory", "arithmetic"], float]
    parts = {"launch": launch_us, "memory": memory_us, "arithmetic": arithmetic_us}
    return Floor(
        floor_us=launch_us + max(memory_us, arithmetic_us),
        bytes=read + work.written,
        operations=work.operations or None,
        bound=max(parts, key=parts.__getitem__),
        basis=card.basis,
        launch_us=launch_us,
        bandwidth_gb_s=card.bandwidth_gb_s,
        rate_tflop_s=rate,
    )
