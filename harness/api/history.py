"""What `history` and `report` return."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.floors.headroom import Headroom
from harness.history.detail import Version
from harness.history.figures import Figure
from harness.history.overview import SCORE, VariantSummary
from harness.history.reading import History, NotedTry, VariantDetail
from harness.history.steps import Edit
from harness.project import Project
from harness.public import Record
from harness.records import Config
from harness.results.rows import Row


@dataclass(frozen=True)
class Latency:
    latency_us: float
    evidence: str
    protocol: str
    current: bool  # it is of today's file, on today's problem
    config: Config  # empty, for a score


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


@dataclass(frozen=True)
class ChangedConstant:
    name: str
    old: str
    new: str


@dataclass(frozen=True)
class EditFromBase:
    lines_added: int
    lines_removed: int
    constants: list[ChangedConstant] | None  # null unless the rest of the code is the same


@dataclass(frozen=True)
class QuotedTime:
    """The author's word, and no evidence."""

    times: list[str]
    text: str
    source: str


@dataclass(frozen=True)
class CopyGroup:
    original: str
    copies: list[str]
    knobs: dict[str, list[str]]


@dataclass(frozen=True)
class VariantLine:
    name: str
    file: str
    technique: str
    hypothesis: str
    base: str | None
    base_inferred: bool
    likeness: float | None  # to an inferred base, from 0 to 1
    edit: EditFromBase | None
    claims: list[QuotedTime]
    missing_base: str | None
    closes_cycle: bool
    generation: int
    outcome: str
    retired: bool
    holds: list[str]  # the shapes on which it is the best
    statuses: dict[str, int]
    score: Latencies | None
    shapes: dict[str, Latencies | None]


@dataclass(frozen=True)
class _Scope(Record):
    problem: str
    ranking_by: str
    device: str
    note: str | None
    other_devices: list[str]


@dataclass(frozen=True)
class HistoryResult(_Scope):
    score: Latency | None
    holders: dict[str, Best]  # by shape
    floors: dict[str, Headroom]  # likewise
    variants: list[VariantLine]
    recent: list[str]  # the variants that the user worked on last
    copies: list[CopyGroup]
    tries: list[NotedTry]  # those whose notes the search found
    detail: History = field(repr=False, compare=False, kw_only=True)


@dataclass(frozen=True)
class StoredVersion:
    source: str
    today: bool
    first: str | None
    last: str | None
    statuses: dict[str, int]
    hypothesis: str
    diff: str | None


@dataclass(frozen=True)
class FailureKind:
    status: str
    message: str
    count: int
    shapes: list[str]
    last: str
    config: Config


@dataclass(frozen=True)
class VariantHistory(VariantLine, _Scope):
    header: dict[str, str]
    docstring: str
    children: list[str]
    diff: str | None  # from its base
    versions: list[StoredVersion]
    failures: list[FailureKind]
    detail: VariantDetail = field(repr=False, compare=False, kw_only=True)


@dataclass(frozen=True)
class ReportResult(Record):
    output: Path
    device: str
    other_devices: list[str]
    variants: int


def find_floors(project: Project, shapes: str | None, note: Callable[[str], None]) -> None:
    """Counts the work that is not known on this machine, and measures its card if it has one."""
    from harness.problems.folder import select_shapes
    from harness.search.floors import measure_missing
    from harness.targets.table import TargetOptions, open_target

    chosen = select_shapes(project.problem, shapes)
    with open_target(project, TargetOptions(), note) as target:
        measure_missing(project, target, chosen, note, retry=True)


def history_result(found: History) -> HistoryResult:
    overview = found.overview
    return HistoryResult(
        **_scope(found),
        score=Latency(*_latency(overview.score)) if overview.score else None,
        holders={
            shape: Best(*_latency(one), variant=one.rows[0].variant, version=one.version or None)
            for shape, one in overview.bests.items()
        },
        floors=dict(overview.floors),
        variants=[VariantLine(**_line(entry)) for entry in found.entries],
        recent=overview.recent,
        copies=[CopyGroup(*group) for group in overview.copies],
        tries=list(found.tries),
        detail=found,
    )


def variant_history(found: VariantDetail) -> VariantHistory:
    return VariantHistory(
        **_scope(found.history),
        **_line(found.entry),
        header=dict(found.entry.notes.header.other),
        docstring=found.entry.notes.docstring,
        children=found.children,
        diff=None if found.diff is None else "\n".join(found.diff),
        versions=list(map(_version, found.versions)),
        failures=list(map(_failure, found.failures)),
        detail=found,
    )


def _scope(found: History) -> dict[str, Any]:
    problem = found.overview.problem
    where = found.overview.device, found.note or None, found.other_devices
    return vars(_Scope(problem.name, problem.ranking_by, *where))


def _line(entry: VariantSummary) -> dict[str, Any]:
    columns: dict[str, Latencies | None] = {}
    for column, figures in entry.figures.items():
        changes = entry.changes.get(column, {})
        listed = [
            (*_latency(one), changes[basis].fraction if basis in changes else None)
            for basis, one in figures.items()
        ]
        others = [LatencyAndChange(*fields) for fields in listed[1:]]
        columns[column] = Latencies(*listed[0], others) if listed else None
    return {
        "name": entry.name,
        "file": entry.notes.file,
        "technique": entry.notes.technique,
        "hypothesis": entry.notes.header.get("hypothesis"),
        "base": entry.base,
        "base_inferred": entry.likeness is not None,
        "likeness": entry.likeness,
        "edit": _edit(entry.edit) if entry.edit else None,
        "claims": [QuotedTime(*claim) for claim in entry.notes.claims],
        "missing_base": entry.missing_base,
        "closes_cycle": entry.closes_cycle,
        "generation": entry.place.generation,
        "outcome": entry.outcome,
        "retired": entry.notes.is_retired,
        "holds": entry.holds,
        "statuses": entry.statuses,
        "score": columns.pop(SCORE),
        "shapes": columns,
    }


def _edit(edit: Edit) -> EditFromBase:
    constants = None if edit.constants is None else [ChangedConstant(*one) for one in edit.constants]
    return EditFromBase(edit.added, edit.removed, constants)


def _latency(figure: Figure) -> tuple[float, str, str, bool, Config]:
    return (
        figure.latency_us,
        figure.basis.evidence,
        figure.basis.protocol,
        figure.current,
        dict(figure.config),
    )


def _version(version: Version) -> StoredVersion:
    rows = version.rows
    first, last = (rows[0].time.isoformat(), rows[-1].time.isoformat()) if rows else (None, None)
    statuses: dict[str, int] = dict(Counter(row.status for row in rows))
    diff = None if version.diff is None else "\n".join(version.diff)
    return StoredVersion(version.source, version.is_today, first, last, statuses, version.hypothesis, diff)


def _failure(rows: list[Row]) -> FailureKind:
    last, shapes = rows[-1], sorted({row.shape for row in rows})
    return FailureKind(last.status, last.message, len(rows), shapes, last.time.isoformat(), last.knobs)
