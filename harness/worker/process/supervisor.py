"""A worker's parent, which runs none of the user's code and so can always clean up after it.

It holds a lifeline to the tuner. When the worker ends, breaks a limit, or the lifeline closes
(which `kill -9` of the tuner also does), it kills whatever the worker started and removes its files.
"""

import contextlib
import ctypes
import faulthandler
import itertools
import os
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from harness.machine import memory_limit
from harness.worker.process.messages import Ending

MAX_OUTPUT_MIB = 64
_POLL_S = 0.2
_POLLS_PER_CENSUS = 10  # finding what a worker started means reading all of /proc
_TAIL_BYTES = 4_000
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def supervise(work: Callable[[Connection, Path], None], jobs: Connection, lifeline: Connection) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphaned compilers become our children
    scratch = Path(tempfile.mkdtemp(prefix="kernel-harness-"))
    output = scratch / "output"
    output.touch()
    if (pid := os.fork()) == 0:
        lifeline.close()
        _become_worker(output)
        try:
            work(jobs, scratch)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    jobs.close()
    worker, broken_limit, polls = psutil.Process(pid), "", itertools.count(1)
    while not broken_limit and not lifeline.poll(_POLL_S):
        if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            break
        family = psutil.Process().children(recursive=True) if next(polls) % _POLLS_PER_CENSUS == 0 else []
        broken_limit = _broken_limit([worker, *family], output)
    _kill_descendants()
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(ChildProcessError):
        while True:
            _kill_descendants()
            os.wait()
    ending = Ending(exit_code, tail(output), broken_limit)
    shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        lifeline.send(ending)


def tail(output: Path) -> str:
    with contextlib.suppress(OSError), output.open("rb") as file:
        file.seek(max(output.stat().st_size - _TAIL_BYTES, 0))
        return file.read(_TAIL_BYTES).decode(errors="replace").strip()
    return ""


def _become_worker(output: Path) -> None:
    os.setsid()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # the tuner is to outlive it
    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    for standard in (sys.stdout, sys.stderr):
        os.dup2(descriptor, standard.fileno())
    faulthandler.enable(all_threads=False)


def _broken_limit(processes: list[psutil.Process], output: Path) -> str:
    with contextlib.suppress(OSError):
        if output.stat().st_size > MAX_OUTPUT_MIB * 2**20:
            return f"it printed more than the limit of {MAX_OUTPUT_MIB} MiB"
    for process in processes:  # one at a time, since a sum would count the pages that forks share twice
        with contextlib.suppress(psutil.Error, OSError):
            if process.memory_info().rss > (most := memory_limit()):
                limit = f"the limit of {most / 2**30:.1f} GiB (HARNESS_MEMORY_GIB)"
                return f"out of memory: it took more than {limit}"
    return ""


def _kill_descendants() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()
