"""Starting now what confirming will need, beside other work. Only the caches keep anything of it."""

import contextlib
import threading
import time

from harness.records import Candidate, Job, Shape, fresh_seed
from harness.results.rows import Row
from harness.targets.target import Target
from harness.variants.variant import Variant


class Ahead(threading.Thread):
    """Builds with all of torch's headers, makes the slow inputs of the tests, and compiles for them."""

    def __init__(
        self, target: Target, candidate: Candidate, shape: Shape, tests: tuple[Shape, ...] = ()
    ) -> None:
        super().__init__(daemon=True)
        self._pool = target
        self._job = Job(candidate, shape, "check", fresh_seed(), tests=tests, is_ahead=True)
        self._began = time.monotonic()
        self._ended: float | None = None
        self.start()

    @classmethod
    def is_under_way(cls, target: Target) -> bool:
        return any(isinstance(thread, cls) and thread._pool is target for thread in threading.enumerate())

    @property
    def seconds(self) -> float:
        """That it has taken so far. A finalist's first round will take about as long."""
        return (self._ended or time.monotonic()) - self._began

    def run(self) -> None:
        with contextlib.suppress(Exception):  # confirming meets any real fault
            list(self._pool.evaluate([self._job]))
        self._ended = time.monotonic()


def work_ahead(target: Target, variant: Variant, job: Job, row: Row) -> list[Ahead]:
    """Starts whatever this leading trial shows that confirming will be slow at."""
    shape, untried = job.shape, job.tests[len(row.details.get("tests", ())) :]
    written = variant.render(shape, {})
    if variant.allows(shape, {}):
        return [Ahead(target, written, shape, untried)] if untried or "stand_in" in row.details else []
    started = [Ahead(target, job.candidate, shape, untried)] if untried else []
    # As written, it compiles an autotuner's whole list.
    return [*started, Ahead(target, written, shape)] if variant.serves(shape, {}) else started
