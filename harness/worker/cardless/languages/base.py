"""What every language does without the card: it compiles, skips the launch, and says who is to blame."""

import contextlib
import importlib.metadata
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from harness.files import write_atomically
from harness.languages import Language
from harness.memory import chain
from harness.records import Device, digest
from harness.toolchains.cuda.resources import function_name
from harness.toolchains.errors import NotEmulated, Rejected
from harness.worker.cardless.builds import CardlessBuilds
from harness.worker.cardless.findings import Findings
from harness.worker.cardless.pretend_gpu import wants_the_card
from harness.worker.effects.own_code import OwnModule

_OF_THE_VERSION = re.compile(
    r"no attribute|(?:keyword|positional) argument|[Uu]nsupported|not supported|Internal|ICE"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class Compiler:
    language: Language
    device: Device
    findings: Findings
    building: Callable[[], AbstractContextManager[None]]
    builds: CardlessBuilds

    def install(self) -> None:
        """Changes its library for good. An error leaves the library absent."""
        raise NotImplementedError

    def compile_unreached(self, module: OwnModule) -> None:
        """At the end of the job, if a kernel can be compiled without its arguments."""

    @contextlib.contextmanager
    def compiling(self, kernel: str, is_last_step: bool = True) -> Iterator[None]:
        """The file gets a compiler's error as it is, and a `NotEmulated` for any other."""
        try:
            with self.building(), self.findings.unrecorded():
                yield
        except (Exception, NotEmulated) as error:
            kind = "" if isinstance(error, Rejected | NotEmulated) else f"{type(error).__name__}: "
            said = kind + _COLOUR.sub("", str(error)).strip().removeprefix(kind)
            if cause := self._excuse(error, said):
                self.findings.not_compiled.append(lack := f"{self.language.name}'s {kernel} {cause}")
                raise NotEmulated(lack) from None
            self.findings.refuse(error, said, kernel)
            raise
        if is_last_step:
            self.findings.built.add(kernel)

    def report(self, cubin: bytes, name: Callable[[str], str] = function_name, shared_bytes: int = 0) -> None:
        """`name` gives the file's name for a symbol, and `shared_bytes` is what a launch adds."""
        from harness.toolchains.cuda.cubin import read_cubin  # which every other worker can do without

        path = self.builds.cache / "cuda" / digest(cubin.hex()) / "kernels.cubin"
        write_atomically(path, cubin)
        for kernel in read_cubin(cubin, self.device.arch, name, shared_bytes):
            self.findings.compiled(kernel, path)

    def _excuse(self, error: BaseException, said: str) -> str:
        first, pinned = said.partition("\n")[0][:200], self.language.judges_version
        for cause in chain(error):
            if isinstance(cause, NotEmulated | OSError | ImportError | MemoryError) or wants_the_card(cause):
                return f"needs something of the judge's machine or its card ({first})"
        version = importlib.metadata.version(self.language.distribution)
        if not (pinned and version.startswith(pinned)) and _OF_THE_VERSION.search(said):
            return f"fails with version {version}, where the judge's may not ({first})"
        return ""


def replace(owner: Any, name: str, substitute: Callable[..., Any]) -> None:
    """The substitute gets the original before the call's own arguments."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: substitute(original, *args, **kwargs))
