"""The one check that a candidate passes before it takes a seat in an upload. Seats are scarce."""

from harness.kernelbot.client import Upload
from harness.project import Project
from harness.records import Candidate, Device, Shape
from harness.remote.batching import Ruling
from harness.submit.checks import preflight
from harness.submit.emulation import applies, emulate
from harness.toolchains.gfx950.source_places import with_places

# The rest are about a file's header and its board, which the upload as a whole answers for.
_RULES_OF_A_PART = ("size", "syntax", "stream", "kernelguard", "imports", "runner", "build")


def gate(project: Project, device: Device, candidate: Candidate, shape: Shape) -> Ruling:
    """`device` has KernelBot's name for the GPU, and its kind and architecture."""
    variant = project.variant(candidate.label)
    if row := project.ledger.objection(variant, shape, candidate.config, device.name):
        return Ruling("reject", f"it was recorded as {row.status} on {row.device}")
    upload = Upload(project.problem.leaderboard, device.name, "benchmark", candidate.source)
    for objection in preflight(project, upload, [variant], dry_run=True):
        if objection.blocks and objection.rule in _RULES_OF_A_PART:
            return Ruling("ban", str(objection))
    if not applies(device.name, candidate.source):
        return Ruling("admit")
    (finding,) = emulate(project, candidate, [shape])
    message = with_places(finding.message, [variant])
    if finding.verdict == "failed":
        return Ruling("reject", f"the gfx950 emulator failed it: {message}")
    if finding.spilling:
        return Ruling("defer", f"registers spill to memory in {', '.join(finding.spilling)}")
    return Ruling("admit", message and f"not checked in the gfx950 emulator: {message}")
