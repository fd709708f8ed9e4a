"""The fork server. It imports torch once, so that a fresh worker costs milliseconds.

For each request it forks a supervisor, which forks the worker. It ends when the tuner's socket closes.
A request with one socket makes a second server, which has imported Triton too.
"""

import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection

from harness.worker.job import serve
from harness.worker.process.supervisor import supervise


def main(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # supervisors are reaped without our help
    gc.freeze()  # so that a worker's collections neither look at nor copy what it inherits
    while descriptors := socket.recv_fds(control, 1, 2)[1]:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if os.fork() == 0:
            try:
                control.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                if len(descriptors) == 1:
                    _import_triton()
                    main(socket.socket(fileno=descriptors[0]))
                else:
                    supervise(serve, *map(Connection, descriptors))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _import_triton() -> None:
    with contextlib.suppress(Exception):  # the candidate's own import will say what is wrong
        importlib.import_module("triton.language")
        importlib.import_module("triton.runtime.cache").triton_key()  # hashes the whole compiler, once


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # unloading torch takes half a second, and there is nothing to save
