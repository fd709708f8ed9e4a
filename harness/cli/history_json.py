"""The JSON documents of `harness history`."""

from collections import Counter
from typing import Any

from harness.api.history import History, VariantDetail
from harness.history.detail import Version
from harness.history.figures import Figure
from harness.history.overview import SCORE, VariantSummary
from harness.results.rows import Row


def history_document(history: History) -> dict[str, Any]:
    overview = history.overview
    bests = {
        shape: {"variant": figure.rows[0].variant, "version": figure.version or None, **_figure(figure)}
        for shape, figure in overview.bests.items()
    }
    return {
        **_where(history),
        "score": overview.score and _figure(overview.score),
        "holders": bests,
        "variants": list(map(_entry, history.entries)),
    }


def detail_document(detail: VariantDetail) -> dict[str, Any]:
    return {
        **_where(detail.history),
        **_entry(detail.entry),
        "header": detail.entry.notes.header.other,
        "docstring": detail.entry.notes.docstring,
        "children": detail.children,
        "versions": list(map(_version, detail.versions)),
        "failures": list(map(_failure, detail.failures)),
    }


def _where(history: History) -> dict[str, Any]:
    problem = history.overview.index.problem
    return {
        "problem": problem.name,
        "ranking_by": problem.ranking_by,
        "device": history.overview.device,
        "note": history.note or None,
        "other_devices": history.other_devices,
    }


def _entry(entry: VariantSummary) -> dict[str, Any]:
    columns = {}
    for column, figures in entry.figures.items():
        changes = {basis: change.fraction for basis, change in entry.changes.get(column, {}).items()}
        listed = [{**_figure(figure), "change": changes.get(basis)} for basis, figure in figures.items()]
        columns[column] = {**listed[0], "others": listed[1:]} if listed else None
    return {
        "name": entry.name,
        "file": entry.notes.file,
        "technique": entry.notes.technique,
        "hypothesis": entry.notes.header.get("hypothesis"),
        "base": entry.base,
        "missing_base": entry.missing_base,
        "closes_cycle": entry.closes_cycle,
        "generation": entry.place.generation,
        "outcome": entry.outcome,
        "retired": entry.notes.is_retired,
        "holds": entry.holds,
        "statuses": Counter(row.status for row in entry.rows),
        "score": columns.pop(SCORE),
        "shapes": columns,
    }


def _figure(figure: Figure) -> dict[str, Any]:
    return {
        "latency_us": figure.latency_us,
        "evidence": figure.basis.evidence,
        "protocol": figure.basis.protocol,
        "current": figure.current,
        **({"config": figure.config} if figure.rows else {}),
    }


def _version(version: Version) -> dict[str, Any]:
    return {
        "source": version.source,
        "today": version.is_today,
        "first": version.rows[0].time.isoformat() if version.rows else None,
        "last": version.rows[-1].time.isoformat() if version.rows else None,
        "statuses": Counter(row.status for row in version.rows),
        "hypothesis": version.hypothesis,
        "diff": None if version.diff is None else "\n".join(version.diff),
    }


def _failure(rows: list[Row]) -> dict[str, Any]:
    last = rows[-1]
    return {
        "status": last.status,
        "message": last.message,
        "count": len(rows),
        "shapes": sorted({row.shape for row in rows}),
        "last": last.time.isoformat(),
        "config": last.knobs,
    }
