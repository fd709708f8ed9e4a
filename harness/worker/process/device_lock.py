"""Taking turns on a device, among all the tuners on the machine. A lock dies with its holder.

| hold         | for                                                 | may overlap with         |
|--------------|-----------------------------------------------------|--------------------------|
| `alone`      | timing in which every sample counts                 | nothing                  |
| `screening`  | timing that drops its outliers                      | `background`             |
| `shared`     | heavy set-up; building, when the device is the CPU  | `shared`, `background`   |
| `background` | making or ending a GPU context, which is brief work | everything but `alone`   |
"""

import fcntl
import os
from fcntl import LOCK_EX, LOCK_SH, LOCK_UN
from pathlib import Path
from typing import Literal, Self

from harness.errors import UserError
from harness.records import Device, digest

Hold = Literal["none", "background", "shared", "screening", "alone"]
_OPERATIONS = {  # on the lock that keeps the device quiet, and on the one that gives it to a timer
    "none": (LOCK_UN, LOCK_UN),
    "background": (LOCK_SH, LOCK_UN),
    "shared": (LOCK_SH, LOCK_SH),
    "screening": (LOCK_UN, LOCK_EX),
    "alone": (LOCK_EX, LOCK_EX),
}


class DeviceLock:
    def __init__(self, device: Device) -> None:
        self._descriptors = [open_lock(f"{digest(device.uuid)}{suffix}") for suffix in (".quiet", ".lock")]

    def hold(self, hold: Hold) -> None:
        for descriptor in self._descriptors:  # taking both afresh, in one order, rules out a deadlock
            fcntl.flock(descriptor, LOCK_UN)
        for descriptor, operation in zip(self._descriptors, _OPERATIONS[hold], strict=True):
            fcntl.flock(descriptor, operation)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)


def open_lock(name: str) -> int:
    # Not TMPDIR: two users, or two jobs, with different ones still share the device.
    path = Path(os.environ.get("HARNESS_LOCKS") or "/tmp") / f"kernel-harness-{name}"
    try:
        # Linux refuses O_CREAT on another user's file in /tmp, even when the file exists.
        return os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o644)
    except OSError as error:
        remedy = "set HARNESS_LOCKS to a folder that every tuner here can write"
        raise UserError(f"cannot be opened: {error.strerror}; {remedy}", path) from None
