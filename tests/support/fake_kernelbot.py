"""KernelBot's API on loopback, with a judge that is a callback and faults on request.

It follows gpu-mode/kernelbot at commit 4bdd839, against which the client has run. The route for a narrowed
profile follows the source at commit 904cf57.

kernelbot.measure = lambda source, case: "wrong" if "BUG" in source else case["n"] / 100
kernelbot.fail("POST", "reset_after")
kernelbot.boards["toy"].per_hour["test"] = 6
"""

import base64
import io
import json
import re
import socket
import statistics
import struct
import threading
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

CLI_ID = "00000000-fake-4000-8000-000000000001"
Case = Mapping[str, Any]
Result = float | Literal["wrong", "crash", "timeout"]  # a number is microseconds
# `_before` faults strike before the request is carried out, and the others after it.
Fault = Literal["reset_before", "502_before", "reset_after", "502_after", "html", "slow", "cut"]
Ending = Literal["normal", "never", "outage", "hacked", "secret_fails", "secret_missing"]
_GUARD = "Submission rejected by KernelGuard pre-check (high_critical). Matched rules: OUTPUT_REPLAY_CACHE."
_RUNNERS = {"runner": "Modal", "queued_jobs": 0, "running_jobs": None, "status": "available", "error": None}


class Reply(NamedTuple):
    status: int
    body: Any  # text is sent as it is, and anything else as JSON


class Clock:
    """Stands in for the `time` module, so that sleeping takes none."""

    def __init__(self) -> None:
        self.slept = 0.0

    def time(self) -> float:
        return time.time() + self.slept

    def sleep(self, seconds: float) -> None:
        self.slept += seconds


@dataclass
class Board:
    """By default, the toy problem's."""

    tests: Sequence[Case] = ({"n": 512, "seed": 1}, {"n": 1001, "seed": 2})
    benchmarks: Sequence[Case] = ({"n": 1024, "seed": 3}, {"n": 4096, "seed": 4})
    gpus: Sequence[str] = ("H100", "MI355X")
    ranking_by: str = "geom"
    deadline: datetime = datetime(2100, 12, 31, tzinfo=UTC)
    per_hour: dict[str, int] = field(default_factory=dict)  # by bucket: `test` or `leaderboard`
    rivals_us: Sequence[float] = ()
    timeout_s: int = 180


@dataclass
class Submission:
    id: int
    board: str
    gpu: str
    mode: str
    file_name: str
    source: str
    time: float
    ending: Ending
    listened: bool
    polls_left: int
    form: Mapping[str, str]  # the fields beside the file
    runs: list[dict[str, Any]] = field(default_factory=list)
    deleted: bool = False

    @property
    def score(self) -> str | None:
        """Only if it is ranked."""
        scores = [run["score"] for run in self.runs if run["score"]]
        return scores[0] if len(scores) == 2 else None


class FakeKernelBot:
    def __init__(self) -> None:
        self.boards = {"toy": Board()}
        self.measure: Callable[[str, Case], Result] = lambda source, case: 10.0
        self.ending: Ending = "normal"  # of the uploads from now on
        self.polls_to_finish = 0
        self.has_profile_route = True
        self.cli_id = CLI_ID  # the one that is valid. Set it to one of `issued` to finish a login
        self.issued: list[str] = []
        self.invites: dict[str, list[str]] = {}  # the boards that each code opens
        self.printed = ""  # by every run
        self.on_request: Callable[[str, str], None] = lambda method, path: None  # once it is carried out
        self.submissions: list[Submission] = []
        self.requests: list[tuple[str, str]] = []
        self.clock = Clock()
        self._faults: list[tuple[str, Fault | Reply, bool]] = []
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"fake": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, request: str, fault: Fault | Reply, times: int = 1, carried_out: bool = False) -> None:
        """The next requests that start like this (`POST`, `GET /user/submissions/`) meet the fault.

        A `Reply` is sent in place of the true one, and the request is dropped unless `carried_out`.
        """
        dropped = not carried_out if isinstance(fault, Reply) else fault.endswith("_before")
        self._faults += [(request, fault, dropped)] * times

    @property
    def posts(self) -> int:
        return sum(method == "POST" for method, _ in self.requests)

    def _take_fault(self, method: str, path: str) -> tuple[Fault | Reply | None, bool]:
        self.requests.append((method, path))
        for index, (start, *_) in enumerate(self._faults):
            if f"{method} {path}".startswith(start):
                return self._faults.pop(index)[1:]
        return None, False

    def _answer(self, method: str, path: str, cli_id: str | None, body: bytes) -> Reply:
        parts = [unquote(part) for part in urlsplit(path).path.split("/")[1:]]
        query = {key: values[0] for key, values in parse_qs(urlsplit(path).query).items()}
        if cli_id is None and (method == "POST" or parts[0] == "user"):
            return _error(400, "Missing X-Web-Auth-Id or X-Popcorn-Cli-Id header")
        if cli_id not in (None, self.cli_id) and parts[0] != "leaderboards":
            return _error(401, "Invalid or unauthorized auth header")
        match method, parts:
            case "POST", ["submission", board, gpu, mode]:
                return self._submit(board, gpu, mode, body, listened=False)
            case "POST", ["profile", board, gpu] if self.has_profile_route:
                if gpu.startswith("MI"):
                    return _error(400, "Hosted NCU profiling requires a supported single NVIDIA GPU")
                return self._submit(board, gpu, "profile", body, listened=True)
            case "POST", [_, _, mode] if mode not in ("test", "benchmark", "leaderboard", "profile"):
                return _error(400, f"Invalid submission mode value: '{mode}'")
            case "POST", ["user", "join"]:
                boards = self.invites.get(json.loads(body)["code"])
                return Reply(200, {"leaderboards": boards}) if boards else _error(400, "Invalid invite code")
            case "GET", ["auth", "init"]:
                self.issued.append(f"00000000-fake-4000-9000-{len(self.issued):012}")
                return Reply(200, {"state": self.issued[-1]})
            case "POST", [board, gpu, mode]:
                return self._submit(board, gpu, mode, body, listened=True)
            case "GET", ["leaderboards"]:
                return Reply(200, [_described(name, board) for name, board in self.boards.items()])
            case "GET", ["submissions", board, gpu]:
                return self._ranking(board, gpu)
            case "GET", ["user", "submissions"]:
                mine = [one for one in self.submissions if query.get("leaderboard") in (None, one.board)]
                rest = [one for one in mine[::-1] if not one.deleted][int(query.get("offset", 0)) :]
                return Reply(200, [_listed(one) for one in rest[: int(query.get("limit", 50))]])
            case "DELETE", ["user", "submissions", number] if submission := self._find(int(number)):
                submission.deleted = True
                return Reply(200, {"status": "ok", "submission_id": submission.id})
            case "GET", ["user", "submissions", number] if submission := self._find(int(number)):
                receipt = _receipt(submission)
                submission.polls_left -= 1
                return Reply(200, receipt)
        return _error(404, "Submission not found")

    def _find(self, number: int) -> Submission | None:
        return next((one for one in self.submissions if one.id == number and not one.deleted), None)

    def _submit(self, name: str, gpu: str, mode: str, body: bytes, listened: bool) -> Reply:
        fields, marker, file = body.partition(b'; name="file"')
        form = dict(re.findall(r'; name="(\w+)"\r\n\r\n(.*)\r\n', fields.decode()))
        head, _, rest = (marker + file).partition(b"\r\n\r\n")
        if not (part := re.search(r'; name="file"; filename="(.*)"', head.decode())):
            return _error(422, [{"type": "missing", "loc": ["body", "file"], "msg": "Field required"}])
        source = rest.rpartition(b"\r\n--")[0].decode()
        if early := self._early_refusal(name, gpu, source):
            wrapped = f"failed to prepare submission request: {early[0]}: {early[1]}"
            return _error(*early) if listened else _error(400, wrapped)
        if late := self._late_refusal(name, mode):
            return _event("error", detail=late[1], status_code=400) if listened else _error(*late)
        number, now = len(self.submissions) + 1, self.clock.time()
        polls = 0 if listened else self.polls_to_finish
        submission = Submission(
            number, name, gpu, mode, part[1], source, now, self.ending, listened, polls, form
        )
        self.submissions.append(submission)
        if self.ending not in ("never", "outage", "hacked"):
            submission.runs = self._chain(submission, secret=False)
            if mode == "leaderboard" and self.ending != "secret_missing":
                submission.runs += self._chain(submission, secret=True)
        if not listened:
            return Reply(202, {"status": "accepted", "details": {"id": number}, "runner_queue": _RUNNERS})
        if self.ending == "hacked":
            return _event("error", detail=_GUARD, status_code=400)
        chains = (False, True) if mode == "leaderboard" else (False,)
        return _event(
            "result",
            results=[_full_result(submission, secret, self.printed) for secret in chains],
            reports=[],
        )

    def _early_refusal(self, name: str, gpu: str, source: str) -> tuple[int, str] | None:
        if name not in self.boards:
            return 500, f"Internal server error while validating leaderboard/GPU: {_no_board(name)}"
        if gpu not in self.boards[name].gpus:
            supported = f"Supported GPUs: {', '.join(self.boards[name].gpus)}"
            return 400, f"GPU type '{gpu}' is not supported for leaderboard '{name}'. {supported}"
        if len(source.encode()) > 1_000_000:
            return 413, "Submission file is too large (limit: 1MB)."
        return (500, "Your code contains work on another stream.") if "stream" in source.lower() else None

    def _late_refusal(self, name: str, mode: str) -> tuple[int, str] | None:
        board, now = self.boards[name], self.clock.time()
        bucket = "leaderboard" if mode == "leaderboard" else "test"
        alike = (one for one in self.submissions if (one.mode == "leaderboard") == (mode == "leaderboard"))
        recent = [one.time for one in alike if one.board == name and one.time > now - 3600]
        if (limit := board.per_hour.get(bucket)) is not None and len(recent) >= limit:
            wait = int(recent[0] + 3600 - now) if recent else 0
            count = f"{len(recent)}/{limit} {bucket} submissions per hour"
            return 429, f"Rate limit exceeded: {count}. Try again in {wait}s."
        if board.deadline.timestamp() < now:
            return 400, f"The deadline to submit to {name} has passed.\nIt was {board.deadline}."
        return None

    def _chain(self, submission: Submission, secret: bool) -> list[dict[str, Any]]:
        board, runs = self.boards[submission.board], []
        timed = board.benchmarks[-1:] if board.ranking_by == "last" else board.benchmarks
        plans = {
            "test": [("test", board.tests)],
            "benchmark": [("benchmark", timed)],
            "leaderboard": [("test", board.tests), ("benchmark", timed), ("leaderboard", timed)],
            "profile": [
                (f"profile.{index}", [case])
                for index, case in enumerate(board.benchmarks)
                if submission.form.get("benchmark_index") in (None, str(index))
            ],
        }
        for mode, cases in plans[submission.mode]:
            doomed = secret and submission.ending == "secret_fails"
            results: list[Result] = [
                "wrong" if doomed else self.measure(submission.source, one) for one in cases
            ]
            log = _log(mode, cases, results)
            passed, score = log.get("check") == "pass", None
            if passed and mode == "leaderboard":
                mean = statistics.geometric_mean if board.ranking_by == "geom" else statistics.fmean
                score = f"{mean(map(float, results)) / 1e6:.12f}"
            runs.append({"mode": mode, "secret": secret, "score": score, "passed": passed, "result": log})
            if not passed:
                break
        return runs

    def _ranking(self, name: str, gpu: str) -> Reply:
        if name not in self.boards:
            return _error(500, f"Error fetching submissions: {_no_board(name)}")
        if gpu not in self.boards[name].gpus:
            return _error(
                500, f"Error fetching submissions: Invalid GPU type '{gpu}' for leaderboard '{name}'"
            )
        here = [one for one in self.submissions if (one.board, one.gpu) == (name, gpu)]
        mine = sorted((float(one.score), one.id, 1, "me") for one in here if one.score)[:1]
        rivals = [
            (us / 1e6, 9000 + n, 2 + n, f"rival{n}") for n, us in enumerate(self.boards[name].rivals_us)
        ]
        keys, places = ("submission_score", "submission_id", "user_id", "user_name"), sorted(mine + rivals)
        ranks = [1 + sum(other[0] < one[0] for other in places) for one in places]
        rows = [dict(zip(keys, place, strict=True)) for place in places]
        return Reply(200, [{**row, "rank": rank} for row, rank in zip(rows, ranks, strict=True)])


class _Handler(BaseHTTPRequestHandler):
    fake: FakeKernelBot

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.fake._lock:
            fault, dropped = self.fake._take_fault(self.command, self.path)
            reply = Reply(502, "<html>Bad Gateway</html>")
            if not dropped:
                answer = self.fake._answer(self.command, self.path, self.headers["X-Popcorn-Cli-Id"], body)
                reply = reply if fault == "502_after" else answer
        if isinstance(fault, Reply) or fault == "html":
            reply = Reply(200, "<html>Sign in</html>") if fault == "html" else fault
        self.fake.on_request(self.command, self.path)
        if fault == "slow":
            self.fake._closed.wait()
        elif fault in ("reset_before", "reset_after"):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        else:
            with suppress(OSError):  # the client may have been killed
                self._send(reply, cut=fault == "cut")

    def do_POST(self) -> None:
        self.do_GET()

    def do_DELETE(self) -> None:
        self.do_GET()

    def log_message(self, *_: Any) -> None:
        pass

    def _send(self, reply: Reply, cut: bool) -> None:
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if cut else content)


def _log(mode: str, cases: Sequence[Case], results: Sequence[Result]) -> dict[str, str]:
    kind = "test" if mode == "test" else "benchmark"
    if "timeout" in results or (kind == "benchmark" and results[0] == "crash"):  # the warm-up comes first
        return {"timeout": ""} if "timeout" in results else {}
    log = {f"{kind}-count": str(len(cases))}
    for index, (case, result) in enumerate(zip(cases, results, strict=True)):
        key = f"{kind}.{index}"
        log[f"{key}.spec"] = "; ".join(f"{name}: {value}" for name, value in sorted(case.items()))
        if result == "crash":
            return log
        if isinstance(result, str):
            log |= {f"{key}.status": "fail", f"{key}.error": "3 elements differ from the reference"}
        elif mode == "test":
            log[f"{key}.status"] = "pass"
        elif mode.startswith("profile"):
            log[f"{key}.report"] = base64.b64encode(b"canned profile table\n").decode()
        else:
            factors = {"mean": 1000, "std": 10, "err": 1, "best": 980, "worst": 1040}
            log |= {f"{key}.{name}": str(result * factor) for name, factor in factors.items()}
    return {**log, "check": "fail" if "wrong" in results else "pass"}


def _receipt(submission: Submission) -> dict[str, Any]:
    ended = submission.polls_left <= 0 and submission.ending != "never"
    status, error = ("succeeded" if ended else "pending"), None
    if ended and submission.ending == "hacked":
        status, error = "hacked", _GUARD
    elif ended and submission.mode == "leaderboard" and not submission.score:
        which = "secret" if any(run["score"] for run in submission.runs) else "ranked"
        status = "failed"
        error = (
            f"{which} validation failed on {submission.gpu}; submission will not appear on the leaderboard"
        )
    runs = []
    for run in submission.runs if ended else ():
        timed_out = "timeout" in run["result"]
        times = {
            "start_time": _iso(submission.time),
            "end_time": _iso(submission.time + (181 if timed_out else 2)),
        }
        runs.append({**run, **times, "runner": submission.gpu, "result": {} if timed_out else run["result"]})
        if run["secret"] or run["mode"] not in ("test", "benchmark"):
            del runs[-1]["result"]
    job = {"status": None, "error": None} if submission.listened else {"status": status, "error": error}
    return {
        **_listed(submission),
        "user_id": "1",
        "done": ended,
        "code": submission.source,
        "runs": runs,
        "job": job,
    }


def _full_result(submission: Submission, secret: bool, printed: str) -> dict[str, Any]:
    runs = {}
    for run in (one for one in submission.runs if one["secret"] == secret):
        log = run["result"]
        code = 114 if "timeout" in log else {"pass": 0, "fail": 112}.get(log.get("check"), 1)
        stderr = "error: identifier `tile` is undefined\n" if code == 1 else ""
        trace = {"profiler": "Nsight-Compute", "trace": _trace(submission.form)}
        # Under a filter that matches no kernel, the evaluator passes and the profiler has nothing.
        is_empty = submission.form.get("ncu_kernel_name") == "absent"
        stderr += "NCU did not produce a report." * is_empty
        runs[run["mode"]] = {
            "run": {
                "passed": run["passed"],
                "success": code in (0, 112) and not is_empty,
                "stdout": printed,
                "stderr": stderr,
                "exit_code": code,
                "result": {} if code == 114 else log,
            },
            "profile": trace if submission.mode == "profile" and not is_empty else None,
        }
    error = "" if runs else "runner could not start"
    return {"success": bool(runs), "error": error, "system": {"torch": "2.9.1"}, "runs": runs}


def _trace(form: Mapping[str, str]) -> str:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        if form:
            archive.writestr(
                "profile_data/ncu-details.txt", f"canned details of {form.get('ncu_kernel_name')}"
            )
    return base64.b64encode(content.getvalue()).decode()


def _listed(submission: Submission) -> dict[str, Any]:
    scores = (None, submission.score, None) if submission.score else ()
    return {
        "id": submission.id,
        "leaderboard_name": submission.board,
        "file_name": submission.file_name,
        "submission_time": _iso(submission.time),
        "done": submission.polls_left <= 0 and submission.ending != "never",
        "runs": [{"gpu_type": submission.gpu, "score": score} for score in scores],
    }


def _described(name: str, board: Board) -> dict[str, Any]:
    return {
        "name": name,
        "deadline": board.deadline.isoformat(),
        "gpu_types": board.gpus,
        "visibility": "public",
        "secret_seed": 625694822,
        "task": {
            "tests": board.tests,
            "benchmarks": board.benchmarks,
            "ranking_by": board.ranking_by,
            **{f"{mode}_timeout": board.timeout_s for mode in ("test", "benchmark", "ranked")},
        },
    }


def _event(name: str, **data: Any) -> Reply:
    last = json.dumps({"status": "success" if name == "result" else "error", **data})
    return Reply(200, f'event: status\ndata: {{"status": "processing"}}\n\nevent: {name}\ndata: {last}\n\n')


def _error(status: int, detail: Any) -> Reply:
    return Reply(status, {"detail": detail})


def _no_board(name: str) -> str:
    return f"Leaderboard `{name}` does not exist."


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
