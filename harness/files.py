"""Reading what users type, and writing so that a crash leaves the old file or the new one."""

import codecs
import contextlib
import os
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from filelock import FileLock

from harness.errors import UserError

MAX_TEXT_BYTES = 8 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device has no size, and may never end
            raise UserError("is not a regular file", path)
        if status.st_size > MAX_TEXT_BYTES:
            raise UserError(f"is larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB", path)
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}", path) from None


def read_text(path: Path) -> str:
    """The file's text, with LF line ends and no BOM, however an editor saved it."""
    raw = read_bytes(path)
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError("is not UTF-8 text; save it as UTF-8", path, line) from None
    if "\0" in text:
        raise UserError("holds a NUL byte; save it as UTF-8 text", path, line_at(text, text.index("\0")))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_number(variable: str, default: float, is_valid: Callable[[float], bool], wanted: str) -> float:
    """From the environment."""
    if not (written := os.environ.get(variable, "").strip()):
        return default
    with contextlib.suppress(ValueError):
        if is_valid(number := float(written)):
            return number
    raise UserError(f"{variable} must be {wanted}, not {written!r}")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    # The dot hides the temporary from parquet readers.
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        remedy = "Free some space or fix the permissions, then run again; nothing saved before is lost"
        raise UserError(f"cannot be written: {error.strerror}. {remedy}", path) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Of a file that the user named. `inputs` are those that its content is made from."""
    if path.is_dir():
        raise UserError("is a folder; name a file", path)
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise UserError("is a source of what would replace it; name another file", path)


def write_output(path: Path, text: str) -> None:
    """To a file that the user named, which may be a link."""
    check_output(path)
    content = text.encode(errors="backslashreplace")
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(content)
    else:
        write_atomically(path.resolve(), content)


@contextlib.contextmanager
def lock_cache_entry(entry: Path) -> Iterator[None]:
    """Others that need the same entry of the build cache wait. The lock dies with its holder."""
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(entry.with_suffix(".lock")).acquire(poll_interval=0.01)
    except OSError as error:
        remedy = "free some space, or set HARNESS_CACHE to another folder"
        raise UserError(f"cannot be written: {error.strerror}; {remedy}", entry.parent) from None
    with held:
        yield
