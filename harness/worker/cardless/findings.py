"""What a job without the card has built, and what it could not do. From those follows who is to blame."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness.toolchains.errors import NotEmulated
from harness.toolchains.triton_launches import Resources

EXTENSION = "its C++ extension"  # in `not_run`
_SHOWN = 3


@dataclass
class Findings:
    kernels: list[dict[str, Any]] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)  # of sources that the run did not reach
    refused: dict[BaseException, tuple[str, str]] = field(default_factory=dict)
    built: set[str] = field(default_factory=set)  # kernels, by the file's names, and NVRTC's sources
    # Whether each compiles with guessed arguments. None, if it was not tried.
    unlaunched: dict[str, bool | None] = field(default_factory=dict)
    not_compiled: list[str] = field(default_factory=list)  # why, for each source that it asked for
    not_run: list[str] = field(default_factory=list)  # work that was skipped, on which an answer may rest
    unanswered: list[str] = field(default_factory=list)  # asked of what is not here, which may steer the file
    stood_in: list[str] = field(default_factory=list)  # calls that the problem's equivalents answered
    with_unchecked_settings: list[str] = field(default_factory=list)  # those of them that were also compiled
    remarks: list[str] = field(default_factory=list)
    only_watches: bool = False  # which lines run, so nothing is compiled
    is_in_the_file: bool = False  # and not in the problem's code, or in ours
    skipped_earlier: int = 0  # how much of `not_run` came before the current call
    on_skip: Callable[[], None] = lambda: None
    _lacks_before: int = field(default_factory=lambda: len(NotEmulated.raised))

    def compiled(self, kernel: Resources, isa: Path) -> None:
        entry = {**asdict(kernel), "spills": kernel.spills, "isa": str(isa)}
        if entry not in self.kernels:
            self.kernels.append(entry)

    def refuse(self, error: BaseException, said: str, kernel: str = "") -> None:
        """An error that the file is given. If its kernel is never built, it counts even if caught."""
        self.refused[error] = said, kernel

    def skip(self, work: str) -> None:
        self.not_run.append(work)
        self.on_skip()

    @property
    def lacks(self) -> list[str]:
        """Each `NotEmulated`, even if the file caught it."""
        return NotEmulated.raised[self._lacks_before :]

    @property
    def what_was_missed(self) -> str:
        """If anything, the file has not met what it would at the judge, and its failure proves nothing."""
        names = list(dict.fromkeys(self.not_run or self.unanswered))
        listed = ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if names[_SHOWN:] else "")
        return (
            listed
            and f"{listed} cannot {'run without the card' if self.not_run else 'be had on this machine'}"
        )

    @contextlib.contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For work whose result the file never sees."""
        records = (self.not_run, self.unanswered, self.stood_in, NotEmulated.raised)
        lengths, on_skip, self.on_skip = list(map(len, records)), self.on_skip, lambda: None
        try:
            yield
        finally:
            self.on_skip = on_skip
            for record, length in zip(records, lengths, strict=True):
                del record[length:]
