"""What floors are worked out from, in results/floors/: each shape's work, and each card's measurements.

A file is named after what it is for and after its bytes, so two clones never conflict in git.
"""

import json
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from harness.files import write_atomically
from harness.floors.card import Card, measured_card
from harness.project import Project
from harness.records import Problem, Shape, canonical_json, digest
from harness.results.store import hashed_text

_FORMAT = 1  # part of each name, so a release finds only the files that it can read


@dataclass(frozen=True)
class Work:
    """What the reference does on one shape, and how the judge times a call."""

    reads: dict[str, int]  # bytes, by the place of each tensor in the input, such as `data[0]`
    widths: dict[str, int]  # bits, of those that may hold the operands of a product
    written: int
    operations: int
    clock: str
    batch: int


def stored_work(project: Project, shape: Shape) -> Work | None:
    found = _latest(project, work_key(project.problem, shape))
    return Work(**found["work"]) if found else None


def store_work(project: Project, shape: Shape, work: Work) -> None:
    """With no date, so that every clone writes the same file."""
    about = {"problem": project.problem.name, "shape": shape.args}
    _store(project, work_key(project.problem, shape), {**about, "work": asdict(work)})


def stored_card(project: Project, device: str) -> Card | None:
    found = _latest(project, card_key(project.problem, device))
    return measured_card(device, **found["card"]) if found else None


def store_card(project: Project, device: str, card: dict[str, Any]) -> None:
    key = card_key(project.problem, device)
    about = {"problem": project.problem.name, "device": device, "time": datetime.now(UTC).isoformat()}
    sequence = (_latest(project, key) or {}).get("sequence", 0) + 1  # a clock may have been wrong
    _store(project, key, {**about, "sequence": sequence, "card": card})


def work_key(problem: Problem, shape: Shape) -> str:
    return _key(problem, "work", problem.reference, shape.key)


def card_key(problem: Problem, device: str) -> str:
    """For each problem, since its flush decides what the cache holds."""
    return _key(problem, "card", device)


def _key(problem: Problem, kind: str, *facts: str) -> str:
    timing = problem.timing.flush, problem.timing.flush_mib, problem.evaluator and problem.evaluator.code
    return f"{kind}-{digest(canonical_json([_FORMAT, problem.name, *timing, *facts]))}"


def _store(project: Project, key: str, content: dict[str, Any]) -> None:
    text = f"{canonical_json(content)}\n"
    write_atomically(project.workspace.results / "floors" / f"{key}.{digest(text)}.json", text.encode())


def _latest(project: Project, key: str) -> dict[str, Any] | None:
    """A damaged file counts as missing, so the next search replaces it."""
    paths = sorted((project.workspace.results / "floors").glob(f"{key}.*.json"))
    found = (json.loads(text) for path in paths if (text := hashed_text(path)))
    return max(found, key=lambda saved: (saved.get("sequence", 0), saved.get("time", "")), default=None)
