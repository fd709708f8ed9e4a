"""One lock for each device, shared by every tuner on the machine.

Timing holds it alone. Whatever would disturb timing holds it shared: making or ending a GPU
context, and building when the device is the CPU. The kernel frees it when its holder dies.
"""

import fcntl
import os
from pathlib import Path
from typing import Literal, Self

from harness.errors import UserError
from harness.records import Device, digest

Hold = Literal["none", "shared", "alone"]
_OPERATIONS = {"none": fcntl.LOCK_UN, "shared": fcntl.LOCK_SH, "alone": fcntl.LOCK_EX}


class DeviceLock:
    def __init__(self, device: Device) -> None:
        # Not TMPDIR: two users, or two jobs, with different ones still share the device.
        path = Path(os.environ.get("HARNESS_LOCKS") or "/tmp") / f"kernel-harness-{digest(device.uuid)}.lock"
        try:
            # Linux refuses O_CREAT on another user's file in /tmp, even when the file exists.
            self._descriptor = os.open(path, os.O_RDONLY | (0 if path.exists() else os.O_CREAT), 0o644)
        except OSError as error:
            remedy = "set HARNESS_LOCKS to a folder that every tuner here can write"
            raise UserError(f"cannot be opened: {error.strerror}; {remedy}", path) from None

    def hold(self, hold: Hold) -> None:
        fcntl.flock(self._descriptor, _OPERATIONS[hold])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
