"""A history's tallies and bests, remembered until the rows or files that they come from change."""

from collections.abc import Mapping, Sequence

from harness.history.figures import Basis, Figure
from harness.history.notes import Notes
from harness.history.period import Period, PeriodIndex
from harness.history.tallies import Tally, tally
from harness.records import Shape, digest
from harness.results.archive import Archive
from harness.results.ranking import best
from harness.results.result import STRENGTH, mean_latency
from harness.variants.copies import original_name

_VARIANTS_AT_ONCE = 250


def tallies_and_bests(
    archive: Archive, device: str, shapes: Sequence[Shape], period: Period, notes: Mapping[str, Notes]
) -> tuple[dict[str, Tally], dict[str, Figure]]:
    """By variant, and by shape."""
    problem, fingerprints = archive.problem, archive.fingerprints()
    facts = problem.reference, problem.ranking_by, problem.shapes, archive.outdated_dependencies
    # Periods share one memo, since `--since 3d` is another period each time.
    subject = "figures", device, [shape.name for shape in shapes], any(period)
    memo = archive.registry.memo(subject, [facts, period, list(archive.retirements.files.values())])
    texts = {name: note.outline.source_hash if note.outline else note.file for name, note in notes.items()}
    keys = {
        name: f"{name} {fingerprints.get(name)} {texts[name]} {texts.get(original_name(note.header))}"
        for name, note in notes.items()
    }
    if (bests := memo.get(whole := digest(ascii(keys)))) is None:
        found = ((shape.name, _best(archive, device, shape, period)) for shape in shapes)
        bests = memo.put(whole, {name: figure for name, figure in found if figure})
    pending = [name for name, key in keys.items() if memo.get(key) is None]
    for start in range(0, len(pending), _VARIANTS_AT_ONCE):
        archive.registry.make_room()
        index = PeriodIndex(archive.index_of(names := pending[start : start + _VARIANTS_AT_ONCE]), period)
        for name in names:
            memo.put(keys[name], tally(index, device, shapes, name, index.of_variant(name)))
    archive.registry.make_room()
    memo.save()
    return {name: memo.get(key) for name, key in keys.items()}, bests


def _best(archive: Archive, device: str, shape: Shape, period: Period) -> Figure | None:
    """Weaker evidence is most of the rows, so it is indexed only where there is no stronger."""
    archive.registry.make_room()
    timed = archive.table.timed & archive.on(device, [shape])
    for strength in sorted(set(STRENGTH.values())):
        stages = [stage for stage in STRENGTH if STRENGTH[stage] == strength]
        index = archive.index(timed & archive.table.labels("stage").among(stages))
        if (result := best(PeriodIndex(index, period), device, shape)) and result.rows[0].stage in stages:
            basis, version = Basis(result.rows[0].stage, result.rows[0].protocol), result.variant.version
            return Figure(mean_latency(result.rows), basis, not version, result.config, result.rows, version)
    return None
