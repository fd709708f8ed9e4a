"""The backend of a job without the card. It runs the file on the CPU.

Each kernel is compiled for the judge's GPU. HIP kernels run in the gfx950 emulator.
Any other launch is skipped, and the answer is then not checked.
"""

import contextlib
import importlib
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from torch import Tensor, UntypedStorage

from harness.languages import LANGUAGES, Language
from harness.records import Status
from harness.toolchains.errors import Fault, NotEmulated
from harness.toolchains.gfx950.emulator import describe_schedule
from harness.toolchains.libraries import SETTING, equivalents_file, find_aiter
from harness.worker.building.compiler_cache import CompileError
from harness.worker.building.jit import CAUGHT
from harness.worker.cardless.absent_libraries import AbsentLibraries
from harness.worker.cardless.builds import CardlessBuilds
from harness.worker.cardless.equivalents import Equivalents, may_patch
from harness.worker.cardless.findings import Findings
from harness.worker.cardless.judges_machine import watch_the_machine
from harness.worker.cardless.languages.base import Compiler
from harness.worker.cardless.pretend_gpu import AsOnTheCard, pretending
from harness.worker.cardless.unreached_sources import decorated_kernels
from harness.worker.cardless.verdict import why_unchecked
from harness.worker.effects.own_code import own_modules
from harness.worker.process.messages import Setup
from harness.worker.timing.backend import CpuBackend
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.tensors import tensors
from harness.worker.verify.verifier import Kernel

_UNLIKE_THE_CPU = {
    "torch's autocast for the card": r"autocast",
    "the card's alignment": r"(?:data_ptr|intptr_t)[^;\n]*(?:% *(?:128|256|512)|& *(?:127|255|511))\b",
}


class Emulation(CpuBackend):
    def __init__(
        self, setup: Setup, scratch: Path, building: Callable[[], AbstractContextManager[None]]
    ) -> None:
        super().__init__(setup.problem.timing)
        self._device, self._building = setup.device, building
        self._problem_text = "".join(setup.problem.files.values())
        self._home, self._triton_cache = scratch / "home", setup.cache / "triton"
        self.findings = Findings()
        self.stands_for_the_judge = "stands for" in setup.device.environment
        self.place = "cpu"  # or `meta`, for inputs that are too large to make
        equivalents = Equivalents(equivalents_file(setup.problem), self.findings)
        self._builds = CardlessBuilds(setup.device, setup.cache, equivalents, self.findings)
        self.libraries = AbsentLibraries(setup.device, equivalents, scratch, self.findings)
        self._compilers: list[Compiler | CardlessBuilds] = [self._builds]
        self._exposed: set[int] = set()
        self._in_use: list[UntypedStorage] = []
        self._input_names: dict[int, str] = {}
        self._namespace: dict[str, Any] = {}
        self._calls, self._printed, self._source = 0, "", ""
        self._has_launched = False
        self.extra: dict[str, Any] = {}
        if emulator := self._builds.emulator:
            self.findings.on_skip = emulator.stop

    def install(self, source: str, only_watches: bool = False) -> None:
        """Changes the process for good, so it is for a worker alone."""
        self._source, self.findings.only_watches = source, only_watches
        self.findings.unanswered += [
            name for name, sign in _UNLIKE_THE_CPU.items() if re.search(sign, source) and not only_watches
        ]
        if checkout := find_aiter():
            os.environ[SETTING] = str(checkout)
        # Many files clear the judge's caches under its home, and here those would be the user's own.
        self._home.mkdir()
        os.environ.update(HOME=str(self._home), TRITON_CACHE_DIR=str(self._triton_cache))
        for name in ("TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH", "TRITON_INTERPRET"):
            os.environ.pop(name, None)  # the user's own, which the judge does not have
        for package, language in LANGUAGES.items():
            sign = "|".join((language.sign, re.escape(package), *language.serves))
            is_for_the_card = language.needs != "cuda" or not self._builds.is_amd
            if language.without_card and is_for_the_card and re.search(sign, source + self._problem_text):
                self._install_language(package, language)
        sys.meta_path.insert(0, self.libraries)
        watch_the_machine(self._device.environment.get("judge's folders", "").split(), self.findings)

    def _install_language(self, package: str, language: Language) -> None:
        module = importlib.import_module(f"harness.worker.cardless.languages.{language.without_card}")
        compiler = module.Compiler(language, self._device, self.findings, self._building, self._builds)
        with contextlib.suppress(Exception):  # it is missing, or of a version that does not fit
            compiler.install()
            self._compilers.append(compiler)
            self.libraries.present.append(package)

    def load_inline(self, given: dict[str, Any], library: Path) -> Any:
        return self._builds.load_inline(given, library, lambda: AsOnTheCard(self._expose, self.place))

    def importing(self, namespace: dict[str, Any]) -> AbstractContextManager[None]:
        self._namespace = namespace
        return self._as_on_the_card(schedule=0)

    def watched(self, kernel: Kernel) -> Kernel:
        """Each call has another order of waves and workgroups."""

        def call(data: Any) -> Any:
            self._input_names = {
                tensor.untyped_storage().data_ptr(): f"data{path}" for path, tensor in tensors(data).items()
            }
            self._calls += 1
            self.findings.skipped_earlier = len(self.findings.not_run)
            with self._as_on_the_card(schedule=self._calls - 1):
                output = kernel(data)
            self._has_launched |= bool(self._builds.emulator and self._builds.emulator.has_launched)
            if not self._has_launched:  # then there is nothing of the file's own to verify
                self.findings.not_run += self.findings.with_unchecked_settings
            if self.findings.stood_in and may_patch(self._source):
                self.findings.unanswered.append("the library with this file's patches")
            if self.findings.not_run[self.findings.skipped_earlier :] or self.findings.lacks:
                raise NotEmulated(self.findings.what_was_missed)
            return output

        return call

    def repeat_orders(self) -> None:
        """The next calls have the orders that the second and the later ones had."""
        self._calls = 1

    @property
    def is_past_first_call(self) -> bool:
        return self._calls > 1

    def verdict(self, error: BaseException | None, ending: BaseException | None) -> tuple[Status, str] | None:
        """Where the job's end means something else here than on a card. It also fills in `extra`.

        `ending` is what stopped the file. `error` is the same, or else a compiler's that came before it.
        """
        found, refusal = self.findings, None
        unchecked = error and why_unchecked(error, found, self.libraries.imported)
        was_caught = CAUGHT in getattr(error, "__notes__", ())
        went_on = was_caught or isinstance(ending, NotEmulated | WrongAnswer | None)
        for failure, (said, kernel) in found.refused.items():
            if failure is error or (kernel and kernel not in found.built):
                refusal = f"{said}\n{CAUGHT}" if went_on else said
            else:
                last = said.rpartition("\n")[2]
                found.remarks.append(f"it goes on without a kernel or configuration that fails: {last}")
        with self._building(), contextlib.suppress(SyntaxError):  # the judge's Python may be newer
            for module in () if found.only_watches else own_modules(self._source, self._namespace):
                for compiler in self._compilers:
                    compiler.compile_unreached(module)
                found.unlaunched = dict.fromkeys(decorated_kernels(module.source)) | found.unlaunched
        self.extra = {
            "kernels": found.kernels,
            "notes": list(dict.fromkeys([*found.not_compiled, *found.remarks])),
            "unlaunched": found.unlaunched,
            "built": sorted(found.built & found.unlaunched.keys()),
            "stood_in": list(dict.fromkeys(found.stood_in)),
            "printed": self._printed,
        }
        if isinstance(error, CompileError):
            return None
        if found.rejections:
            return "compile_error", found.rejections[0]
        if refusal:
            return "compile_error", refusal
        if unchecked:
            has_compiled = found.kernels or found.built or any(found.unlaunched.values())
            self.extra["unchecked"] = (
                "compiled" if has_compiled and not found.not_compiled else "not_emulated"
            )
            lacking = (LANGUAGES[name] for name in LANGUAGES if name in self.libraries.imported)
            remedies = (
                f". To compile {kind.name} here, run `{kind.remedy}`" for kind in lacking if kind.extra
            )
            return "runtime_error", (found.not_compiled or [unchecked])[0] + "".join(remedies)
        if isinstance(error, Fault):
            return "runtime_error", str(error)
        if isinstance(error, WrongAnswer) and self.is_past_first_call and self._has_launched:
            order = describe_schedule(self._calls - 1)
            return "wrong", f"{error}\nIn this call the waves and workgroups ran {order}."
        return None

    @contextlib.contextmanager
    def _as_on_the_card(self, schedule: int) -> Iterator[None]:
        if emulator := self._builds.emulator:
            emulator.begin(schedule)
            if self.place == "meta":
                emulator.stop()
        self.findings.is_in_the_file = True
        try:
            with pretending(self._device.arch), AsOnTheCard(self._expose, self.place):
                yield
        finally:
            self.findings.is_in_the_file = False
            self._in_use.clear()
            if emulator := self._builds.emulator:
                self._printed = self._printed or emulator.printed
                emulator.raise_trouble()

    def _expose(self, tensor: Tensor) -> None:
        """Lets kernels touch the tensor's storage for as long as it lives."""
        storage = tensor.untyped_storage()
        # On a card, the address of a temporary stays good for a launch that is queued at once.
        self._in_use.append(storage)
        if (
            (address := storage.data_ptr())
            and address not in self._exposed
            and (emulator := self._builds.emulator)
        ):
            form = f"{str(tensor.dtype).removeprefix('torch.')} {tuple(tensor.shape)}"
            if emulator.allow(
                f"{self._input_names.get(address, 'a tensor')} of {form}", address, storage.nbytes()
            ):
                self._exposed.add(address)
                weakref.finalize(storage, self._exposed.discard, address)
                weakref.finalize(storage, emulator.forbid, address)
