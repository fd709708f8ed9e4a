"""Putting saved reports into the store, each once."""

import contextlib
import functools
import subprocess
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from harness.errors import UserError
from harness.grouping import grouped
from harness.importer.files import Found
from harness.importer.linking import Link, Linker
from harness.importer.rows import Attribution, findings_of, hash_of, left_out, row_of
from harness.kernelbot.gpus import GPUS, gpu_of_model, spell_gpu
from harness.kernelbot.report import Report
from harness.kernelbot.rules import client_directives
from harness.project import Project
from harness.public import Record, computed
from harness.records import canonical_json
from harness.results.rows import UNLINKED, Row
from harness.variants.variant import Variant

TABLE_RUN = "imported-table-"  # what the runs of a table's rows start with
ReportOutcome = Literal["added", "linked", "present"]


class NothingToKeepError(UserError):
    """A sound report that gives no row, such as one of tests that passed."""


@dataclass(frozen=True)
class TakenReport(Record):
    path: Path
    line: int
    outcome: ReportOutcome
    stored: list[Row] = field(repr=False)  # its rows, as they now stand in the store
    added: int = field(repr=False)
    linked_by: str | None
    notes: list[str]

    run = computed[str](lambda self: self.stored[0].run)
    device = computed[str](lambda self: self.stored[0].device)
    variant = computed[str | None](lambda self: next((row.variant for row in self.stored if row.code), None))
    rows = computed[int](lambda self: len(self.stored))


class ReportImporter:
    def __init__(self, project: Project, linker: Linker, gpu: str | None) -> None:
        self.project, self.index, self.linker = project, project.index, linker
        self._gpu = spell_gpu(gpu or "", project.problem.gpus)
        self._stored = {
            row.id: row for row in self.index.rows if row.stage == "imported" or row.run.startswith(TABLE_RUN)
        }
        self._changed: set[str] = set()
        self.saved_at = functools.cache(_saved_at)

    def take(self, log: Found, report: Report, alone: bool) -> TakenReport:
        """Raises UserError with the reason if the report gives this problem no row."""
        problem, path = self.project.problem, log.path
        if report.leaderboard and report.leaderboard.lower() != problem.leaderboard.lower():
            raise UserError(f"is from the leaderboard {report.leaderboard}, not {problem.leaderboard}")
        findings, strangers = findings_of(report, problem)
        if strangers and not findings:
            raise UserError(f"`{strangers[0]}` is no case of {problem.name}")
        if not findings:
            raise NothingToKeepError("this report holds no time, score or failure")
        notes = left_out(strangers, problem)
        notes += [
            f"no heading of the judge's gives the mode; read as {mode}" for mode in report.guessed_modes
        ]
        if report.score_us and not report.ranked:
            notes.append("its score is not ranked: no passing secret run is shown")
        if report.unread_time:
            notes.append(f"its time {report.unread_time!r:.40} is not ISO 8601; took the file's date")
        link = self.linker.link(log, report.file_name)
        variant, place = link.variant, {"log": self.short(path), "line": report.line}
        unlinked = Attribution({"variant": f"{UNLINKED}{path.name}{'' if alone else f':{report.line}'}"})
        device = self.device(report.gpu, report.environment.get("gpu", ""), variant, notes)
        columns: dict[str, Any] = {"stage": "imported", "time": report.time or self.saved_at(path)}
        columns |= {"environment": report.environment, "submission_id": report.submission_id}
        rows = []
        for finding in findings:
            code = Attribution.to(variant, finding.shape, {}) if variant else unlinked
            rows.append(row_of(self.index, finding, code, place, device=device, **columns))

        def identified(salt: str) -> list[Row]:
            """An id covers one section, so rows pasted from a log are known to be that log's."""
            scope = (problem.name, device, report.submission_id, report.time, salt)
            ids = [hash_of((scope, part.evidence, part.protocol, part.shape.key)) for part in findings]
            run = f"imported-{hash_of(sorted(ids))}"
            return [row._replace(id=key, run=run) for key, row in zip(ids, rows, strict=True)]

        rows = identified(salt="")
        if variant and (rival := self._rival(rows)):
            same_log = rival.details.get("log") == place["log"]
            if link.by == "source" or (same_log and link.by != "option"):
                # A variant is often a copy of its base, pasted rows and all.
                notes.append(f"these rows stay with {rival.variant}, which had them first")
                link = Link(None)
            elif not same_log:
                notes.append(f"{rival.variant} has a report with the very same figures")
                rows = identified(salt=variant.name)
        return self.keep(path, rows, link, notes)

    def save(self, reports: list[TakenReport]) -> list[TakenReport]:
        """Returns them as they now stand, since a later report may have linked an earlier one's rows."""
        runs = grouped(self._stored.values(), lambda row: row.run)
        for run in sorted(self._changed):
            self.index.store.put_run(run, runs[run])
        return [
            replace(taken, stored=[self._stored.get(row.id, row) for row in taken.stored])
            for taken in reports
        ]

    def keep(self, path: Path, rows: list[Row], link: Link, notes: list[str]) -> TakenReport:
        """Adds the rows that are new, and moves the others to the linked variant."""
        added = moved = 0
        for row in rows:
            if old := self._stored.get(row.id):
                if not link.variant or old.variant == row.variant:
                    continue
                if old.code and not moved:
                    notes.append(f"moved from {old.variant}")
                extra = canonical_json({**row.details, "links": old.details.get("links", 0) + 1})
                row = row._replace(run=old.run, time=old.time, sequence=old.sequence, extra=extra)
                moved += 1
            else:
                row, added = self.index.dated(row), added + 1
            self._stored[row.id] = row
            self._changed.add(row.run)
        if (added or moved) and link.variant:
            self.index.store.keep_source(link.variant.source)
        if link.doubt and not self._stored[rows[0].id].code:
            notes.append(link.doubt)
        outcome: ReportOutcome = "added" if added else "linked" if moved else "present"
        return TakenReport(path, rows[0].details["line"], outcome, rows, added, link.by, notes)

    def _rival(self, rows: list[Row]) -> Row | None:
        """One of these rows that the store already gives to another variant."""
        stored = filter(None, (self._stored.get(row.id) for row in rows))
        others = (old for old in stored if old.variant != rows[0].variant)
        return next((old for old in others if self.index.registry.get(old.variant)), None)

    def device(self, named: str, card: str, variant: Variant | None, notes: list[str]) -> str:
        """From KernelBot's name for it, or else the card's own, where the file gives them."""
        gpus = self.project.problem.gpus
        stated, model = spell_gpu(named, gpus), gpu_of_model(card)
        # One model may serve under several names, such as B200, B200_Nebius and NVIDIA.
        if not stated and not (self._gpu.startswith(model) or self._gpu == "NVIDIA"):
            stated = model
        if stated and self._gpu not in ("", stated):
            notes.append(f"it says that it ran on {stated}, so --gpu does not apply")
        if device := stated or self._gpu:
            if device not in (*GPUS, *gpus):
                notes.append(f"{device} is not among KernelBot's GPUs ({', '.join(GPUS)})")
            return device
        directed = client_directives(variant.source).get("gpu", []) if variant else []
        for names, source in ((directed, "its variant's directive"), (gpus, "harness.yml")):
            if len(names) == 1:
                notes.append(f"it names no GPU; took {spell_gpu(names[0], gpus)} from {source}")
                return spell_gpu(names[0], gpus)
        raise UserError("does not say which GPU it ran on; pass --gpu G")

    def short(self, path: Path) -> str:
        """The store gets committed, so it should not hold the layout of somebody's home folder."""
        root = self.project.workspace.root
        return path.relative_to(root if path.is_relative_to(root) else path.parent.parent).as_posix()


def _saved_at(log: Path) -> datetime:
    """Git's date if it has the file as it stands, since every clone has another modification time."""

    def git(*words: str) -> str:
        command = ["git", "--literal-pathspecs", *words, "--", log.name]
        return subprocess.run(command, cwd=log.parent, capture_output=True, check=True).stdout.decode()

    with contextlib.suppress(OSError, subprocess.CalledProcessError, ValueError):
        committed, _, content = git("log", "-1", "--format=%at", "--raw", "--no-abbrev").partition("\n")
        if git("hash-object", "--no-filters").strip() in content.split():
            return datetime.fromtimestamp(int(committed), UTC)
    return datetime.fromtimestamp(log.stat().st_mtime, UTC)
