"""Spares a command that runs in the tests' process the two seconds in which its fork server imports torch.

Each command still gets a fork server of its own, with the test's environment and folder. But that
server is forked from a process that has done the imports. `Toy.start` starts one from nothing.
"""

import gc
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

SERVER = "harness.worker.process.server"
_READ_ON_IMPORT = re.compile(
    r"PATH$|TMPDIR|PYTHON|LD_|GLIBC_|MALLOC_|OMP_|MKL_|OPENBLAS_|(PY)?TORCH|TRITON|CUDA|HIP|ROC|HSA_"
)
_MOST_PARENTS = 4


class WarmStarts:
    """Takes the place of the `subprocess` module in `harness.targets.processes`."""

    def __init__(self) -> None:
        self._search_path = os.environ.get("PYTHONPATH")
        self._parents: dict[frozenset[tuple[str, str]], _Parent] = {}  # the latest used last
        self._guard = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def Popen(self, command: list[str], **options: Any) -> Any:
        # A test's own PYTHONPATH may hold a sitecustomize, which must run afresh.
        if repr(SERVER) not in " ".join(command) or os.environ.get("PYTHONPATH") != self._search_path:
            return subprocess.Popen(command, **options)
        key = frozenset(item for item in options["env"].items() if _READ_ON_IMPORT.match(item[0]))
        with self._guard:
            parent = self._parents[key] = self._parents.pop(key, None) or _Parent(options["env"])
            if len(self._parents) > _MOST_PARENTS:
                self._parents.pop(next(iter(self._parents))).close()
            return parent.fork(command, **options)

    def close(self) -> None:
        for parent in self._parents.values():
            parent.close()


class _Parent:
    def __init__(self, environment: dict[str, str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._messages = Connection(os.dup(self._socket.fileno()))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__], stdin=theirs, env=environment, start_new_session=True
            )

    def fork(
        self, command: list[str], pass_fds: list[int], env: dict[str, str], stdout: Any, **_: Any
    ) -> Any:
        code = command[command.index("-c") + 1]
        socket.send_fds(self._socket, [b"s"], [*pass_fds, stdout.fileno()])
        self._messages.send((code, env, os.getcwd()))
        return _Forked(self._messages.recv())

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._messages.close()
        self._socket.close()


class _Forked:
    """What `ForkServer` uses of a `Popen`."""

    def __init__(self, pid: int) -> None:
        self.pid, self._process = pid, psutil.Process(pid)

    def poll(self) -> int | None:
        with suppress(psutil.NoSuchProcess):
            if self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE:
                return None
        return -signal.SIGKILL

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()

    def wait(self) -> None:
        while self.poll() is None:
            time.sleep(0.002)


def _serve() -> None:
    before = dict(os.environ)
    sys.path.insert(0, str(Path(__file__).parents[2]))
    __import__(SERVER)
    set_by_imports = dict(os.environ.items() - before.items())
    del sys.path[0], sys.modules[SERVER]  # it is to run as `__main__`
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests, messages = socket.socket(fileno=0), Connection(os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        code, environment, folder = messages.recv()
        if (pid := os.fork()) == 0:
            try:
                messages.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), requests.detach())
                _become_a_server(*descriptors, code, environment | set_by_imports, folder)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        messages.send(pid)
        for descriptor in descriptors:
            os.close(descriptor)


def _become_a_server(control: int, log: int, code: str, environment: dict[str, str], folder: str) -> None:
    os.setsid()
    os.chdir(folder)
    for standard in (sys.stdout, sys.stderr):
        os.dup2(log, standard.fileno())
    os.close(log)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["-c", str(control)]
    exec(code, {"__name__": "__main__"})


if __name__ == "__main__":
    _serve()
