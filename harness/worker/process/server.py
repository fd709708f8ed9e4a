"""The fork server. It imports torch once, so that a fresh worker costs milliseconds.

For each request it forks a supervisor, which forks the worker. It ends when the tuner's socket closes.
A request with one socket makes a second server, which has started Triton too.
"""

import contextlib
import gc
import os
import pkgutil
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection

from harness.worker.job import serve
from harness.worker.process.supervisor import supervise

# What Triton imports or looks up once in each process, and without a GPU. Left to a kernel's first launch,
# it would hold the device for twice as long as screening that kernel does.
TRITON_START_UP = (
    "triton.language",
    "triton.compiler.code_generator",
    "triton.experimental.gluon",  # with the next, to tell the type of an argument
    "triton.tools.tensor_descriptor",
    "triton.runtime.cache:triton_key",  # hashes the whole compiler
    "triton.runtime.build:platform_key",
    "triton.backends.nvidia.driver:library_dirs",
)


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
                    start_triton()
                    main(socket.socket(fileno=descriptors[0]))
                else:
                    supervise(serve, *map(Connection, descriptors))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def start_triton() -> None:
    for name in TRITON_START_UP:
        with contextlib.suppress(Exception):  # the candidate's own call will say what is wrong
            if callable(found := pkgutil.resolve_name(name)):
                found()


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # unloading torch takes half a second, and there is nothing to save
