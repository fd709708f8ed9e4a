"""Figures as the API and the JSON give them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from harness.history.figures import Basis, Change, Figure, Figures
from harness.records import Config


@dataclass(frozen=True)
class Latency:
    latency_us: float
    evidence: str
    protocol: str
    current: bool  # it is of today's file, on today's problem
    config: Config  # empty, for a score

    @classmethod
    def of(cls, figure: Figure, *rest: Any) -> Self:
        basis, config = figure.basis, dict(figure.config)
        return cls(figure.latency_us, basis.evidence, basis.protocol, figure.current, config, *rest)


@dataclass(frozen=True)
class Best(Latency):
    variant: str
    version: str | None


@dataclass(frozen=True)
class LatencyAndChange(Latency):
    change: float | None  # against the variant's base


@dataclass(frozen=True)
class Latencies(LatencyAndChange):
    """By the strongest evidence."""

    others: list[LatencyAndChange]


def latencies(figures: Figures, changes: Mapping[Basis, Change]) -> Latencies | None:
    pairs = [
        (figure, changes[basis].fraction if basis in changes else None) for basis, figure in figures.items()
    ]
    return Latencies.of(*pairs[0], [LatencyAndChange.of(*pair) for pair in pairs[1:]]) if pairs else None
