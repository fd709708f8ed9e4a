"""The fork server. It imports torch once, so that a fresh worker costs milliseconds.

For each request it forks a keeper, which forks the worker. It ends when the tuner's socket closes.
"""

import os
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection

from harness.worker.keeper import keep
from harness.worker.session import serve


def main(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # keepers are reaped without our help
    while descriptors := socket.recv_fds(control, 1, 2)[1]:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if os.fork() == 0:
            try:
                control.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                keep(serve, *map(Connection, descriptors))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # unloading torch takes half a second, and there is nothing to save
