"""Where each variant came from, and which of them the user worked on last."""

import filecmp
import math
from collections.abc import Mapping

from harness.history.lineage import cycles
from harness.history.notes import Notes
from harness.records import STARTER
from harness.results.archive import Archive
from harness.results.table import Mask
from harness.shipped import shipped_runs, shipped_variants
from harness.variants.bases import find_base
from harness.variants.likeness import infer_bases, moments_of, order_of_writing


def origins_of(
    archive: Archive, notes: Mapping[str, Notes]
) -> tuple[dict[str, str | None], dict[str, float]]:
    """Each base, and the likeness of the inferred ones. A `Base` line decides, even if it says `none`."""
    registry, sorted_names = archive.registry, sorted(notes)
    bases = {name: find_base(name, note.header, sorted_names) for name, note in notes.items()}
    outlines = {name: note.outline for name, note in notes.items() if note.outline}
    first_measured = _seconds(archive, archive.variants.first_places(archive.table.everything))
    times = {name: min(notes[name].saved, first_measured.get(name, math.inf)) for name in outlines}
    shipped = _shipped(archive, notes) & times.keys()
    times |= dict.fromkeys(shipped, 0.0)  # whenever they were copied here, they were written first
    order = order_of_writing(times, {name: outline.size for name, outline in outlines.items()})

    def code_of(name: str) -> str:
        variant = registry.get(name)
        registry.make_room()
        return variant.normalised if variant else ""

    hashes = {name: outlines[name].source_hash for name in order}
    silent = {name for name, outline in outlines.items() if not outline.header.get("base")} - shipped
    inferred = infer_bases(hashes, silent, code_of, registry.memo("likeness"))
    bases |= {name: guess.base for name, guess in inferred.items()}
    for cycle in list(cycles(bases)):  # what an author wrote outranks a guess
        if guessed := next((name for name in cycle if name in inferred), None):
            bases[guessed] = None
            del inferred[guessed]
    return bases, {name: guess.share for name, guess in inferred.items()}


def own_rows(archive: Archive) -> Mask:
    """All but those of the history that comes with the package."""
    return ~archive.table.labels("run").among(shipped_runs())


def last_worked_on(archive: Archive, notes: Mapping[str, Notes]) -> dict[str, int]:
    """For each variant that the user wrote, edited or measured, a number that grows with when that was."""
    times = _seconds(archive, archive.variants.last_places(own_rows(archive)))
    shipped = _shipped(archive, notes)
    for name, note in notes.items():
        if note.outline and note.path and name not in shipped:
            times[name] = max(note.saved, times.get(name, 0.0))
    return moments_of({name: time for name, time in times.items() if name in notes})


def _shipped(archive: Archive, notes: Mapping[str, Notes]) -> set[str]:
    """The variants that came with the package or the problem, and are unchanged."""
    problem = archive.problem
    ours = shipped_variants(problem.name) | ({STARTER: problem.starter} if problem.starter else {})
    paths = {name: note.path for name, note in notes.items() if name in ours and note.outline and note.path}
    return {name for name, path in paths.items() if filecmp.cmp(ours[name], path, shallow=False)}


def _seconds(archive: Archive, places: Mapping[str, int]) -> dict[str, float]:
    times = archive.table.numbers("time")[list(places.values())] / 1e6
    return dict(zip(places, times.tolist(), strict=True))
