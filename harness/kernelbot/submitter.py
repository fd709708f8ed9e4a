"""Taking a queue entry to its outcome, from whatever state it was left in, with at most one upload."""

import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from harness.kernelbot.client import Capture, Client
from harness.kernelbot.faults import (
    JudgeError,
    RefusedError,
    ReplyLostError,
    ReplyTooLargeError,
    UnreachableError,
)
from harness.kernelbot.outcome import Outcome, has_ended, job_status, read_outcome
from harness.kernelbot.queue import Queue, QueueEntry
from harness.kernelbot.replies import Json, identifier, polled_runs, text_of

ARRIVAL_S = 60.0  # an upload that is still not listed this long after its reply was lost never arrived
OUTAGE_S = 600.0  # how long to keep asking a silent server about a submission that it has
JOB_S = 2 * 3600.0  # the server's own queue is in memory, so a restart can leave a job pending for ever
_MOST_SENDS = 3
# An older server takes /profile/BOARD/GPU for /BOARD/GPU/MODE, and a newer one has it for some GPUs only.
_NO_PROFILE_ROUTE = re.compile(r"Invalid submission mode value|NCU profiling requires a supported")
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0


class StillQueuedError(JudgeError):
    """The entry has no outcome yet. It stays in the queue, and can be delivered later."""


@dataclass
class Submitter:
    client: Client
    queue: Queue
    tell: Callable[[str], None] = lambda _: None  # of each change, such as a wait for the rate limit

    def deliver(self, entry: QueueEntry, patience_s: float = math.inf) -> Outcome:
        """A refusal is an outcome. Raises JudgeError, and keeps the entry, if there is none yet."""
        give_up_at, lost_sends = time.time() + patience_s, 0
        while entry.state != "finished":
            if entry.state == "waiting":
                if lost_sends == _MOST_SENDS:
                    raise StillQueuedError(f"none of {_MOST_SENDS} uploads arrived at {self.client.url}")
                self._wait_for_quota(entry, give_up_at)
                self._send(entry)
            elif entry.state == "sending":
                lost_sends += not self._trace(entry, give_up_at)
            else:
                self._follow(entry, give_up_at)
        return read_outcome(entry)

    def collect(self, entry: QueueEntry) -> Outcome | None:
        """The outcome, if the server has it now. This neither uploads nor waits."""
        if entry.state == "sending":
            self._identify(entry)
        if entry.state == "accepted":
            self._poll(entry)
        return read_outcome(entry) if entry.state == "finished" else None

    def _wait_for_quota(self, entry: QueueEntry, give_up_at: float) -> None:
        if entry.not_before <= time.time():
            return
        lifts = f"the rate limit lifts at {datetime.fromtimestamp(entry.not_before):%H:%M:%S}"
        if entry.not_before > give_up_at:
            raise StillQueuedError(f"not sent yet: {lifts}")
        self.tell(f"waiting {entry.not_before - time.time():.0f} s: {lifts}")
        while (left_s := entry.not_before - time.time()) > 0:
            time.sleep(min(left_s, 60))  # in steps, since a sleeping laptop's timers stand still

    def _send(self, entry: QueueEntry) -> None:
        try:
            entry.newest_id = max(self._my_ids(entry, limit=1), default=0)
            entry.state, entry.sent_at, entry.event = "sending", time.time(), {}
            self.queue.save(entry)
            self._upload(entry)
        except RefusedError as refusal:
            if refusal.wait_s is None:
                entry.state, entry.error = "finished", refusal.cause
            else:
                entry.state, entry.not_before = "waiting", time.time() + refusal.wait_s
                self.tell(refusal.detail)
        except UnreachableError:
            entry.state = "waiting"
            raise
        finally:
            self.queue.save(entry)

    def _upload(self, entry: QueueEntry) -> None:
        try:
            if not entry.listen:
                entry.submission_id, entry.state = self.client.upload(entry.upload), "accepted"
                return
            self.tell("uploading; the connection stays open until the judge is done")
            event = self._listen(entry)
        except ReplyLostError as error:
            entry.sent_at = time.time()
            self.tell(f"{error}; looking whether the upload arrived")
            return
        detail = text_of(event, "detail")
        if event.get("status_code") and "KernelGuard" not in detail:  # which runs once it is stored
            raise RefusedError(detail, 400)
        entry.event = event

    def _listen(self, entry: QueueEntry) -> Json:
        try:
            return self.client.upload_and_listen(entry.upload)
        except RefusedError as refusal:
            has_no_route = refusal.status in (404, 405) or _NO_PROFILE_ROUTE.search(refusal.detail)
            if entry.upload.capture == Capture() or not has_no_route:
                raise
            cause = f"this server cannot narrow a profile on {entry.upload.gpu}"
            entry.warning = f"{cause}, so this one covers every shape, with no kernel filter"
            self.queue.save(entry)
            return self.client.upload_and_listen(replace(entry.upload, capture=Capture()))

    def _trace(self, entry: QueueEntry, give_up_at: float) -> bool:
        """Whether the server has it. A lost reply tells nothing, and an open connection gives no id."""
        unsettled = "it is not yet known whether the upload arrived"
        for asked_at in _answers(lambda: self._identify(entry), give_up_at, unsettled):
            if entry.state != "sending":
                return True
            if asked_at > entry.sent_at + ARRIVAL_S:  # and not the time of the answer, which can be slow
                break
        self.tell("the upload never arrived")
        entry.state = "waiting"
        self.queue.save(entry)
        return False

    def _identify(self, entry: QueueEntry) -> None:
        taken = {other.submission_id for other in self.queue.entries()}
        for number in sorted(set(self._my_ids(entry)) - taken):
            if number > entry.newest_id and _could_be(entry, self.client.receipt(number)):
                entry.submission_id, entry.state = number, "accepted"
                break
        else:
            if not entry.event:
                return
            entry.state = "finished"  # the result is here, so it must not be sent again
        self.queue.save(entry)

    def _follow(self, entry: QueueEntry, give_up_at: float) -> None:
        told, name = "", f"submission {entry.submission_id}"
        for _ in _answers(lambda: self._poll(entry), give_up_at, f"{name} has not ended yet"):
            if entry.state != "accepted":
                return
            if told != (status := job_status(entry.receipt) or "running"):
                self.tell(f"{name} is {(told := status)}")

    def _poll(self, entry: QueueEntry) -> None:
        assert entry.submission_id is not None
        try:
            entry.receipt = {**self.client.receipt(entry.submission_id), "code": None}
        except RefusedError as refusal:
            if refusal.status != 404:  # under the right login it may still be there
                raise
            entry.error = f"KernelBot no longer has it: {refusal.detail}"
        if not (entry.error or entry.event or has_ended(entry.receipt)):
            if time.time() < entry.sent_at + JOB_S:
                return
            entry.error = (
                f"the job had not ended after {JOB_S / 3600:.0f} hours; the judge has likely lost it"
            )
        entry.state = "finished"
        self.queue.save(entry)

    def _my_ids(self, entry: QueueEntry, **options: int) -> list[int]:
        listed = self.client.submissions(entry.upload.board, **options)
        return [number for sent in listed if (number := identifier(sent.get("id")))]


def _answers(ask: Callable[[], None], give_up_at: float, unsettled: str) -> Iterator[float]:
    """Asks ever less often, and yields when each answer was asked for. It bears with a short outage."""
    pause_s, silent_since = _FIRST_PAUSE_S, None
    while True:
        asked_at = time.time()
        try:
            ask()
        except JudgeError as error:
            if isinstance(error, RefusedError) and error.wait_s is None:
                raise
            silent_since = silent_since or time.time()
            if isinstance(error, ReplyTooLargeError) or time.time() > silent_since + OUTAGE_S:
                raise StillQueuedError(f"{unsettled}: {error}") from None
        else:
            silent_since = None
            yield asked_at
        if (left_s := give_up_at - time.time()) <= 0:
            raise StillQueuedError(unsettled)
        time.sleep(min(pause_s, left_s))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def _could_be(entry: QueueEntry, receipt: Json) -> bool:
    """A submission shows its GPU and mode only through its runs, so a pending one may be of any."""
    upload = entry.upload
    runs = polled_runs(receipt)
    modes = {run.mode.partition(".")[0] for run in runs}
    return (
        receipt.get("code") == upload.source  # not the file's name, which may arrive escaped
        and all(run.gpu == upload.gpu for run in runs)
        and (upload.mode == "leaderboard" or modes <= {upload.mode})
    )
