"""What passes through the pipe, a line at a time.

The driver sends pickles. The agent answers in JSON, so that the other machine can run nothing on this one.
"""

from collections.abc import Iterable
from typing import Protocol

HEARTBEAT_S = 5.0
SILENCE_S = 45.0  # after which either side takes the other for gone
# For `python -c`. It runs the first line of its input, which is bootstrap.py.
FIRST_WORDS = "import base64, sys; exec(base64.b64decode(sys.stdin.readline()))"


class Pipe(Protocol):
    """To a Python on the other machine that runs `FIRST_WORDS`."""

    def send(self, line: str) -> None:
        """Raises OSError if the other end is gone."""

    def lines(self) -> Iterable[str]:
        """Until the other end is gone."""

    def why_closed(self) -> str:
        """Once `lines` has ended, in words for the user."""

    def close(self) -> None:
        """Any thread may call it, and more than once."""
