"""CuTe DSL: each function is traced and compiled, and what would load it is left out."""

import ctypes
import importlib
import os
import tempfile
from collections.abc import Callable
from typing import Any

import torch

from harness.toolchains.cuda.resources import MULTIPROCESSORS
from harness.toolchains.errors import Rejected
from harness.worker.cardless.absent_libraries import Skipped
from harness.worker.cardless.languages import base
from harness.worker.cardless.pretend_gpu import CARDS

_DL_CUDA, _ADDRESS = 2, 2**40
_CAPSULE_POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Compiler(base.Compiler):
    def install(self) -> None:
        card, self._is_tracing = CARDS[self.device.arch], False
        self._compiled: dict[str, Skipped] = {}
        self._kernels: set[str] = set()
        arch = self.device.arch + "a" * (card.major >= 9)
        os.environ.update(CUTE_DSL_ARCH=arch, CUTE_DSL_KEEP="cubin", CUTE_DSL_DUMP_DIR=tempfile.mkdtemp())
        runtime, dsl, utils = (
            importlib.import_module(f"cutlass.{name}") for name in ("cute.runtime", "cutlass_dsl", "utils")
        )
        base.replace(dsl.CuTeDSL, "run_preprocessor", self._trace)
        base.replace(dsl.CuTeDSL, "_func", self._call)
        base.replace(dsl.CuTeDSL, "_kernel_helper", self._note_kernel)
        base.replace(dsl.CuTeDSL, "_get_smem_usage", self._check_shared_memory)
        base.replace(dsl.CuTeDSL, "compile_and_cache", self._compile)
        # The card's addresses are aligned further than the CPU's.
        base.replace(runtime._Pointer, "__init__", lambda init, made, _, *a, **k: init(made, 0, *a, **k))
        base.replace(
            runtime._Tensor, "__init__", lambda init, made, x, *a, **k: init(made, _exported(x), *a, **k)
        )
        utils.HardwareInfo.__init__ = lambda *_, **__: None
        utils.HardwareInfo.get_device_multiprocessor_count = lambda _: card.multi_processor_count
        utils.HardwareInfo.get_max_active_clusters = lambda _, size, *__: card.multi_processor_count // size

    def _call(self, call: Callable[..., Any], dsl: Any, function: Any, *args: Any, **options: Any) -> Any:
        if self.findings.only_watches:
            return Skipped(function.__name__, self.findings)
        result = self._trace(call, dsl, function, *args, **options)
        if not (self._is_tracing or options.get("compile_only")):
            self.findings.skip(f"CuTe DSL's {function.__name__}")
        return result

    def _trace(self, call: Callable[..., Any], dsl: Any, function: Any, *args: Any, **options: Any) -> Any:
        if self._is_tracing:
            return call(dsl, function, *args, **options)
        self._shared_bytes, self._kernels = 0, set()
        self._is_tracing, self._name = True, function.__qualname__.rpartition("<locals>.")[2]
        try:
            with self.compiling(self._name, is_last_step=call.__name__ == "_func"):
                return call(dsl, function, *args, **options)
        finally:
            self._is_tracing = False

    def _note_kernel(
        self, call: Callable[..., Any], dsl: Any, kernel: Any, *args: Any, **options: Any
    ) -> Any:
        self._kernels.add(kernel.__name__)
        return call(dsl, kernel, *args, **options)

    def _check_shared_memory(self, measure: Callable[[Any], Any], dsl: Any) -> Any:
        """It would compile, and fail at its launch."""
        most = MULTIPROCESSORS[self.device.arch].shared_bytes
        if isinstance(size := measure(dsl), int) and size > most:
            raise Rejected(f"a block needs {size:,} bytes of shared memory, and may have {most:,}")
        self._shared_bytes = max(self._shared_bytes, size if isinstance(size, int) else 0)
        return size

    def _compile(
        self, call: Callable[..., Any], dsl: Any, module: Any, key: str, *args: Any, **options: Any
    ) -> Any:
        if key not in self._compiled:
            name, pipeline, signature, *_ = args
            function = call(dsl, module, key, name, pipeline, signature, True, True, **options)  # no engine
            if isinstance(function.__cubin__, bytes):
                self.report(function.__cubin__, self._kernel_of, self._shared_bytes)
            self.findings.built |= self._kernels
            self._compiled[key] = Skipped(f"CuTe DSL's {self._name}", self.findings)
        return self._compiled[key]

    def _kernel_of(self, symbol: str) -> str:
        return max((name for name in self._kernels if name in symbol), key=len, default=symbol)


class _DLTensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int))


def _exported(value: Any) -> Any:
    """A tensor as DLPack would give it from the card: in global memory, and aligned as it would be there."""
    if not isinstance(value, torch.Tensor):
        return value

    def capsule(*_: object, **__: object) -> Any:
        with torch._C.DisableTorchFunction():  # its pages are never touched
            made = torch._C._to_dlpack(torch.empty_strided(value.shape, value.stride(), dtype=value.dtype))
        header = _DLTensor.from_address(_CAPSULE_POINTER(made, b"dltensor"))
        header.data, header.device_type = _ADDRESS + int(value.storage_offset()) * value.itemsize, _DL_CUDA
        return made

    methods = {"__dlpack__": capsule, "__dlpack_device__": lambda _: (_DL_CUDA, 0)}
    return type("Exported", (), methods)()
