"""The one check that a candidate passes before it takes a slot in an upload. Slots are scarce."""

from harness.kernelbot.client import Upload
from harness.project import Project
from harness.records import Candidate, Device, Shape
from harness.remote.batching import Admission
from harness.submit.checks import quick_checks
from harness.submit.without_card import applies, check_without_card
from harness.variants.source_map import SourceMap

# These are about a file's header and its board, which the upload as a whole answers for.
_RULES_OF_THE_UPLOAD = ("directive", "name", "gpu", "deadline", "leaderboard")


def admit_candidate(project: Project, device: Device, candidate: Candidate, shape: Shape) -> Admission:
    """`device` has KernelBot's name for the GPU, and its kind and architecture."""
    variant = project.variant(candidate.label)
    if row := project.index.blocking_failure(variant, shape, candidate.config, device.name):
        return Admission("reject", f"it was recorded as {row.status} on {row.device}")
    upload = Upload(project.problem.leaderboard, device.name, "benchmark", candidate.source)
    for diagnostic in quick_checks(project, upload, [variant]):
        if diagnostic.blocks and diagnostic.rule not in _RULES_OF_THE_UPLOAD:
            return Admission("ban", str(diagnostic))
    if not applies(device.name, candidate.source):
        return Admission("admit")
    (result,) = check_without_card(project, candidate, [shape], device.name)
    message = SourceMap.of(candidate.source, [variant]).translated(result.message)
    if result.failed:
        reason = f"it fails without the card: {result.status}: {message}"
        return Admission("reject", reason, fails_to_compile=result.status == "compile_error")
    if result.spilling:
        return Admission("defer", f"registers spill to memory in {', '.join(result.spilling)}")
    return Admission("admit", message and f"its answer could not be checked first: {message}")
