"""The other machine's side: a local host, driven through stdin and stdout.

It ends, and its workers with it, when stdin closes or the driver falls silent.
"""

import base64
import contextlib
import json
import os
import pickle
import platform
import queue
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.machine import local_devices, require_workers
from harness.targets.local import LocalHost
from harness.targets.processes import ForkServer
from harness.targets.remote_host import Call, Opening, describe, refusal, reply_to
from harness.targets.rented.bootstrap import PREFIX
from harness.targets.rented.protocol import SILENCE_S


class Agent:
    def __init__(self, cache: Path) -> None:
        self._cache, self._writing = cache, threading.Lock()
        self._replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def serve(self) -> None:
        requests = _requests()
        self.say(wants="opening")
        opening: Opening = next(filter(None, requests))
        require_workers()
        devices = local_devices("auto", self._cache, opening.devices)
        with closing(ForkServer(hide_gpus=False)) as server:
            host = LocalHost(opening.problem, devices, self._cache, opening.limits, opening.jobs, server)
            self.say(answer=describe(host, platform.node(), opening.modules))
            threads = ThreadPoolExecutor(host.jobs + 1)
            for request in requests:
                if request:
                    threads.submit(self._answer, host, *request)
                else:
                    self.say()
            self._replies.close()
            host.close()
            threads.shutdown(cancel_futures=True)

    def _answer(self, host: LocalHost, number: int, call: Call) -> None:
        try:
            self.say(number=number, **reply_to(call, host))
        except TypeError as error:  # JSON cannot carry it
            self.say(number=number, **refusal(error))

    def say(self, **message: object) -> None:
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
        agent.say(**refusal(failure))
    os._exit(0)  # without waiting for stdin
