"""Noticing what a file asks of the judge's machine, which this one would answer differently."""

import os
import re
from collections.abc import Sequence

from harness.worker.cardless.findings import Findings
from harness.worker.effects.hooks import Event, announce_stat, listen

_GPU_LIBRARY = re.compile(r"lib(?:amd|hip|roc|hsa|cu|nv)")
_NAMES_A_PATH = ("read", "write", "append", "look")
_WORDS_SHOWN = 4


class JudgesMachine:
    def __init__(self, folders: Sequence[str], findings: Findings) -> None:
        """`folders` are those that the judge has."""
        self._lacking = tuple(folder for folder in folders if not os.path.isdir(folder))
        self._findings = findings

    def install(self) -> None:
        announce_stat()
        listen(self._hear)

    def _hear(self, event: Event) -> None:
        kind, subject, _ = event
        if not self._findings.is_in_the_file:
            return
        if kind in _NAMES_A_PATH and subject.startswith(self._lacking) and event.is_own:
            self._findings.unanswered.append(f"the judge's {subject}")
        elif kind == "load" and _GPU_LIBRARY.match(os.path.basename(subject)):
            self._findings.unanswered.append(f"the library {subject}")
        elif kind == "run" and event.is_own:
            self._findings.unanswered.append(f"the command `{' '.join(subject.split()[:_WORDS_SHOWN])}`")
            # It is meant for a machine that is thrown away, and may install or delete things.
            raise PermissionError("a check without the card runs no other program")
