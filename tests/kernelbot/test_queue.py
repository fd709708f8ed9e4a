"""The queue and its courier against a faulty server: nothing is lost, and nothing is sent twice."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
from fake_kernelbot import CLI_ID, FakeKernelBot, Fault, Reply

from harness.errors import UserError
from harness.kernelbot.account import load_account
from harness.kernelbot.client import Client, Upload
from harness.kernelbot.faults import UnreachableError
from harness.kernelbot.queue import Queue, QueueEntry
from harness.kernelbot.submitter import ARRIVAL_S, StillQueuedError, Submitter

UPLOAD = Upload("toy", "H100", "benchmark", "def custom_kernel(data):\n    return data  # µ\n")
POLL = "GET /user/submissions/"


@pytest.fixture
def submitter(kernelbot: FakeKernelBot, tmp_path: Path) -> Iterator[Submitter]:
    with Client(load_account()) as client, Queue(tmp_path / "queue", client.url) as queue:
        yield Submitter(client, queue)


def restart(submitter: Submitter) -> list[QueueEntry]:
    submitter.queue.__exit__()
    return submitter.queue.adopt(lambda _: True)


@pytest.mark.slow
@pytest.mark.parametrize("listen", [False, True])
@pytest.mark.parametrize("fault", ["reset_after", "502_after", "html", "cut", "slow"])
def test_a_lost_reply_is_not_a_second_upload(
    kernelbot: FakeKernelBot, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, fault: Fault, listen: bool
) -> None:
    with Client(load_account()) as client:
        client.upload(UPLOAD)  # the same bytes, sent earlier, are another submission
    if fault == "slow":
        monkeypatch.setattr("harness.kernelbot.client.TIMEOUT_S", 0.5)
    with Client(load_account()) as client, Queue(tmp_path, client.url) as queue:
        kernelbot.fail("POST", fault)
        outcome = Submitter(client, queue).deliver(queue.enqueue(UPLOAD, {}, listen))
    assert (outcome.verdict, outcome.submission_id, kernelbot.posts) == ("passed", 2, 2)


@pytest.fixture
def too_large(monkeypatch: pytest.MonkeyPatch) -> str:
    monkeypatch.setattr("harness.kernelbot.client.MAX_REPLY_MIB", 1)
    return " " * (2**20 + 1)


@pytest.mark.parametrize("listen", [False, True])
def test_an_upload_whose_reply_is_too_large_is_traced(
    kernelbot: FakeKernelBot, submitter: Submitter, too_large: str, listen: bool
) -> None:
    kernelbot.fail("POST", Reply(200, too_large), carried_out=True)
    told: list[str] = []
    entry = submitter.queue.enqueue(UPLOAD, {}, listen)
    outcome = Submitter(submitter.client, submitter.queue, told.append).deliver(entry)
    assert (outcome.verdict, outcome.submission_id, kernelbot.posts) == ("passed", 1, 1)
    assert "larger than the limit of 1 MiB" in "".join(told)


def test_a_poll_that_is_too_large_is_not_repeated_and_keeps_the_entry(
    kernelbot: FakeKernelBot, submitter: Submitter, too_large: str
) -> None:
    kernelbot.fail(POLL, Reply(200, too_large))
    with pytest.raises(StillQueuedError, match="larger than the limit of 1 MiB"):
        submitter.deliver(submitter.queue.enqueue(UPLOAD, {}))
    assert submitter.deliver(*restart(submitter)).passed
    assert kernelbot.posts == 1


def test_a_refusal_that_is_too_large_is_still_one(
    kernelbot: FakeKernelBot, submitter: Submitter, too_large: str
) -> None:
    kernelbot.fail("POST", Reply(400, too_large))
    outcome = submitter.deliver(submitter.queue.enqueue(UPLOAD, {}))
    assert (outcome.message, kernelbot.posts) == ("KernelBot refused: HTTP 400 Bad Request", 1)


@pytest.mark.parametrize("listen", [False, True])
def test_a_reply_nested_too_deeply_is_traced(
    kernelbot: FakeKernelBot, submitter: Submitter, listen: bool
) -> None:
    kernelbot.fail(
        "POST", Reply(200, "event: result\ndata: " * listen + "[" * 10**5 + "\n"), carried_out=True
    )
    assert submitter.deliver(submitter.queue.enqueue(UPLOAD, {}, listen)).passed
    assert kernelbot.posts == 1


def test_a_file_name_that_arrives_escaped_is_still_traced(
    kernelbot: FakeKernelBot, submitter: Submitter
) -> None:
    kernelbot.fail("POST", "reset_after")
    assert submitter.deliver(submitter.queue.enqueue(replace(UPLOAD, file_name='my "best".py'), {})).passed
    assert kernelbot.posts == 1


def test_a_job_cancelled_with_its_connection_says_so(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.ending = "outage"  # either leaves a submission that is done and has no runs
    kernelbot.fail("POST", "reset_after")
    outcome = submitter.deliver(submitter.queue.enqueue(UPLOAD, {}, listen=True))
    assert (outcome.verdict, kernelbot.posts) == ("no_result", 1)
    assert "connection was lost" in outcome.message


@pytest.mark.parametrize("fault", ["reset_before", "502_before"])
def test_an_upload_that_never_arrived_is_sent_again(
    kernelbot: FakeKernelBot, submitter: Submitter, fault: Fault
) -> None:
    kernelbot.fail("POST", fault)
    assert submitter.deliver(submitter.queue.enqueue(UPLOAD, {})).passed
    assert len(kernelbot.submissions) == 1
    assert kernelbot.clock.slept > ARRIVAL_S / 2


def test_uploads_that_keep_failing_stay_queued(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.fail("POST", "502_before", times=10)
    with pytest.raises(StillQueuedError, match="none of 3 uploads"):
        submitter.deliver(submitter.queue.enqueue(UPLOAD, {}))
    assert [entry.state for entry in restart(submitter)] == ["waiting"]


@pytest.mark.parametrize("listen", [False, True])
def test_a_429_in_a_queue_of_12_is_waited_out(
    kernelbot: FakeKernelBot, submitter: Submitter, listen: bool
) -> None:
    kernelbot.boards["toy"].per_hour["test"] = 6
    entries = [submitter.queue.enqueue(UPLOAD, {}, listen) for _ in range(12)]
    outcomes = [submitter.deliver(entry) for entry in entries]
    assert [(one.verdict, one.submission_id) for one in outcomes] == [("passed", n) for n in range(1, 13)]
    assert kernelbot.submissions[6].time >= kernelbot.submissions[0].time + 3600
    assert kernelbot.posts <= 18  # it never asks again before it was told to


def test_a_restart_remembers_the_rate_limit(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.boards["toy"].per_hour["test"] = 1
    submitter.client.upload(UPLOAD)
    with pytest.raises(StillQueuedError, match="rate limit lifts"):
        submitter.deliver(submitter.queue.enqueue(UPLOAD, {"mine": [1]}), patience_s=60)
    (entry,) = restart(submitter)
    assert entry.note == {"mine": [1]}
    assert submitter.deliver(entry).passed
    assert kernelbot.posts == 3


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("write", range(1, 4))
def test_a_death_at_any_write_loses_and_repeats_nothing(
    kernelbot: FakeKernelBot, submitter: Submitter, monkeypatch: pytest.MonkeyPatch, write: int, after: bool
) -> None:
    entry, save, count = submitter.queue.enqueue(UPLOAD, {}), submitter.queue.save, iter(range(1, 99))

    def dying(entry: QueueEntry) -> None:
        if (number := next(count)) < write + after:
            save(entry)
        if number >= write:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(submitter.queue, "save", dying)
        submitter.deliver(entry)
    (entry,) = restart(submitter)
    assert submitter.deliver(entry).passed
    submitter.queue.acknowledge(entry)
    assert (kernelbot.posts, submitter.queue.entries()) == (1, [])


def test_polling_outlasts_faults(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.polls_to_finish = 3
    for fault in ("reset_before", "502_before", "html", "cut", Reply(200, {}), Reply(429, "slow down")):
        kernelbot.fail(POLL, fault, times=2)
    assert submitter.deliver(submitter.queue.enqueue(UPLOAD, {})).passed


def test_a_long_outage_leaves_the_entry_to_be_resumed(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.fail(POLL, "502_before", times=6)
    kernelbot.on_request = lambda *_: kernelbot.clock.sleep(300)
    with pytest.raises(StillQueuedError, match="502"):
        submitter.deliver(submitter.queue.enqueue(UPLOAD, {}))
    assert submitter.deliver(*restart(submitter)).passed
    assert kernelbot.posts == 1


def test_a_job_that_never_ends_is_given_up(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.ending = "never"
    kernelbot.on_request = lambda *_: kernelbot.clock.sleep(600)
    outcome = submitter.deliver(submitter.queue.enqueue(UPLOAD, {}))
    assert (outcome.verdict, outcome.report.failure, kernelbot.posts) == ("no_result", None, 1)


def test_no_connection_sends_nothing(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.close()
    with pytest.raises(UnreachableError):
        submitter.deliver(submitter.queue.enqueue(UPLOAD, {}))
    assert [entry.state for entry in restart(submitter)] == ["waiting"]


def test_an_entry_has_one_current_best_and_one_server(submitter: Submitter, tmp_path: Path) -> None:
    submitter.queue.enqueue(UPLOAD, {})
    with Queue(tmp_path / "queue", submitter.client.url) as rival:
        assert (len(rival.entries()), rival.adopt(lambda _: True)) == (1, [])
    assert Queue(tmp_path / "queue", "http://127.0.0.1/other").entries() == []


def test_the_order_outlasts_a_clock_that_steps_back(submitter: Submitter) -> None:
    keys = []
    for year in (2031, 2030, 2030, 2029, 2032):
        with mock.patch("harness.kernelbot.queue.datetime", wraps=datetime) as clock:
            clock.now.return_value = datetime(year, 1, 1, tzinfo=UTC)
            keys.append(submitter.queue.enqueue(UPLOAD, {}).key)
    assert [entry.key for entry in restart(submitter)] == keys


def test_a_damaged_entry_is_named(submitter: Submitter, tmp_path: Path) -> None:
    key = submitter.queue.enqueue(UPLOAD, {}).key
    (tmp_path / "queue" / f"{key}.json").write_text("[1")
    with pytest.raises(UserError, match=f"{key}.json: is not a readable queue entry"):
        submitter.queue.entries()


def test_an_error_that_echoes_the_id_is_scrubbed(kernelbot: FakeKernelBot, submitter: Submitter) -> None:
    kernelbot.fail("POST", Reply(400, {"message": f"bad header {CLI_ID}"}))
    assert (
        submitter.deliver(submitter.queue.enqueue(UPLOAD, {})).message == "KernelBot refused: bad header [id]"
    )
    assert CLI_ID not in repr(load_account())
