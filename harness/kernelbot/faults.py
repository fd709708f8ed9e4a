"""How a request to KernelBot can fail. What may safely be done next depends on which."""

import re

from harness.errors import UserError
from harness.kernelbot.account import HOW_TO_LOG_IN

_WRAPPER = re.compile(r"^failed to prepare submission request: (?:[0-9]{3}: )?")
_RATE_LIMIT = re.compile(r"Rate limit exceeded: [0-9]+/([0-9]+) .*Try again in ([0-9]{1,6})s")
_UNSTATED_WAIT_S = 60.0


class JudgeError(UserError):
    """The input was sound, but KernelBot did not do the work."""

    exit_status = 1


class UnreachableError(JudgeError):
    """No connection opened, so nothing was sent."""


class ReplyLostError(JudgeError):
    """The request may have been carried out: a timeout, a reset or a 5xx does not say."""


class ReplyTooLargeError(ReplyLostError):
    """Asking again at once would only bring the same."""


class RefusedError(JudgeError):
    """The server said no, and stored nothing."""

    def __init__(self, detail: str, status: int) -> None:
        self.detail, self.status = _WRAPPER.sub("", detail), status
        advice = f"; to log in again, {HOW_TO_LOG_IN}" if status == 401 else ""
        if limit := _RATE_LIMIT.search(detail):
            advice = "" if int(limit[1]) else " The board has this mode switched off, so waiting cannot help."
        super().__init__(f"KernelBot refused: {self.detail}{advice}")

    @property
    def wait_s(self) -> float | None:
        """How long until asking again could succeed, if it ever could. The server rounds down."""
        if limit := _RATE_LIMIT.search(self.detail):
            return int(limit[2]) + 1 if int(limit[1]) else None
        return _UNSTATED_WAIT_S if self.status == 429 else None
