"""The best of each shape, among all the variants. It is kept until any of them changes."""

from datetime import datetime
from typing import Any

from harness.history.figures import Basis, Figure
from harness.history.kept import Scope
from harness.history.period import PeriodIndex
from harness.records import Config, Shape, digest
from harness.results.ranking import best
from harness.results.result import STRENGTH, mean_latency
from harness.results.rows import Row


def bests_of(scope: Scope) -> dict[str, Figure]:
    memo, key = scope.memo("bests"), digest(ascii(list(scope.keys.values())))
    if (saved := memo.get(key)) is None:
        saved = memo.put(key, {shape.name: found for shape in scope.shapes if (found := _best(scope, shape))})
        memo.save()
        scope.archive.registry.make_room()
    return {shape: _figure(*found) for shape, found in saved.items()}


def _best(scope: Scope, shape: Shape) -> list[Any] | None:
    """Weaker evidence is most of the rows, so it is indexed only where there is no stronger."""
    table = scope.archive.table
    scope.archive.registry.make_room()
    here = table.timed & table.labels("device").among([scope.device])
    here &= table.labels("shape_args").among([shape.key])
    for strength in sorted(set(STRENGTH.values())):
        stages = [stage for stage in STRENGTH if STRENGTH[stage] == strength]
        if (wanted := here & table.labels("stage").among(stages)).any():
            result = best(PeriodIndex(scope.archive.index(wanted), scope.period), scope.device, shape)
            if result and result.rows[0].stage in stages:
                rows = [{**row._asdict(), "time": row.time.isoformat()} for row in result.rows]
                return [result.config, result.variant.version, rows]
    return None


def _figure(config: Config, version: str, saved: list[dict[str, Any]]) -> Figure:
    rows = tuple(
        Row(**one)._replace(time=datetime.fromisoformat(one["time"]), samples_us=()) for one in saved
    )
    return Figure(
        mean_latency(rows), Basis(rows[0].stage, rows[0].protocol), not version, config, rows, version
    )
