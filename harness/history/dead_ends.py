"""Which variants were shown to gain nothing, by the test that `compare` applies."""

from collections import defaultdict
from collections.abc import Mapping

from harness.grouping import grouped
from harness.history.figures import Figure, Figures, strongest
from harness.history.scope import Scope
from harness.records import digest
from harness.results.comparison import weigh


def dead_ends(
    scope: Scope,
    bases: Mapping[str, str | None],
    figures: Mapping[str, Mapping[str, Figures]],
    bests: Mapping[str, Figure],
) -> set[str]:
    """Those of `bases` that are no faster than the best, or than their base, wherever they were timed."""
    archive, table, marks = scope.archive, scope.archive.table, scope.archive.fingerprints()
    # For each shape: its key, the variant's code, and each rival's name and code. Screening decides nothing.
    duels: dict[str, list[tuple[str, str, list[tuple[str, str]]]]] = defaultdict(list)
    for name, base in bases.items():
        for shape in scope.shapes:
            if own := strongest(figures[name][shape.name]):
                rivals = [(best.variant, best.code)] if (best := bests.get(shape.name)) else []
                if base and (former := strongest(figures[base][shape.name])) and former.code:
                    rivals.append((base, former.code))
                duels[name].append((shape.key, own.code, rivals if own.basis.stage != "screen" else []))
    involved = {
        name: [name, *(rival for *_, rivals in own for rival, _ in rivals)]
        for name, own in duels.items()
        if all(rivals for *_, rivals in own)
    }
    keys = {name: digest(ascii([duels[name], *map(marks.get, names)])) for name, names in involved.items()}
    memo = archive.registry.memo(("dead ends", scope.device), [archive.problem.reference, scope.period])
    pending = [name for name, key in keys.items() if memo.get(key) is None]
    wanted = archive.variants.among({other for name in pending for other in involved[name]}) & table.timed
    wanted &= scope.on(scope.shapes) & ~table.labels("stage").among(["screen"])
    wanted &= table.labels("reference").among([archive.problem.reference])
    rows = grouped(table.rows(wanted), lambda row: (row.shape_args, row.variant, row.code))

    def loses(name: str, key: str, code: str, rivals: list[tuple[str, str]]) -> bool:
        found = (weigh(rows[key, *rival], rows[key, name, code], (rival[0], name)) for rival in rivals)
        return any(comparison.verdict in ("slower", "same") for comparison in found)

    for name in pending:
        memo.put(keys[name], all(loses(name, *duel) for duel in duels[name]))
    memo.save()
    return {name for name, key in keys.items() if memo.get(key)}
