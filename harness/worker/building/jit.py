"""Watching the compilers that a file calls.

While they work they give up the device and stop the run clock. Their errors keep their types, which
autotuners catch, and are noted, since a file that catches one goes on without the kernel that it was to time.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import MethodType, ModuleType
from typing import Any

from harness.languages import LANGUAGES
from harness.worker.effects.hooks import ImportHook
from harness.worker.effects.own_code import is_own_frame

_TRITON_LOADS = "CompiledKernel._init_handles"  # where a kernel that has compiled may not fit the card
_NVRTC = "nvrtcCompileProgram"
# Where they start up, compile and use their disk caches, usually within a kernel's first call.
JIT_COMPILERS = {
    "torch._dynamo.output_graph": ("OutputGraph.call_user_compiler",),  # it wraps the errors of the next
    "torch._inductor.compile_fx": ("compile_fx",),
    "torch.utils.cpp_extension": ("_jit_compile",),
    "triton.compiler.compiler": (_TRITON_LOADS,),
    **{module: places for language in LANGUAGES.values() for module, places in language.compilers.items()},
}
CAUGHT = "The file caught this error, and went on without that build."


class JitWatch:
    """Wraps each one as its module is imported: before others bind it, and even within a call."""

    def __init__(self, building: Callable[[], AbstractContextManager[None]]) -> None:
        self._building = building
        self._failures: dict[BaseException, set[Hashable]] = {}  # with the names of what was to be built
        self._built: set[Hashable] = set()
        for name in JIT_COMPILERS.keys() & sys.modules.keys():
            self._watch(sys.modules[name])
        ImportHook(JIT_COMPILERS.__contains__, self._importing)

    @contextmanager
    def compiling(self, compiler: str, *names: Hashable) -> Iterator[None]:
        with self._noting(compiler, *names), self._building():
            yield

    @contextmanager
    def _noting(self, compiler: str, *names: Hashable) -> Iterator[None]:
        """A success makes good a failure of this compiler that shares one of the names, or is among them."""
        # Tracebacks hold tensors, and an autotuner may meet many failures.
        self._failures = dict(
            item for item in list(self._failures.items()) if self._built.isdisjoint(item[1])
        )
        try:
            yield
        except Exception as error:
            self._failures[error] = {(compiler, name) for name in (*names, error)}
            raise
        self._built.update((compiler, name) for name in names)

    def raised(self, error: BaseException) -> bool:
        """Whether a compiler is its source."""
        return any(failure is error or failure is error.__cause__ for failure in self._failures)

    def raise_what_was_caught(self) -> None:
        """A failure that the file itself caught and has not made good. A traceback starts where it ended."""
        for error, names in self._failures.items():
            is_the_files = not error.__traceback__ or is_own_frame(error.__traceback__.tb_frame)
            if is_the_files and self._built.isdisjoint(names):
                error.add_note(CAUGHT if error.__traceback__ else "NVRTC returned this to the file.")
                raise error

    @contextmanager
    def _importing(self, module: ModuleType) -> Iterator[None]:
        with self._building():
            yield
        self._watch(module)

    def _watch(self, module: ModuleType) -> None:
        for place in JIT_COMPILERS[module.__name__]:
            holder, _, name = place.rpartition(".")
            owner = getattr(module, holder, None) if holder else module
            if hasattr(owner, name):  # another version may lack it, and then compiles on the clock
                wrap: Any = {_TRITON_LOADS: self._as_load, _NVRTC: self._as_nvrtc}.get(place, self._as_build)
                setattr(owner, name, wrap(getattr(owner, name), place))

    def _as_load(self, method: Callable[[Any], None], place: str) -> Callable[..., Any]:
        """It needs the device, and every launch calls it, so the watch ends once the kernel is loaded."""

        def load(kernel: Any) -> None:
            with self._noting(place, kernel.name):
                method(kernel)
            setattr(kernel, method.__name__, MethodType(method, kernel))

        return load

    def _as_nvrtc(self, function: Callable[..., Any], place: str) -> Callable[..., Any]:
        """It returns a status, which the file may ignore. The next success makes a failure good."""

        def build(program: Any, *args: Any, **kwargs: Any) -> Any:
            with self._building():
                answer = function(program, *args, **kwargs)
            self._failures = {error: names for error, names in self._failures.items() if place not in names}
            if answer[0]:
                self._failures[RuntimeError(nvrtc_log(program) or answer[0].name)] = {place}
            return answer

        return build

    def _as_build(self, function: Callable[..., Any], place: str) -> Callable[..., Any]:
        @functools.wraps(function)
        def build(*args: Any, **kwargs: Any) -> Any:
            with self.compiling(place, next(filter(None, map(_name_of, args[:2])), "")):
                return function(*args, **kwargs)

        return build


def nvrtc_log(program: Any) -> str:
    nvrtc = sys.modules["cuda.bindings.nvrtc"]
    # With a byte to spare, since Python shares the shortest values, and this one is written to.
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1] + 1)
    nvrtc.nvrtcGetProgramLog(program, log)
    return log.decode(errors="replace").strip("\0\n")


def _name_of(subject: object) -> str:
    """Of a kernel, or a source or the name of a module."""
    function = getattr(subject, "pyfunc", subject)
    return subject if isinstance(subject, str) else getattr(function, "__name__", "")
