"""How much a shape's search may spend, and how variants share it."""

import math
import time
from dataclasses import dataclass

DEFAULT_SECONDS = 120.0
DEFAULT_SUBMISSIONS = 6  # an hour's quota on most boards
HOPELESS = 1.25  # times the best so far, beyond which a trial takes few samples
_SCREENING_SHARE = 0.65  # the rest is for confirming
_LEAST_SCREENING_SHARE = 0.5  # if confirming is known to be slow
_OVERTIME = 0.25  # of the time, for a race that is still open
_LEAST_PROMISE = 0.02
_LEAST_PATIENCE, _PATIENCE_PER_KNOB = 24, 5


@dataclass(frozen=True)
class Budget:
    """Whichever runs out first ends the search."""

    trials: int | None = None
    seconds: float | None = None
    patience: float = math.inf  # trials in a row that gain nothing

    @classmethod
    def until_it_stalls(cls, knobs: int) -> "Budget":
        return cls(patience=max(_LEAST_PATIENCE, _PATIENCE_PER_KNOB * knobs))

    def start(self, spent_s: float = 0.0) -> "Deadline":
        """What was spent on starting up takes at most half of the time."""
        unset = DEFAULT_SECONDS if self.trials is None else math.inf
        seconds = unset if self.seconds is None else self.seconds
        return Deadline(time.monotonic(), max(seconds - spent_s, seconds / 2), self.trials)


@dataclass(frozen=True)
class Deadline:
    started: float
    seconds: float
    trials: int | None

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.started

    @property
    def left_s(self) -> float:
        return self.seconds - self.elapsed_s

    @property
    def left_with_overtime_s(self) -> float:
        return self.seconds * (1 + _OVERTIME) - self.elapsed_s

    def screening_s(self, confirming_s: float) -> float:
        """When screening ends, given what a first round of confirming is thought to take."""
        least, most = self.seconds * _LEAST_SCREENING_SHARE, self.seconds * _SCREENING_SHARE
        return min(max(self.seconds - confirming_s, least), most)

    def allows_trial(
        self, started: int, finished: int, confirming_s: float = 0.0, first_s: float = 0.0
    ) -> bool:
        """Trials under way take turns on the device, so a new one starts only after their time too.

        Early on, that time is overestimated, so a refusal holds only until the next trial finishes.
        `first_s` is what the first trial took if it ran alone, which says nothing of the pace.
        """
        begun, done = (count - bool(first_s) for count in (started, finished))
        due_s = first_s + (self.elapsed_s - first_s) * (begun / done if done else 1)
        in_time = not started or due_s < self.screening_s(confirming_s)
        return in_time and (self.trials is None or started < self.trials)


def promise(own_best_us: float, overall_best_us: float, measured: int) -> float:
    """A variant's share of the trials, where the leader's is 1.

    Being behind counts for little at first, since a default can be far from a variant's best,
    and for more with every trial that fails to close the gap.
    """
    if math.isinf(own_best_us):
        return max(1 / (1 + measured), _LEAST_PROMISE)
    sharpness = min(1 + measured / 4, 10)
    return max(math.pow(overall_best_us / own_best_us, sharpness), _LEAST_PROMISE)
