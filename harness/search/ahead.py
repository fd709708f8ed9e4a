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
        self._pool, self._job = (
            target,
            Job(candidate, shape, "check", fresh_seed(), tests=tests, is_ahead=True),
        )
        self._began = time.monotonic()
        self._ended: float | None = None
        self.start()

    @property
    def seconds(self) -> float:
        """That it has taken so far. A finalist's first round will take about as long."""
        return (self._ended or time.monotonic()) - self._began

    def run(self) -> None:
        with contextlib.suppress(Exception):  # confirming meets any real fault
            list(self._pool.evaluate([self._job]))
        self._ended = time.monotonic()


def file_ahead(target: Target, variant: Variant, job: Job, row: Row) -> Ahead | None:
    """Starts on the file as written, if this leading trial of it shows that confirming will be slow."""
    has_a_list = not variant.allows(job.shape, {})  # an autotuner's, all of which it then compiles
    untried = () if has_a_list else job.tests[len(row.details.get("tests", ())) :]
    if variant.serves(job.shape, {}) and (has_a_list or untried or "stand_in" in row.details):
        return Ahead(target, variant.render(job.shape, {}), job.shape, untried)
    return None
