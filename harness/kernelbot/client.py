"""KernelBot's HTTP API. A GET is repeated when it fails; an upload never is, since it would count twice."""

import contextlib
import json
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx

from harness.errors import UserError
from harness.kernelbot.account import Account
from harness.kernelbot.faults import RefusedError, ReplyLostError, ReplyTooLargeError, UnreachableError
from harness.kernelbot.log import MAX_MESSAGE
from harness.kernelbot.replies import Json, identifier, is_receipt, mapping, text_of

SubmitMode = Literal["test", "benchmark", "leaderboard", "profile"]
SUBMIT_MODES: tuple[SubmitMode, ...] = ("test", "benchmark", "leaderboard", "profile")
KERNEL_NAME_BASES = ("function", "demangled", "mangled")
MOST_LISTED = 100
MAX_REPLY_MIB = 256  # the largest real ones hold a profile's traces
TIMEOUT_S = 60.0  # between two bytes; an open submission sends a status every 15 s
_CONNECT_S = 10.0
_PAUSES_S = (0.5, 2.0)
_REFUSAL_AS_500 = re.compile(r"does not exist|Invalid GPU type|work on another stream")
_Body = TypeVar("_Body")


@dataclass(frozen=True)
class Capture:
    """What narrows a profile, under the names of the server's form fields."""

    benchmark_index: int | None = None
    ncu_kernel_name: str | None = None
    ncu_kernel_name_base: str | None = None
    ncu_launch_count: int | None = None


@dataclass(frozen=True)
class Upload:
    board: str
    gpu: str
    mode: SubmitMode
    source: str
    file_name: str = "submission.py"
    capture: Capture = Capture()


class Client:
    def __init__(self, account: Account) -> None:
        self.url, self._cli_id = account.url, account.cli_id
        try:
            # Redirects are not followed: one would carry the id to another host.
            self._http = httpx.Client(
                base_url=account.url,
                headers={"X-Popcorn-Cli-Id": account.cli_id} if account.cli_id else {},
                timeout=httpx.Timeout(TIMEOUT_S, connect=_CONNECT_S),
                # On a connection that the server has since closed, an upload would look lost.
                limits=httpx.Limits(max_keepalive_connections=0),
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise UserError(f"cannot use POPCORN_API_URL or the proxy settings: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    @property
    def logged_in(self) -> bool:
        return self._cli_id is not None

    def new_id(self, provider: str) -> str:
        """It is not valid until someone has logged in with it."""
        cli_id = text_of(self._get("/auth/init", dict, provider=provider), "state")
        if not re.fullmatch(r"[\w-]{8,128}", cli_id, re.ASCII):
            raise ReplyLostError(f"the reply from {self.url} holds no login id")
        return cli_id

    def join(self, code: str) -> list[str]:
        """The boards that the invite opens. Claiming it twice does no harm."""
        names = self._ask("POST", "/user/join", dict, json={"code": code}).get("leaderboards")
        if not isinstance(names, list):
            raise ReplyLostError(f"the reply from {self.url} names no leaderboards")
        return list(map(str, names))

    def boards(self) -> dict[str, Json]:
        """By name. Each also comes with the seed of its secret run, which is not ours to know."""
        return {
            text_of(board, "name"): {key: value for key, value in board.items() if key != "secret_seed"}
            for board in self._list("/leaderboards")
        }

    def ranking(self, board: str, gpu: str) -> list[Json]:
        """Each user's best, fastest first."""
        return self._list(_path("submissions", board, gpu))

    def submissions(self, board: str | None, limit: int = MOST_LISTED, offset: int = 0) -> list[Json]:
        """Mine, newest first: on that board, or on all."""
        where = {"leaderboard": board} if board else {}
        return self._list("/user/submissions", **where, limit=limit, offset=offset)

    def receipt(self, submission_id: int) -> Json:
        receipt: Json = self._get(f"/user/submissions/{submission_id}", dict)
        if not is_receipt(receipt):
            raise ReplyLostError(f"the reply from {self.url} is not a submission")
        return receipt

    def delete(self, submission_id: int) -> None:
        try:
            if self._ask("DELETE", f"/user/submissions/{submission_id}", dict).get("status") != "ok":
                raise ReplyLostError(f"the reply from {self.url} does not confirm the deletion")
        except ReplyLostError:
            if not self._is_gone(submission_id):
                raise

    def upload(self, upload: Upload) -> int:
        """Returns the id to poll."""
        path = _path("submission", upload.board, upload.gpu, upload.mode)
        details = mapping(self._ask("POST", path, dict, **_form(upload)).get("details"))
        if (submission_id := identifier(details.get("id"))) is None:
            raise ReplyLostError(f"the reply from {self.url} holds no submission id")
        return submission_id

    def upload_and_listen(self, upload: Upload) -> Json:
        """Holds the connection until the job ends. Returns its `result` or `error` event, which has no id."""
        where = upload.board, upload.gpu
        route = (*where, upload.mode) if upload.capture == Capture() else ("profile", *where)
        with self._request("POST", _path(*route), **_form(upload)) as response:
            name = ""  # of the server-sent event
            for line in _lines(self._chunks(response)):
                key, _, value = line.decode(errors="replace").partition(":")
                if key == "event":
                    name = value.strip()
                elif key == "data" and name in ("result", "error"):
                    with contextlib.suppress(ValueError, RecursionError):
                        if event := mapping(json.loads(self._scrub(value))):
                            return event
        raise ReplyLostError(f"{self.url} closed the connection before the result")

    def _is_gone(self, submission_id: int) -> bool:
        try:
            self.receipt(submission_id)
        except RefusedError as refusal:
            return refusal.status == 404
        return False

    def _list(self, path: str, **query: str | int) -> list[Json]:
        return [item for item in self._get(path, list, **query) if isinstance(item, dict)]

    def _get(self, path: str, kind: type[_Body], **query: str | int) -> _Body:
        for pause_s in _PAUSES_S:
            try:
                return self._ask("GET", path, kind, params=query)
            except ReplyTooLargeError:
                raise
            except (UnreachableError, ReplyLostError):
                time.sleep(pause_s)
        return self._ask("GET", path, kind, params=query)

    def _ask(self, method: str, path: str, kind: type[_Body], **options: Any) -> _Body:
        with self._request(method, path, **options) as response:
            if not isinstance(body := self._json(response), kind):
                raise ReplyLostError(f"the reply from {self.url} is not KernelBot's JSON")
            return body

    @contextlib.contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    status, detail = response.status_code, self._detail(response)
                    if status < 500 or _REFUSAL_AS_500.search(detail):
                        raise RefusedError(detail, status)
                    raise ReplyLostError(f"{self.url} failed: {detail}")
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise UnreachableError(f"cannot reach {self.url}: {self._scrub(str(error))}") from None
        except httpx.HTTPError as error:
            cause = self._scrub(str(error)) or type(error).__name__
            raise ReplyLostError(f"no reply from {self.url}: {cause}") from None

    def _detail(self, response: httpx.Response) -> str:
        body: Json = {}
        with contextlib.suppress(ReplyTooLargeError):  # the status still says whether it was refused
            body = mapping(self._json(response))
        detail = body.get("detail") or body.get("message")
        if isinstance(detail, list):
            detail = "; ".join(str(mapping(item).get("msg", item)) for item in detail)
        return str(detail or f"HTTP {response.status_code} {response.reason_phrase}")[:MAX_MESSAGE]

    def _json(self, response: httpx.Response) -> object:
        try:
            return json.loads(self._scrub(b"".join(self._chunks(response)).decode(errors="replace")))
        except (ValueError, RecursionError):
            return None

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        """Counted once unpacked, since Content-Length may be missing or that of a compressed body."""
        size = 0
        for chunk in response.iter_bytes():
            if (size := size + len(chunk)) > MAX_REPLY_MIB * 2**20:
                cause = f"the reply from {self.url} is larger than the limit of {MAX_REPLY_MIB} MiB"
                raise ReplyTooLargeError(cause)
            yield chunk

    def _scrub(self, text: str) -> str:
        """A proxy's error may echo the request's headers. An id too short to be real could be any word."""
        return text.replace(self._cli_id, "[id]") if self._cli_id and len(self._cli_id) >= 8 else text


def _form(upload: Upload) -> dict[str, Any]:
    fields = {name: str(value) for name, value in asdict(upload.capture).items() if value is not None}
    return {"data": fields, "files": {"file": (upload.file_name, upload.source.encode())}}


def _lines(chunks: Iterable[bytes]) -> Iterator[bytearray]:
    """One can be megabytes long. httpx would also end one at a U+2028, which JSON may hold."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from lines


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)
