"""One live connection to an agent: installing it, asking it things, and noticing that it is gone."""

import base64
import contextlib
import functools
import io
import itertools
import json
import pickle
import queue
import threading
import time
import zipfile
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.records import Device, digest
from harness.targets.rented import bootstrap, protocol
from harness.targets.rented.protocol import Opening, Pipe

_PACKAGE = Path(__file__).parents[2]
_NOT_FOR_WORKERS = ("data", "cli", "api", "history", "importer", "discovery")


class LinkLost(Exception):
    """It says nothing about the jobs that were running."""


class Link:
    def __init__(self, pipe: Pipe, opening: Opening, name: str, note: Callable[[str], None]) -> None:
        """`name` is the machine's, for messages."""
        self._pipe, self._name = pipe, name
        self._sending, self._guard = threading.Lock(), threading.Lock()
        self._news: queue.Queue[Mapping[str, Any] | None] = queue.Queue()
        self._waiting: dict[int, Future[Mapping[str, Any]]] = {}
        self._numbers, self._heard_at = itertools.count(), time.monotonic()
        self.lost = threading.Event()
        threading.Thread(target=self._read, daemon=True).start()
        try:
            ready = self._start(opening, note)
        except BaseException:
            self.close()
            raise
        self.device = Device(**ready["device"] | {"modules": tuple(ready["device"]["modules"])})
        self.width, self.card = int(ready["width"]), f"{ready['machine']}/{self.device.uuid[:8]}"
        threading.Thread(target=self._beat, daemon=True).start()

    def ask(self, question: object) -> Mapping[str, Any]:
        """The reply has an `answer` or an `error`."""
        reply: Future[Mapping[str, Any]] = Future()
        with self._guard:
            if self.lost.is_set():
                raise LinkLost
            self._waiting[number := next(self._numbers)] = reply
        self._send(pickle.dumps((number, question)))
        return reply.result()

    def close(self) -> None:
        with self._guard:
            self.lost.set()
            while self._waiting:
                self._waiting.popitem()[1].set_exception(LinkLost())
        self._pipe.close()

    def _start(self, opening: Opening, note: Callable[[str], None]) -> Mapping[str, Any]:
        version, archive = _package()
        self._send(Path(bootstrap.__file__).read_bytes() + f"\nstart({version!r})".encode())
        while (message := self._next_news()) is not None:
            if "ready" in message:
                return dict(message["ready"])
            if "error" in message:
                raise UserError(f"on {self._name}: {message['error']['cause']}")
            if "note" in message:
                note(f"on {self._name}: {message['note']}")
            elif message.get("wants") == "package":
                note(f"installing kernel-harness on {self._name}")
                self._send(archive)
            elif message.get("wants") == "opening":
                self._send(pickle.dumps(opening))
        raise UserError(self._pipe.why_closed())

    def _next_news(self) -> Mapping[str, Any] | None:
        try:
            return self._news.get(timeout=bootstrap.PATIENCE_S)
        except queue.Empty:
            raise UserError(f"{self._name} has said nothing for {bootstrap.PATIENCE_S} s") from None

    def _send(self, data: bytes) -> None:
        with self._sending, contextlib.suppress(OSError):  # the reader hears of the loss
            self._pipe.send(base64.b64encode(data).decode() + "\n")

    def _read(self) -> None:
        try:
            for line in self._pipe.lines():
                self._heard_at = time.monotonic()
                if message := line.partition(bootstrap.PREFIX)[2]:
                    self._deliver(json.loads(message))
        except ValueError:
            pass  # the last line was cut short
        finally:
            self._news.put(None)
            self.close()

    def _deliver(self, message: Mapping[str, Any]) -> None:
        with self._guard:
            if reply := self._waiting.pop(message.get("number", -1), None):
                reply.set_result(message)
            elif message:
                self._news.put(message)

    def _beat(self) -> None:
        """A connection can die without closing. Each beat has a thread, since sending then blocks."""
        while not self.lost.wait(protocol.HEARTBEAT_S):
            if time.monotonic() - self._heard_at > protocol.SILENCE_S:
                self.close()
            else:
                threading.Thread(target=self._send, args=[b""], daemon=True).start()


@functools.cache
def _package() -> tuple[str, bytes]:
    """A hash of the code that workers need, and that code as a zip. It holds nothing of the user's."""
    files = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file()
        and path.suffix != ".pyc"
        and path.relative_to(_PACKAGE).parts[0] not in _NOT_FOR_WORKERS
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return digest(repr(files)), packed.getvalue()
