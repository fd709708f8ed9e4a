"""A pipe as a transport: installing an agent at its end, asking it things, and noticing that it is gone."""

import base64
import contextlib
import functools
import io
import itertools
import json
import pickle
import threading
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from pathlib import Path

from harness.errors import UserError
from harness.records import digest
from harness.targets.host import Host
from harness.targets.remote_host import Call, Opening, RemoteHost, Reply
from harness.targets.rented import bootstrap, protocol
from harness.targets.rented.protocol import Pipe
from harness.targets.target import TargetLost

_PACKAGE = Path(__file__).parents[2]
_NOT_FOR_WORKERS = ("data", "cli", "api", "history", "importer", "discovery")


class PipeTransport:
    """One host, which is reached again if it is lost."""

    def __init__(
        self, name: str, connect: Callable[[], Pipe], opening: Opening, note: Callable[[str], None]
    ) -> None:
        self._new_link: Callable[[], Link] = lambda: Link(connect(), opening, name, note)
        self._link, self._closed = self._new_link(), False

    def hosts(self) -> Sequence[Host]:
        link = self._link
        return [] if link.lost.is_set() else [link.host]

    def reach(self) -> None:
        if not self._link.lost.is_set():  # so the pool has passed it over
            raise TargetLost(f"{self._link.host.label} came back with another GPU or other software")
        self._link = self._new_link()
        if self._closed:  # meanwhile
            self.close()

    def close(self) -> None:
        self._closed = True
        self._link.close()


class Link:
    def __init__(self, pipe: Pipe, opening: Opening, name: str, note: Callable[[str], None]) -> None:
        """`name` is the machine's, for messages."""
        self._pipe, self._opening, self._name, self._note = pipe, opening, name, note
        self._sending, self._guard = threading.Lock(), threading.Lock()
        # Starting is the first call, and the only one whose reply has no number.
        self._waiting = {0: (started := Future[Reply]())}
        self._numbers, self._heard_at = itertools.count(1), time.monotonic()
        self.lost = threading.Event()
        threading.Thread(target=self._read, daemon=True).start()
        try:
            self._send(Path(bootstrap.__file__).read_bytes() + f"\nstart({_package()[0]!r})".encode())
            while not wait([started], protocol.HEARTBEAT_S).done:
                if time.monotonic() - self._heard_at > bootstrap.PATIENCE_S:
                    raise UserError(f"{name} has said nothing for {bootstrap.PATIENCE_S} s")
            if "answer" not in (reply := started.result()):
                raise UserError(f"on {name}: {reply['error']['cause']}" if reply else pipe.why_closed())
            self.host = RemoteHost(name, reply["answer"], self._ask, opening.problem)
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._beat, daemon=True).start()

    def _ask(self, call: Call) -> Reply:
        reply: Future[Reply] = Future()
        with self._guard:
            if self.lost.is_set():
                return {}
            self._waiting[number := next(self._numbers)] = reply
        self._send(pickle.dumps((number, call)))
        return reply.result()

    def close(self) -> None:
        with self._guard:
            self.lost.set()
            while self._waiting:
                self._waiting.popitem()[1].set_result({})
        self._pipe.close()

    def _send(self, data: bytes) -> None:
        with self._sending, contextlib.suppress(OSError):  # the reader hears of the loss
            self._pipe.send(base64.b64encode(data).decode() + "\n")

    def _read(self) -> None:
        try:
            for line in self._pipe.lines():
                self._heard_at = time.monotonic()
                if message := line.partition(bootstrap.PREFIX)[2]:
                    self._hear(json.loads(message))
        except ValueError:
            pass  # the last line was cut short
        finally:
            self.close()

    def _hear(self, message: Reply) -> None:
        match message:
            case {"note": note}:
                self._note(f"on {self._name}: {note}")
            case {"wants": "package"}:
                self._note(f"installing kernel-harness on {self._name}")
                self._send(_package()[1])
            case {"wants": "opening"}:
                self._send(pickle.dumps(self._opening.without_our_paths()))
            case _ if message:
                with self._guard:
                    if reply := self._waiting.pop(message.get("number", 0), None):
                        reply.set_result(message)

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
