"""The one check that a candidate passes before it takes a seat in an upload. Seats are scarce."""

from harness.kernelbot.client import Upload
from harness.records import Candidate, Device, Shape
from harness.search.seating import Ruling
from harness.workflows.preflight import preflight
from harness.workflows.project import Project

# The rest are about a file's header and its board, which the upload as a whole answers for.
_RULES_OF_A_PART = ("size", "syntax", "stream", "kernelguard")


def gate(project: Project, device: Device, candidate: Candidate, shape: Shape) -> Ruling:
    """`device` has KernelBot's name for the GPU, and its kind and architecture."""
    variant = project.registry.find(candidate.variant)
    if row := project.ledger.objection(variant, shape, candidate.config, device.name):
        return Ruling("reject", f"it was recorded as {row.status} on {row.device}")
    upload = Upload(project.problem.leaderboard, device.name, "benchmark", candidate.source)
    for objection in preflight(project, upload, [variant], dry_run=True):
        if objection.blocks and objection.rule in _RULES_OF_A_PART:
            return Ruling("ban", str(objection))
    return Ruling("admit")
