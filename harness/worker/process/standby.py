"""A process that outlives its command with torch imported, and forks a fork server for each connection.

It runs no variant and opens no GPU. It ends when it has been idle for long, or its marker no longer names it.
"""

import contextlib
import os
import select
import signal
import socket
import sys
import time
from pathlib import Path

from harness.machine import is_own_peer
from harness.worker.process import server

_LOOK_S = 1.0


def main(listener: socket.socket, marker: Path, key: str, idle_s: float) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    deadline = time.monotonic() + idle_s
    while True:
        is_wanted = time.monotonic() < deadline and _holds(marker, key)
        if select.select([listener], [], [], _LOOK_S * is_wanted)[0]:
            with listener.accept()[0] as control:
                if is_own_peer(control) and os.fork() == 0:
                    try:
                        listener.close()
                        server.main(control)
                    finally:
                        os._exit(0)
            deadline = time.monotonic() + idle_s
        elif not is_wanted:
            return


def _holds(marker: Path, key: str) -> bool:
    with contextlib.suppress(OSError):
        return marker.read_bytes() == key.encode()
    return False


if __name__ == "__main__":
    descriptor, path, name, seconds = sys.argv[1:]
    main(socket.socket(fileno=int(descriptor)), Path(path), name, float(seconds))
    os._exit(0)
