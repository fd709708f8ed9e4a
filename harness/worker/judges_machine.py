"""Noticing what a file asks of the judge's machine, which this one would answer differently."""

import os
import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from harness.worker.findings import Findings
from harness.worker.own_code import is_own_frame

_GPU_LIBRARY = re.compile(r"lib(?:amd|hip|roc|hsa|cu|nv)")
_NAMES_A_PATH = ("open", "os.listdir", "os.scandir", "os.mkdir", "glob.glob")
_WORDS_SHOWN = 4


class JudgesMachine:
    def __init__(self, folders: Sequence[str], findings: Findings) -> None:
        """`folders` are those that the judge has."""
        self._lacking = tuple(folder for folder in folders if not os.path.isdir(folder))
        self._findings = findings
        self.is_in_the_file = False

    def install(self) -> None:
        stat = os.stat

        def noted_stat(path: Any, *args: Any, **kwargs: Any) -> os.stat_result:
            self._hear("open", (path,))  # Python announces no `stat`, on which `exists` rests
            return stat(path, *args, **kwargs)

        for ability in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            ability.add(noted_stat)
        os.stat = noted_stat
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if not self.is_in_the_file:
            return
        if event in _NAMES_A_PATH and str(args[0]).startswith(self._lacking) and self._is_the_files_call():
            self._findings.unanswered.append(f"the judge's {args[0]}")
        elif event == "ctypes.dlopen" and _GPU_LIBRARY.match(os.path.basename(str(args[0]))):
            self._findings.unanswered.append(f"the library {args[0]}")
        elif event in ("subprocess.Popen", "os.system") and self._is_the_files_call():
            command = args[0] if event == "os.system" else args[1]
            words = (
                os.fsdecode(command).split() if isinstance(command, str | bytes) else list(map(str, command))
            )
            self._findings.unanswered.append(f"the command `{' '.join(words[:_WORDS_SHOWN])}`")
            # It is meant for a machine that is thrown away, and may install or delete things.
            raise PermissionError("a check without the card runs no other program")

    def _is_the_files_call(self) -> bool:
        """Directly, through the standard library, or in a thread that runs nothing but that."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            name = frame.f_globals.get("__name__", "")
            if name != __name__ and name.partition(".")[0] not in sys.stdlib_module_names:
                return is_own_frame(frame)
        return True
