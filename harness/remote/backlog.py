"""The suspects of failures that left no trace, in groups. They outlive the run, in one small file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from harness.errors import UserError
from harness.files import write_atomically
from harness.remote.bisect import Attribution, Slot

_UNTRACEABLE = ("timeout", "runtime_error")  # a suspect that ends so is taken for the culprit


class Backlog:
    def __init__(self, path: Path, is_current: Callable[[Slot], bool]) -> None:
        """`is_current` is false of a slot whose variant has changed, or that has been measured since."""
        self._path, self._is_current = path, is_current
        try:
            saved = json.loads(path.read_bytes()) if path.exists() else {"suspects": []}
            self.suspects = [[Slot(**slot) for slot in group] for group in saved["suspects"]]
        except (ValueError, TypeError, KeyError):
            raise UserError("is not a readable backlog; delete it, which loses no result", path) from None
        self.suspects = _only(self.suspects, is_current)

    def update(self, uploaded: Sequence[Slot], finding: Attribution) -> None:
        """Doing this twice, as a restart may, is the same as doing it once."""
        solved = {slot.incident for slot, result in finding.results.items() if result.status in _UNTRACEABLE}
        earlier = _only(self.suspects, lambda slot: slot not in uploaded and slot.incident not in solved)
        self.suspects = _only([*finding.suspects, *earlier], self._is_current)
        saved = {"suspects": [list(map(asdict, group)) for group in self.suspects]}
        write_atomically(self._path, json.dumps(saved).encode())


def _only(groups: Sequence[Sequence[Slot]], wanted: Callable[[Slot], bool]) -> list[list[Slot]]:
    return [kept for group in groups if (kept := list(filter(wanted, group)))]
