"""The other machine's side: a local target, driven through stdin and stdout.

It ends, and its workers with it, when stdin closes or the driver falls silent.
"""

import base64
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import pickle
import pkgutil
import platform
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from harness.dependencies import fingerprint
from harness.errors import UserError
from harness.machine import default_jobs, local_devices, require_workers
from harness.records import Job
from harness.targets.local import LocalTarget
from harness.targets.processes import ForkServer
from harness.targets.rented.bootstrap import PREFIX
from harness.targets.rented.protocol import SILENCE_S, Opening


class Agent:
    def __init__(self, cache: Path) -> None:
        self._cache, self._writing = cache, threading.Lock()
        self._replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def serve(self) -> None:
        requests = _requests()
        self._say(wants="opening")
        opening: Opening = next(one for one in requests if one)
        require_workers()
        devices = local_devices("auto", self._cache, opening.devices)
        width = opening.jobs or max(default_jobs(on_gpu=devices[0].kind != "cpu"), len(devices))
        # A file that is given by its path is not among the variants, so all that can be listed is told too.
        listed = {one.name for one in pkgutil.iter_modules()} | set(
            importlib.metadata.packages_distributions()
        )
        found = tuple(listed.union(filter(importlib.util.find_spec, opening.modules)))
        with closing(ForkServer(hide_gpus=False)) as server:
            target = LocalTarget(opening.problem, devices, self._cache, opening.limits, width, server)
            device = asdict(replace(target.device, modules=found))
            self._say(ready={"device": device, "width": width, "machine": platform.node()})
            threads = ThreadPoolExecutor(width + 1)
            for request in requests:
                if request:
                    threads.submit(self._answer, target, *request)
                else:
                    self._say()
            self._replies.close()  # the deaths of the workers that follow are no measurements
            target.close()
            threads.shutdown(cancel_futures=True)

    def _answer(self, target: LocalTarget, number: int, asked: Job | Sequence[str]) -> None:
        try:
            if isinstance(asked, Job):
                answer = {name: one for name, one in vars(target.measure(asked)).items() if name != "job"}
            else:
                answer = {name: fingerprint(name) for name in asked}
            self._say(number=number, answer=answer)
        except Exception as error:
            self.refuse(error, number=number)

    def refuse(self, error: Exception, **more: int) -> None:
        known = error if isinstance(error, UserError) else UserError(f"{type(error).__name__}: {error}")
        self._say(error={"cause": known.cause, "path": str(known.path or ""), "line": known.line}, **more)

    def _say(self, **message: object) -> None:
        with self._writing, contextlib.suppress(OSError, ValueError):  # the driver may be gone
            print(f"{PREFIX}{json.dumps(message)}", file=self._replies, flush=True)


def _requests() -> Iterator[Any]:
    """An empty line only says that the driver is there, and gives None."""
    lines: queue.Queue[str] = queue.Queue()

    def read() -> None:
        for line in sys.stdin:
            lines.put(line)
        lines.put("")

    threading.Thread(target=read, daemon=True).start()
    with contextlib.suppress(queue.Empty):
        while (line := lines.get(timeout=SILENCE_S)).endswith("\n"):
            yield pickle.loads(base64.b64decode(line)) if line.strip() else None


if __name__ == "__main__":
    agent = Agent(Path(os.environ.get("HARNESS_CACHE") or sys.argv[1]))
    try:
        agent.serve()
    except Exception as failure:
        agent.refuse(failure)
    os._exit(0)  # without waiting for stdin
