"""A target that stays open between calls, so that each is spared the import of torch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from harness.errors import UserError
from harness.project import Project
from harness.records import ELSEWHERE
from harness.targets.emulated import EMULATE
from harness.targets.table import TargetOptions, open_target
from harness.targets.target import Target


class HeldTarget:
    def __init__(self, options: TargetOptions, note: Callable[[str], None]) -> None:
        self.options, self._note = options, note
        self._stack = ExitStack()
        self._open: tuple[Project, Target] | None = None

    @contextmanager
    def use(self, project: Project, for_timing: bool = True) -> Iterator[Target]:
        """It is opened again if the problem has been edited, or an error may have left jobs running."""
        if for_timing and self.options.target == EMULATE:
            raise UserError(f"the target {self.options.target} only checks, and cannot time")
        # Other machines are asked what they have as the link opens, so that is done for every call.
        if self._open and (self._open[0].problem != project.problem or self.options.target in ELSEWHERE):
            self.close()
        try:
            if self._open is None:
                self._open = (
                    project,
                    self._stack.enter_context(open_target(project, self.options, self._note)),
                )
            yield self._open[1]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._open = None
        self._stack.close()
