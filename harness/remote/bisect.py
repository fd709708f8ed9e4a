"""What one upload of several candidates says about each of them.

The evaluator runs the shapes in order, in one process. A wrong answer or an exception shows on its
own shape. A hang, or a crash before the first result, leaves no trace of who did it. Then nobody is
blamed until one fails in the company of code that is known to work.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.kernelbot.log import CaseResult
from harness.kernelbot.report import FailedRun
from harness.records import Config, Status, digest


@dataclass(frozen=True)
class Slot:
    """A candidate, and the shape that it runs on in an upload."""

    shape: str  # the shape's key
    variant: str
    config: Config = field(compare=False)
    code: str
    proven: bool = field(default=False, compare=False)  # it has passed on the judge before
    incident: str = field(default="", compare=False)  # shared by the suspects of one failure


@dataclass(frozen=True)
class Attribution:
    results: Mapping[Slot, CaseResult] = field(default_factory=dict)
    unmeasured: Sequence[Slot] = ()  # through no fault of their own
    suspects: Sequence[Sequence[Slot]] = ()  # groups, each to run without the others


def bisect(
    slots: Sequence[Slot], results: Mapping[Slot, CaseResult], failure: FailedRun | None
) -> Attribution:
    """`slots` are in the order in which they ran."""
    unproven = [slot for slot in slots if not slot.proven]
    # Importing the file is part of the first case, so a crash there may be anyone's.
    if failure is None or any(result.status != "runtime_error" for result in results.values()):
        return Attribution(results, [slot for slot in unproven if slot not in results])
    if len(unproven) == 1:
        status: Status = "timeout" if failure.status == "timeout" else "runtime_error"
        return Attribution({unproven[0]: CaseResult((), status, message=failure.message)})
    suspects = [slot for slot in unproven if slot.incident]
    if len(suspects) > 1:
        return _split(suspects, len(suspects) // 2, [slot for slot in unproven if not slot.incident])
    incident = digest("".join(slot.code for slot in unproven))
    # The others' build errors wait for their own turn, so the first is by far the likeliest to have crashed.
    cut = 1 if failure.status != "timeout" and not slots[0].proven else len(unproven) // 2
    return _split([replace(slot, incident=incident) for slot in unproven], cut, [])


def _split(suspects: Sequence[Slot], cut: int, bystanders: Sequence[Slot]) -> Attribution:
    return Attribution({}, bystanders, [group for group in (suspects[cut:], suspects[:cut]) if group])
