"""Which variants were shown to gain nothing, by the test that `compare` applies."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from harness.history.figures import Figure, Figures, strongest
from harness.history.period import Period
from harness.records import Shape, digest
from harness.results.archive import Archive
from harness.results.comparison import weigh
from harness.results.rows import Row


def dead_ends(
    archive: Archive,
    device: str,
    shapes: Sequence[Shape],
    period: Period,
    bases: Mapping[str, str | None],
    figures: Mapping[str, Mapping[str, Figures]],
    bests: Mapping[str, Figure],
) -> set[str]:
    """Those of `bases` that are no faster than the best, or than their base, wherever they were timed."""
    table, marks = archive.table, archive.fingerprints()
    # For each shape: its key, the variant's code, and each rival's name and code. Screening decides nothing.
    duels: dict[str, list[tuple[str, str, list[tuple[str, str]]]]] = defaultdict(list)
    for name, base in bases.items():
        for shape in shapes:
            if own := strongest(figures[name][shape.name]):
                rivals = (
                    [(best.rows[0].variant, best.rows[0].code)] if (best := bests.get(shape.name)) else []
                )
                if base and (former := strongest(figures[base][shape.name])) and former.code:
                    rivals.append((base, former.code))
                duels[name].append((shape.key, own.code, rivals if own.basis.stage != "screen" else []))
    involved = {
        name: [name, *(rival for *_, rivals in own for rival, _ in rivals)]
        for name, own in duels.items()
        if all(rivals for *_, rivals in own)
    }
    keys = {name: digest(ascii([duels[name], *map(marks.get, names)])) for name, names in involved.items()}
    memo = archive.registry.memo(("dead ends", device), [archive.problem.reference, period])
    pending = [name for name, key in keys.items() if memo.get(key) is None]
    wanted = archive.variants.among({other for name in pending for other in involved[name]}) & table.timed
    wanted &= archive.on(device, shapes) & period.covers(table) & ~table.labels("stage").among(["screen"])
    rows: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in table.rows(wanted & table.labels("reference").among([archive.problem.reference])):
        rows[row.shape_args, row.variant, row.code].append(row)

    def loses(name: str, key: str, code: str, rivals: list[tuple[str, str]]) -> bool:
        found = (weigh(rows[key, *rival], rows[key, name, code], (rival[0], name)) for rival in rivals)
        return any(comparison.verdict in ("slower", "same") for comparison in found)

    for name in pending:
        memo.put(keys[name], all(loses(name, *duel) for duel in duels[name]))
    memo.save()
    return {name for name, key in keys.items() if memo.get(key)}
