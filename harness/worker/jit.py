"""Making the compilers of JIT languages give up the device, and stop the run clock, while they work."""

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Where they start up, compile and use their disk caches, usually within a kernel's first call.
JIT_COMPILERS = {
    "triton.runtime.jit": ("JITFunction.create_binder", "JITFunction._do_compile"),  # Gluon's too
    "triton.runtime.build": ("_build",),
    "tilelang.jit": ("compile", "par_compile", "JITImpl.compile", "JITImpl.get_tir"),
    "tilelang.jit.kernel": ("JITKernel.__init__",),
    "tvm.runtime.executable": ("Executable.export_library",),  # TileLang's host code
    "tilelang.language.eager.builder": ("prim_func",),
    "torch._inductor.compile_fx": ("compile_fx",),
    "torch.utils.cpp_extension": ("_jit_compile",),
    "aiter.jit.core": ("build_module",),
}


class JitWatch:
    """Wraps each one as its module is imported: before others bind it, and even within a call."""

    def __init__(self, building: Callable[[], AbstractContextManager[None]]) -> None:
        self._building = building
        self._failure: Exception | None = None
        for name in JIT_COMPILERS.keys() & sys.modules.keys():
            self._watch(sys.modules[name])
        sys.meta_path.insert(0, self)

    def raised(self, error: BaseException) -> bool:
        """Whether a compiler is its source. Errors keep their types, which autotuners catch."""
        wrapped = error.__cause__, getattr(error, "inner_exception", None)  # the second is torch.compile's
        return self._failure is not None and any(one is self._failure for one in (error, *wrapped))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in JIT_COMPILERS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: ModuleType) -> None:
                with self._building():
                    execute(module)
                self._watch(module)

            spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec

    def _watch(self, module: ModuleType) -> None:
        for place in JIT_COMPILERS[module.__name__]:
            holder, _, name = place.rpartition(".")
            owner = getattr(module, holder, None) if holder else module
            if hasattr(owner, name):  # another version may lack it, and then compiles on the clock
                setattr(owner, name, self._as_build(getattr(owner, name)))

    def _as_build(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def build(*args: Any, **kwargs: Any) -> Any:
            with self._building():
                try:
                    return function(*args, **kwargs)
                except Exception as error:
                    self._failure = error
                    raise

        return build
