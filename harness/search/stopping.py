"""When a race stops. Every command's rule is here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.results.comparison import difference, shared_rounds
from harness.results.result import Result, mean_latency
from harness.results.rows import Row
from harness.results.verdict import FEWEST_PAIRS, FEWEST_RUNS, MARGIN, NOISY

# Whether an undecided difference between the leader and a rival is worth more rounds.
Question = Callable[[Result, Result], bool]


@dataclass(frozen=True)
class StoppingRule:
    matters: Question
    seconds: float = math.inf
    fewest_rounds: int = FEWEST_PAIRS  # these are run however long they take
    most_rounds: float = 20  # for one pair of entrants, while the machine is quiet
    fewest_noisy_rounds: int = 0  # for a rival whose few rounds agree, and so may all have been disturbed
    most_noisy_rounds: float = 20  # the same, once it is not. `is_too_long` bounds the whole race
    admits_late: bool = True  # one that the first round had no time for
    ends_at: Callable[[Row], bool] = lambda row: False  # by default, whoever fails is merely out

    def is_open(self, leader: Result, rival: Result, noise: float) -> bool:
        """Whether these two need another round. `noise` is that of the noisiest entrant."""
        rounds, is_noisy = shared_rounds(leader.rows, rival.rows), noise > NOISY
        if rounds < self.fewest_rounds:
            return True
        if rounds >= (self.most_noisy_rounds if is_noisy else self.most_rounds):
            return False
        may_all_be_disturbed = rival.noise <= NOISY and _quietest(rival) < _quietest(leader) * noise * NOISY
        if is_noisy and may_all_be_disturbed and rounds < self.fewest_noisy_rounds:
            return True
        estimate = difference(leader.rows, rival.rows)
        return not (estimate and estimate.is_decided) and self.matters(leader, rival)

    def is_too_long(self, rounds: int) -> bool:
        """Each change of leader opens other pairs, so the race as a whole has a limit too."""
        return rounds >= self.most_noisy_rounds + self.fewest_rounds

    def is_out_of_time(self, rounds: int, elapsed_s: float, next_round_s: float) -> bool:
        return rounds >= self.fewest_rounds and elapsed_s + next_round_s > self.seconds


def may_be_faster(leader: Result, rival: Result) -> bool:
    return _ratio(leader, rival) < 1 - MARGIN


def may_be_faster_or_show_a_gain(leader: Result, rival: Result) -> bool:
    """The gain over the leader's own file as written is what the user of a search wants to know."""
    is_its_file = rival.is_as_written and rival.variant is leader.variant
    return may_be_faster(leader, rival) or (is_its_file and _ratio(leader, rival) > 1 + MARGIN)


def _ratio(leader: Result, rival: Result) -> float:
    """By the means. If a busy host has disturbed some of the rounds, by the quietest too."""
    ratio = mean_latency(rival.rows) / mean_latency(leader.rows)
    is_noisy = max(leader.noise, rival.noise) > NOISY
    return min(ratio, _quietest(rival) / _quietest(leader)) if is_noisy else ratio


def _quietest(result: Result) -> float:
    return min(row.latency_us or 0.0 for row in result.rows)


def on_the_judge(rule: StoppingRule) -> StoppingRule:
    """Each upload is a run of its own, on another machine. Only the quota limits them."""
    unlimited = replace(rule, seconds=math.inf, most_rounds=math.inf, most_noisy_rounds=math.inf)
    return replace(unlimited, fewest_rounds=FEWEST_RUNS)


def any_failure(row: Row) -> bool:
    return row.status != "ok"


TUNE = StoppingRule(may_be_faster_or_show_a_gain, most_rounds=10, fewest_noisy_rounds=5)
TRY = StoppingRule(may_be_faster, seconds=60, ends_at=lambda row: any_failure(row) and not row.ran_short)
COMPARE = StoppingRule(
    lambda leader, rival: True, seconds=60, most_rounds=200, most_noisy_rounds=200, ends_at=any_failure
)


def until_it_keeps_up(is_behind: Question) -> StoppingRule:
    """For an assembled file against one of its parts."""
    return StoppingRule(is_behind, fewest_rounds=2, most_rounds=10, most_noisy_rounds=10, ends_at=any_failure)
