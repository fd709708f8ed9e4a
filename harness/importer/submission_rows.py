"""One of the user's submissions on the server, as rows of the file whose code it holds."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import NamedTuple

from harness.errors import UserError
from harness.files import write_atomically
from harness.importer.rows import Attribution, Finding, findings_of, left_out, submission_rows
from harness.kernelbot.client import SubmitMode, Upload
from harness.kernelbot.gpus import spell_gpu
from harness.kernelbot.outcome import read_outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import Json, mapping, parse_time, polled_runs, text_of
from harness.kernelbot.rules import client_directives
from harness.project import Project
from harness.records import Config, canonical_json, digest
from harness.results.rows import UNLINKED, WHOLE, Row, valid_text
from harness.variants.sources import Sources
from harness.variants.variant import Variant, load_variant

_FOLDER = "kernelbot"  # among the variants, for code that the user has no file of


@dataclass(frozen=True)
class TakenSubmission:
    id: int
    file_name: str
    variant: str | None
    is_new_variant: bool  # no file had its code
    verdict: str
    score_us: float | None
    rows: int
    notes: list[str]


class _Owner(NamedTuple):
    variant: Variant
    config: Config

    def attribute(self, upload: str, finding: Finding) -> Attribution:
        if finding.shape is not WHOLE:
            return Attribution.to(self.variant, finding.shape, self.config)
        # A score is today's only if the file was sent as it is written.
        source = upload if self.config else self.variant.source_hash
        return Attribution({"variant": self.variant.name, "candidate": upload}, source)


class SubmissionImporter:
    def __init__(self, project: Project, gpu: str | None) -> None:
        self._project, self._index, self._gpu = project, project.index, gpu
        rows = self._index.rows
        self.stored = {row.submission_id for row in rows if row.stage == "judge"}
        self._names: dict[str, str] = {}  # of variants, by the hash of their text and by that of their code
        registry = project.registry
        for variant in filter(None, map(registry.get, registry.sparingly(registry.names))):
            self._learn(variant)
        self._rendered = {row.candidate: row for row in rows if row.code and row.shape}

    def take(self, number: int, receipt: Json) -> TakenSubmission:
        """The variant is written before the rows. After a stop between them, its hash finds it again."""
        code, file_name = receipt.get("code"), valid_text(text_of(receipt, "file_name"))
        code = valid_text(code) if isinstance(code, str) else ""
        text = re.sub(r"\r\n?", "\n", code.removeprefix("\ufeff"))
        when = parse_time(text_of(receipt, "submission_time")) or datetime.now(UTC)
        index, problem, notes = self._index, self._project.problem, list[str]()
        known = len(self._project.registry.paths)
        if owner := self._owner(number, file_name, text, code, when, notes):
            index.store.keep_source(owner.variant.source)
        attribute = partial(owner.attribute, digest(text)) if owner else lambda _: None
        run = f"kernelbot-{digest(canonical_json([problem.name, number]))}"
        name = owner.variant.name if owner else None
        rows: list[Row] = []
        for entry in self._entries(number, receipt, text, file_name, name):
            outcome = read_outcome(entry)
            notes += left_out(findings_of(outcome.report, problem)[1], problem)
            id_scope = run, entry.upload.gpu
            rows += submission_rows(index, entry, outcome, attribute, id_scope, run=run, time=when)
        rows = list({row.id: index.dated(row) for row in rows}.values())
        index.store.put_run(run, rows)
        is_new = len(self._project.registry.paths) > known
        score_us = outcome.report.score_us if outcome.report.ranked else None
        return TakenSubmission(number, file_name, name, is_new, outcome.verdict, score_us, len(rows), notes)

    def _entries(
        self, number: int, receipt: Json, text: str, file_name: str, owner: str | None
    ) -> Iterator[QueueEntry]:
        """One for each GPU that it ran on. The server does not say its mode, but its runs tell."""
        problem, runs = self._project.problem, polled_runs(receipt)
        likely = self._gpu or [*client_directives(text).get("gpu", []), *problem.gpus, "unknown"][0]
        note = {"name": owner or f"{UNLINKED}{file_name or number}", "timeouts_s": dict(problem.timeouts_s)}
        for gpu in dict.fromkeys(run.gpu for run in runs) or [""]:
            modes = {"leaderboard" if run.is_secret else run.mode for run in runs if run.gpu == gpu}
            mode: SubmitMode = "benchmark" if "benchmark" in modes else "test"
            if "leaderboard" in modes or {"test", "benchmark"} <= modes:
                mode = "leaderboard"
            elif any(name.startswith("profile") for name in modes):
                mode = "profile"
            own = [mapping(sent) for sent, run in zip(receipt["runs"], runs, strict=True) if run.gpu == gpu]
            device = spell_gpu(gpu or likely, problem.gpus)
            upload = Upload(problem.leaderboard, device, mode, text, file_name)
            yield QueueEntry("", "", upload, note, submission_id=number, receipt={**receipt, "runs": own})

    def _owner(
        self, number: int, file_name: str, text: str, code: str, when: datetime, notes: list[str]
    ) -> _Owner | None:
        """A file with this text, a measured version or setting of one, one with this code, or a new one."""
        registry = self._project.registry
        registry.make_room()
        if variant := self._variant_with(text):
            return _Owner(variant, {})
        if measured := self._measured_as(text):
            return measured
        stem = re.sub(r"[^\w.-]+", "_", file_name.removesuffix(".py"))[:100]
        names = (f"{_FOLDER}/{number}_{stem}{f'_{copy}' * (copy > 1)}" for copy in count(1))
        name = next(name for name in names if not os.path.lexists(registry.folder / f"{name}.py"))
        path = registry.folder / f"{name}.py"
        try:
            variant = load_variant(name, path, self._project.problem, Sources({path: text}))
        except UserError as error:
            notes.append(f"its code is kept in results/sources/, but is no variant: {error.cause}")
            return None
        if twin := self._variant_with(variant.normalised):
            return _Owner(twin, {})
        write_atomically(path, code.encode())
        os.utime(path, (when.timestamp(), when.timestamp()))  # the lineage follows the order of writing
        registry.paths[name] = path
        self._learn(variant)
        return _Owner(variant, {})

    def _measured_as(self, text: str) -> _Owner | None:
        registry, row = self._project.registry, self._rendered.get(digest(text))
        if not row or not registry.has(row.variant):
            return None
        variant = registry.version(row.variant, row.details.get("source", ""))
        # A knob that is tied to one shape says nothing of the others.
        shapes = registry.problem.shapes
        if variant and all(variant.render(shape, row.knobs).source == text for shape in shapes):
            return _Owner(variant, row.knobs)
        return None

    def _learn(self, variant: Variant) -> None:
        for text in (variant.source, variant.normalised):
            self._names.setdefault(digest(text), variant.name)

    def _variant_with(self, text: str) -> Variant | None:
        return self._project.registry.get(self._names.get(digest(text), ""))
