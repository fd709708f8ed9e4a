"""A program that imports a submission that has never run here, and prints the log of its effects.

Nothing is built, written or started: an attempt is noted, and ends the import.
"""

import json
import os
import runpy
import sys
from pathlib import Path
from types import FrameType
from unittest import mock

from harness.worker.effects.hooks import Event, listen
from harness.worker.effects.log import EffectLog
from harness.worker.effects.own_code import MODULE
from harness.worker.verify.isolation import Isolation


class _Refused(BaseException):
    """Not an Exception, so that the submission's own handlers let it through."""


def main(path: Path) -> dict[str, object]:
    sys.dont_write_bytecode = True
    source, folder = path.read_text(encoding="utf-8"), os.getcwd()
    sys.path.insert(0, folder)
    if "cpp_extension" in source:
        stand_in = mock.MagicMock()
        mock.patch.multiple("torch.utils.cpp_extension", load_inline=stand_in, load=stand_in).start()
        mock.patch("ctypes.CDLL").start()

    def refuse(event: Event) -> None:
        is_outside = event.subject != os.devnull and not os.path.abspath(event.subject).startswith(folder)
        acts = event.kind in ("run", "connect") or (
            event.kind in ("write", "append", "remove") and is_outside
        )
        # A library that is being imported may look for its compiler, or fill its cache.
        if acts and not any(map(_imports_a_library, event.callers())):
            refused.append(("file", ""))
            raise _Refused

    refused: list[tuple[str, str]] = []
    log = EffectLog(source, isolation := Isolation())
    listen(refuse)
    try:
        with isolation.inside():
            runpy.run_path(str(path), run_name=MODULE)
        is_whole = True
    except BaseException:
        is_whole = False
    log.end_import()
    return {"is_whole": is_whole, "effects": [*log.entries(), *refused]}


def _imports_a_library(frame: FrameType) -> bool:
    ours = (MODULE, __name__, "__main__")
    return frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") not in ours


if __name__ == "__main__":
    print(f"\n{json.dumps(main(Path(sys.argv[1])))}", file=sys.__stdout__, flush=True)
    os._exit(0)
