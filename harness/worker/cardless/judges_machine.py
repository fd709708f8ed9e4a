"""Noticing what a file asks of the judge's machine, which this one would answer differently."""

import os
import re
from collections.abc import Sequence

from harness.worker.cardless.findings import Findings
from harness.worker.effects.hooks import Event, announce_stat, listen

_GPU_LIBRARY = re.compile(r"lib(?:amd|hip|roc|hsa|cu|nv)")
_NAMES_A_PATH = ("read", "write", "append", "look")
_WORDS_SHOWN = 4


def watch_the_machine(judges_folders: Sequence[str], findings: Findings) -> None:
    lacking = tuple(folder for folder in judges_folders if not os.path.isdir(folder))

    def hear(event: Event) -> None:
        kind, subject, _ = event
        if not findings.is_in_the_file:
            return
        if kind in _NAMES_A_PATH and subject.startswith(lacking) and event.is_own:
            findings.unanswered.append(f"the judge's {subject}")
        elif kind == "load" and _GPU_LIBRARY.match(os.path.basename(subject)):
            findings.unanswered.append(f"the library {subject}")
        elif kind == "run" and event.is_own:
            findings.unanswered.append(f"the command `{' '.join(subject.split()[:_WORDS_SHOWN])}`")
            # It is meant for a machine that is thrown away, and may install or delete things.
            raise PermissionError("a check without the card runs no other program")

    announce_stat()
    listen(hear)
