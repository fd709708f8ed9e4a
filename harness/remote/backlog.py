"""Candidates that were uploaded and still have no result. They outlive the run, in one small file."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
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
            saved = json.loads(path.read_bytes()) if path.exists() else {"unmeasured": [], "suspects": []}
            self.unmeasured = [Slot(**slot) for slot in saved["unmeasured"]]
            self.suspects = [[Slot(**slot) for slot in group] for group in saved["suspects"]]
        except (ValueError, TypeError, KeyError):
            raise UserError("is not a readable backlog; delete it, which loses no result", path) from None
        self._keep(is_current)

    def __iter__(self) -> Iterator[Slot]:
        return (slot for group in (self.unmeasured, *self.suspects) for slot in group)

    def as_it_was(self, uploaded: Sequence[Slot]) -> Attribution:
        """For an upload that said nothing of its code: suspects stay suspects, and the others go up again."""
        groups = [group for group in self.suspects if any(slot in uploaded for slot in group)]
        others = [slot for slot in uploaded if not slot.proven and not any(slot in group for group in groups)]
        return Attribution(unmeasured=others, suspects=groups)

    def update(self, uploaded: Sequence[Slot], finding: Attribution) -> None:
        """Doing this twice, as a restart may, is the same as doing it once."""
        self._keep(lambda slot: slot not in uploaded)
        solved = {slot.incident for slot, result in finding.results.items() if result.status in _UNTRACEABLE}
        cleared = [group for group in self.suspects if group[0].incident in solved]
        self.suspects = [group for group in self.suspects if group not in cleared]
        self.unmeasured += [replace(slot, incident="") for group in cleared for slot in group]
        self.unmeasured += [replace(slot, incident="") for slot in finding.unmeasured]
        self.suspects[:0] = map(list, finding.suspects)
        self._keep(self._is_current)
        suspects = [list(map(asdict, group)) for group in self.suspects]
        saved = {"unmeasured": list(map(asdict, self.unmeasured)), "suspects": suspects}
        write_atomically(self._path, json.dumps(saved).encode())

    def _keep(self, wanted: Callable[[Slot], bool]) -> None:
        self.unmeasured = list(filter(wanted, self.unmeasured))
        self.suspects = [kept for group in self.suspects if (kept := list(filter(wanted, group)))]
