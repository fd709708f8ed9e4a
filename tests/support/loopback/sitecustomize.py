"""On PYTHONPATH, this refuses a process any address but loopback, and notes the attempt in $STRAYS."""

import os
import sys


def _refuse_strays(event, args):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        with open(os.environ["STRAYS"], "a") as strays:
            print(event, repr(host), file=strays)
        raise PermissionError(f"{host!r} is not loopback")


sys.addaudithook(_refuse_strays)
