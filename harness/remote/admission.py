"""What is learnt of a candidate without the card, before it takes a slot in an upload. Slots are scarce."""

import contextlib
import re
from typing import Literal, NamedTuple

from harness.assemble.dispatch import Dispatch
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.project import Project
from harness.records import Candidate, Shape
from harness.remote.bisect import Slot
from harness.remote.series import Series
from harness.submit.checks import quick_checks
from harness.submit.without_card import (
    ASKS_FOR_THE_CARD,
    Unreached,
    applies,
    check_without_card,
    unreached_without_card,
)
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant

# These are about a file's header and its board, which the upload as a whole answers for.
_RULES_OF_THE_UPLOAD = ("directive", "name", "gpu", "deadline", "leaderboard")


class Admission(NamedTuple):
    """A deferred candidate would run, but gets a slot only when no other is admitted. A ban rejects
    every configuration of its variant."""

    action: Literal["admit", "defer", "reject", "ban"]
    reason: str = ""
    fails_to_compile: bool = False


class Gate:
    """It asks each question once, and tells each reason once."""

    def __init__(self, series: Series, dispatch: Dispatch, watches_all: bool) -> None:
        self._series, self._dispatch, self._watches_all = series, dispatch, watches_all
        self.decided: dict[Slot, Admission] = {}
        self._unreached: dict[str, Unreached] = {}

    def is_doubted(self, slot: Slot) -> bool:
        """Its code does not compile for another shape, so it most likely fails here too."""
        failed = (other.code for other, admission in self.decided.items() if admission.fails_to_compile)
        return slot not in self.decided and slot.code in failed

    def action(self, slot: Slot, shape: Shape) -> str:
        if slot not in self.decided:
            admission = self._decide(variant := self._series.project.variant(slot.variant), slot, shape)
            action, reason, _ = admission
            if reason and all(reason != earlier.reason for earlier in self.decided.values()):
                whom = variant.name if action == "ban" else f"a candidate of {variant.name} on {shape.name}"
                verb = {"admit": "warning: admitting", "defer": "deferring"}.get(action, "skipping")
                self._series.observer.note(f"{verb} {whom}: {reason}")
            self.decided[slot] = admission
        return self.decided[slot].action

    def _decide(self, variant: Variant, slot: Slot, shape: Shape) -> Admission:
        series = self._series
        if not all(variant.serves(twin, slot.config) for twin in self._dispatch.alike(shape, series.cases)):
            return Admission("reject")
        if series.remote.force:
            return Admission("admit")
        return admit_candidate(series.project, series.gpu, variant.render(shape, slot.config), shape)

    def unreached(self, variant: Variant, shape: Shape) -> set[str]:
        """The knobs that make no difference there."""
        series, known = self._series, self._unreached
        if variant.label not in known:
            known[variant.label] = {}
            # It takes seconds for each variant, and the question has not been asked yet.
            is_worth_it = self._watches_all or re.search(ASKS_FOR_THE_CARD, variant.source)
            if is_worth_it and variant.knobs and applies(series.gpu, variant.source):
                with contextlib.suppress(UserError):  # no torch, or a reference that needs the card
                    known[variant.label] = unreached_without_card(
                        series.project, variant, series.cases, series.gpu
                    )
        return known[variant.label].get(shape.name, set())


def admit_candidate(project: Project, gpu: str, candidate: Candidate, shape: Shape) -> Admission:
    variant = project.variant(candidate.label)
    if row := project.index.blocking_failure(variant, shape, candidate.config, gpu):
        return Admission("reject", f"it was recorded as {row.status} on {row.device}")
    upload = Upload(project.problem.leaderboard, gpu, "benchmark", candidate.source)
    for diagnostic in quick_checks(project, upload, [variant]):
        if diagnostic.blocks and diagnostic.rule not in _RULES_OF_THE_UPLOAD:
            return Admission("ban", str(diagnostic))
    if not applies(gpu, candidate.source):
        return Admission("admit")
    (result,) = check_without_card(project, candidate, [shape], gpu)
    message = SourceMap.of(candidate.source, [variant]).translated(result.message)
    if result.failed:
        reason = f"it fails without the card: {result.status}: {message}"
        return Admission("reject", reason, fails_to_compile=result.status == "compile_error")
    if result.spilling:
        return Admission("defer", f"registers spill to memory in {', '.join(result.spilling)}")
    return Admission("admit", message and f"its answer could not be checked first: {message}")
