"""All that a history's figures depend on, so that they can be kept between commands."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.disk_cache import Memo
from harness.history.notes import Notes
from harness.history.period import Period
from harness.records import Shape, digest
from harness.results.archive import Archive
from harness.variants.copies import original_name


class Scope:
    """One device, some shapes and a period. A variant's key changes with its rows or its file."""

    def __init__(
        self,
        archive: Archive,
        device: str,
        shapes: Sequence[Shape],
        period: Period,
        notes: Mapping[str, Notes],
    ) -> None:
        self.archive, self.device, self.shapes, self.period = archive, device, shapes, period
        fingerprints = archive.fingerprints()
        texts = {name: one.outline.source_hash if one.outline else one.file for name, one in notes.items()}
        self.keys = {
            name: f"{name} {fingerprints[name]} {texts[name]} {texts.get(original_name(note.header))}"
            for name, note in notes.items()
            if name in fingerprints
        }

    def memo(self, subject: str) -> Memo:
        archive, problem, package = self.archive, self.archive.problem, Path(__file__).parents[1]
        paths = sorted(path for part in ("history", "results") for path in package.glob(f"{part}/*.py"))
        code = digest(repr([path.read_bytes() for path in paths]))
        facts = problem.reference, problem.ranking_by, problem.shapes, archive.outdated_dependencies
        # Periods share one file, since `--since 3d` is another period each time.
        which = subject, self.device, [shape.name for shape in self.shapes], any(self.period)
        return archive.registry.memo(
            which, [code, facts, self.period, list(archive.retirements.files.values())]
        )
