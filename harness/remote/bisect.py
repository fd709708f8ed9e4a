"""What one upload of several candidates says about each of them.

The evaluator runs the shapes in order, in one process. A wrong answer or an exception shows on its
own shape. A hang, or a crash before the first result, leaves no trace of who did it. Then nobody is
blamed until one fails in the company of code that is known to work.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.kernelbot.log import CaseResult
from harness.kernelbot.report import Failure
from harness.records import Config, Status, digest


@dataclass(frozen=True)
class Seat:
    """A candidate, and the shape that it runs on in an upload."""

    shape: str  # the shape's key
    variant: str
    config: Config = field(compare=False)
    code: str
    proven: bool = field(default=False, compare=False)  # it has passed on the judge before
    incident: str = field(default="", compare=False)  # shared by the suspects of one failure


@dataclass(frozen=True)
class Finding:
    results: Mapping[Seat, CaseResult] = field(default_factory=dict)
    unmeasured: Sequence[Seat] = ()  # through no fault of their own
    suspects: Sequence[Sequence[Seat]] = ()  # groups, each to run without the others


def apportion(seats: Sequence[Seat], results: Mapping[Seat, CaseResult], failure: Failure | None) -> Finding:
    """`seats` are in the order in which they ran."""
    unproven = [seat for seat in seats if not seat.proven]
    # Importing the file is part of the first case, so a crash there may be anyone's.
    if failure is None or any(result.status != "runtime_error" for result in results.values()):
        return Finding(results, [seat for seat in unproven if seat not in results])
    if len(unproven) == 1:
        status: Status = "timeout" if failure.status == "timeout" else "runtime_error"
        return Finding({unproven[0]: CaseResult((), status, message=failure.message)})
    suspects = [seat for seat in unproven if seat.incident]
    if len(suspects) > 1:
        return _split(suspects, len(suspects) // 2, [seat for seat in unproven if not seat.incident])
    incident = digest("".join(seat.code for seat in unproven))
    # The others' build errors wait for their own turn, so the first is by far the likeliest to have crashed.
    cut = 1 if failure.status != "timeout" and not seats[0].proven else len(unproven) // 2
    return _split([replace(seat, incident=incident) for seat in unproven], cut, [])


def _split(suspects: Sequence[Seat], cut: int, bystanders: Sequence[Seat]) -> Finding:
    return Finding({}, bystanders, [group for group in (suspects[cut:], suspects[:cut]) if group])
