"""Reaching the standby process, which spares each `harness try` the seconds in which torch is imported."""

import contextlib
import math
import os
import resource
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from harness.files import read_number, write_atomically
from harness.machine import child_command, is_own_peer
from harness.records import canonical_json, digest

IDLE_S = 600.0
_OF_THE_SHELL = ("_", "OLDPWD", "SHLVL")  # they differ from one command to the next, and change nothing
_INHERITED_STATUS = (
    *("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "SigIgn", "SigBlk"),
    *("Cpus_allowed", "Mems_allowed", "THP_enabled", "Speculation"),
)
_INHERITED_FILES = (
    *("cgroup", "oom_score_adj", "personality", "timerslack_ns", "coredump_filter", "attr/current"),
)


def connect(cache: Path, environment: Mapping[str, str]) -> socket.socket | None:
    """The control socket of a new fork server. None if there is to be no standby, or none can be had."""
    wanted = "a number of seconds, or 0 for no standby"
    if not (idle_s := read_number("HARNESS_STANDBY_S", IDLE_S, lambda time: 0 <= time < math.inf, wanted)):
        return None
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_connected:
        marker, key = cache / "standby", _key(cache, environment)
        address = f"\0kernel-harness-{key}"  # Linux drops such a name with its last holder
        write_atomically(marker, key.encode())  # which ends any standby of another key
        control = unless_connected.enter_context(socket.socket(socket.AF_UNIX))
        if control.connect_ex(address):
            with socket.create_server(address, family=socket.AF_UNIX) as listener:
                arguments = map(str, (listener.fileno(), marker, key, idle_s))
                _start(
                    child_command("harness.worker.process.standby", *arguments), listener, environment, cache
                )
                control.connect(address)  # it is accepted once torch is imported
        if is_own_peer(control):
            unless_connected.pop_all()
            return control
    return None


def log_of(cache: Path) -> Path:
    return cache / "standby.log"


def _start(command: list[str], listener: socket.socket, environment: Mapping[str, str], cache: Path) -> None:
    """Through a shell that ends at once, so that it is no child of ours."""
    with log_of(cache).open("wb") as log:
        subprocess.run(
            ["sh", "-c", '"$@" &', "sh", *command],
            pass_fds=[listener.fileno()],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _key(cache: Path, environment: Mapping[str, str]) -> str:
    """All that a worker would inherit from this command, and the code that it would have imported."""
    code = [*Path(__file__).parents[1].rglob("*.py"), *map(Path, filter(_holds_packages, sys.path))]
    facts = [
        [os.getcwd(), str(cache), sys.executable, *_process_state()],
        {name: value for name, value in environment.items() if name not in _OF_THE_SHELL},
        {str(path): path.stat().st_mtime_ns for path in code},
    ]
    return digest(ascii(canonical_json(facts)))


def _process_state() -> Iterator[object]:
    """What Linux passes on to a child. Not every kernel has all of these files."""
    own = Path("/proc/thread-self")
    yield [line for line in (own / "status").read_text().split("\n") if line.startswith(_INHERITED_STATUS)]
    yield sorted(map(os.readlink, (own / "ns").iterdir()))
    yield [(status.st_dev, status.st_ino) for status in map(os.stat, ("/", "."))]
    yield {name: resource.getrlimit(limit) for name, limit in vars(resource).items() if "RLIMIT_" in name}
    os.umask(umask := os.umask(0o077))
    yield [umask, os.nice(0), os.sched_getscheduler(0), os.sched_getparam(0).sched_priority]
    for name in _INHERITED_FILES:
        with contextlib.suppress(OSError):
            yield Path("/proc/self", name).read_text()
    with contextlib.suppress(OSError):
        yield psutil.Process().ionice()
    with contextlib.suppress(OSError, IndexError), (own / "numa_maps").open() as maps:
        yield maps.readline().split()[1]  # the policy that numactl set


def _holds_packages(folder: str) -> bool:
    """Installing or removing a package changes such a folder's time."""
    return folder.endswith("-packages") and os.path.isdir(folder)
