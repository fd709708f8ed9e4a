"""One try: the checks of the judge's rules, beside the race here or on the judge."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from harness.kernelbot.client import Upload
from harness.project import Project
from harness.records import digest
from harness.search.try_result import TryResult, try_result
from harness.search.trying import Request, try_edit
from harness.submit.checks import quick_checks
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.variants.source_map import SourceMap

if TYPE_CHECKING:
    from harness.remote.series import Remote


def try_file(
    project: Project, request: Request, where: "HeldTarget | Remote", observer: Observer
) -> TryResult:
    variant = project.variant(request.variant)
    upload = Upload(project.problem.leaderboard, "", "leaderboard", variant.text, variant.path.name)
    source_map = SourceMap.of(variant.text, [variant])  # now, since the user may go on editing
    with ThreadPoolExecutor(1) as thread, _alone(project, observer):
        # KernelGuard takes a second, and needs no device.
        diagnostics = thread.submit(quick_checks, project, upload, [variant])

        def may_keep() -> bool:
            return request.force or not any(found.blocks for found in diagnostics.result())

        if isinstance(where, HeldTarget):
            attempt = try_edit(project, request, where, observer, may_keep)
        else:
            from harness.remote.comparing import try_remotely

            attempt = try_remotely(project, request, where, observer, may_keep)
    objections = [found for found in diagnostics.result() if found.blocks]
    return try_result(project, variant, request.note, attempt, objections, source_map)


def _alone(project: Project, observer: Observer) -> AbstractContextManager[object]:
    """Of two tries at once, each would race a best that the other is about to replace."""
    lock = FileLock(project.workspace.cache() / f"try-{digest(project.problem.name)}.lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        observer.begin("waiting for another try of this problem")
        return lock.acquire()
