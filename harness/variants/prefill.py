"""A process that fills the cache of parsed variants. `workflows.parse_ahead` starts it, and may kill it."""

import contextlib
import pickle
import sys

from harness.errors import UserError
from harness.garbage import collect_rarely


def _main() -> None:
    collect_rarely()
    cache, paths = pickle.load(sys.stdin.buffer)
    for name, path in paths:
        with contextlib.suppress(UserError):  # the command will meet this error itself, and report it
            cache.load(name, path)


if __name__ == "__main__":
    _main()
