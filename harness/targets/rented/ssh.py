"""A pipe through the user's own `ssh`, with its config, keys and known hosts. It forwards no port."""

import contextlib
import io
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable

from harness.errors import UserError
from harness.targets.rented.bootstrap import PREFIX
from harness.targets.rented.protocol import FIRST_WORDS

_NO_PYTHON, _SSH_FAILED = 86, 255
_OPTIONS = ("-T", "-a", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oConnectTimeout=20")
# A command's shell reads no profile, so it often lacks the environment that a login would activate.
_USUAL_PYTHONS = (
    'python3 python "$("$SHELL" -lc "command -v python3" </dev/null 2>/dev/null | tail -n 1)" '
    "~/.venv/bin/python ~/miniconda3/bin/python /opt/conda/bin/python /venv/main/bin/python"
)
_WILL_DO = 'import importlib.util as u, sys; sys.exit(sys.version_info < (3, 11) or not u.find_spec("torch"))'


class SshPipe:
    def __init__(self, host: str, python: str | None) -> None:
        if not shutil.which("ssh"):
            raise UserError("--target ssh needs the `ssh` command; install OpenSSH's client")
        self._host, self._python, self._said, self._printed = host, python, "", ""
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            ["ssh", *_OPTIONS, "--", host, shlex.join(["sh", "-c", _script(python)])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            bufsize=0,
        )

    def send(self, line: str) -> None:
        assert self._process.stdin
        rest = memoryview(line.encode())
        with contextlib.suppress(ValueError):  # it has been closed
            while rest:
                rest = rest[self._process.stdin.write(rest) :]

    def lines(self) -> Iterable[str]:
        """Closes what it reads. `close` cannot, since another thread may call that during a read."""
        assert self._process.stdout
        with self._complaints, io.TextIOWrapper(self._process.stdout, "utf-8", "replace") as output:
            for line in output:
                if line.strip():
                    self._printed = "" if PREFIX in line else line.strip()
                yield line
            self._process.wait()
            self._complaints.seek(0)
            self._said = self._complaints.read().decode(errors="replace").strip()

    def why_closed(self) -> str:
        said, host = self._said, self._host
        last = said.rpartition("\n")[2].strip()
        if self._process.returncode == _NO_PYTHON:
            found = f"{self._python} on {host} is not" if self._python else f"{host} has no"
            return f"{found} Python 3.11 or later with torch; install it, or name one with --python"
        if "Host key verification failed" in said:
            state = "has changed" if "HAS CHANGED" in said else "is not known"
            return f"the host key of {host} {state}; run `ssh {shlex.quote(host)}` yourself, and check it"
        if self._process.returncode == _SSH_FAILED:
            return f"ssh cannot reach {host}: {last}"
        words = "; ".join(filter(None, (last, self._printed))) or "it ended without a word"
        if "PTY" in words:
            words += ". A proxy such as RunPod's runs no commands, so use the machine's own ssh port"
        return f"kernel-harness did not start on {host}: {words}"

    def close(self) -> None:
        """The agent sees its input end, and stops its workers."""
        assert self._process.stdin
        self._process.stdin.close()
        self._process.terminate()
        self._process.wait()


def _script(python: str | None) -> str:
    """One line of POSIX shell, which any login shell can pass on."""
    if python is None:
        candidates = _USUAL_PYTHONS
    else:
        candidates = f"~/{shlex.quote(python[2:])}" if python.startswith("~/") else shlex.quote(python)
    will_do = f'"$p" -c {shlex.quote(_WILL_DO)} </dev/null >/dev/null 2>&1'
    start = f'exec "$p" -P -c {shlex.quote(FIRST_WORDS)}'
    return f"for p in {candidates}; do {will_do} && {start}; done; exit {_NO_PYTHON}"
