"""What a file written for a ROCm machine needs to believe, in order to run unchanged on the CPU."""

import builtins
import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.toolchains.gfx950.errors import NotEmulated
from harness.worker.redirect import names_gpu
from harness.worker.tensors import tensors

# These launch kernels of their own, which the emulator never sees.
GPU_LIBRARIES = ("aiter", "triton", "tilelang", "flydsl", "helion")
_CARD = torch.device("cuda", 0)
_PROPERTIES = SimpleNamespace(
    name="AMD Instinct MI355X",
    gcnArchName="gfx950:sramecc+:xnack-",
    multi_processor_count=256,
    warp_size=64,
    total_memory=288 * 10**9,
)
_QUEUE = SimpleNamespace(cuda_stream=0, synchronize=lambda: None)
_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "set_device": None,
    "empty_cache": None,
    "device": contextlib.nullcontext(),
    "synchronize": None,
    "current_stream": _QUEUE,
    "get_device_name": _PROPERTIES.name,
    "get_device_properties": _PROPERTIES,
}


class _CpuAsCard(TorchFunctionMode):
    def __init__(self, expose: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._expose = expose

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (Tensor.data_ptr, Tensor.untyped_storage):
            self._expose(args[0])
        elif function in (Tensor.cuda, Tensor.pin_memory):
            return args[0]
        elif function is torch.device:
            return function(*args, **kwargs or {})
        elif (attribute := getattr(function, "__self__", None)) is Tensor.device:
            return _CARD
        elif attribute is Tensor.is_cuda:
            return True
        kwargs = {name: _on_cpu(value, name == "device") for name, value in (kwargs or {}).items()}
        return function(*map(_on_cpu, args), **kwargs)


def _on_cpu(value: Any, is_device: bool = False) -> Any:
    return "cpu" if names_gpu(value) or (is_device and isinstance(value, int)) else value


@contextlib.contextmanager
def pretending(expose: Callable[[Tensor], None]) -> Iterator[None]:
    """`expose` hears of each tensor whose address is taken."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise NotEmulated("torch's own GPU features, such as graphs, events and further queues")

    answers: dict[str, Any] = {name: mock.Mock(return_value=value) for name, value in _ANSWERS.items()}
    answers |= dict.fromkeys(("_lazy_init", "CUDAGraph", "Event", "Stream"), refuse)
    with (
        mock.patch.multiple(torch.cuda, **answers),
        mock.patch.object(torch.version, "hip", "7.1"),
        _CpuAsCard(expose),
    ):
        yield


class GpuLibraries:
    """Stands in for them within one file, leaving torch's own imports alone.

    The file may import them, and decorate with them, so that the rest of it can still be checked.
    Triton is the real one if it is installed, since it can compile without the card.
    """

    def __init__(self, prepare_triton: Callable[[], None]) -> None:
        self._prepare_triton = prepare_triton
        self.imported: set[str] = set()
        self.file_is_loaded = False

    def builtins(self) -> dict[str, Any]:
        return {**vars(builtins), "__import__": self._import}

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        package = name.partition(".")[0]
        if level or package not in GPU_LIBRARIES:
            return builtins.__import__(name, globals, locals, fromlist, level)
        is_first = package not in self.imported
        self.imported.add(package)
        if package == "triton" and importlib.util.find_spec(package):
            if is_first:
                self._prepare_triton()
            return builtins.__import__(name, globals, locals, fromlist, level)
        return _Absent(name if fromlist else package, self)


class _Absent:
    """Anything from a GPU library."""

    def __init__(self, name: str, libraries: GpuLibraries) -> None:
        self._name, self._libraries = name, libraries

    def __getattr__(self, attribute: str) -> "_Absent":
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return _Absent(f"{self._name}.{attribute}", self._libraries)

    def __call__(self, *args: object, **kwargs: object) -> "_Absent":
        # A call with a tensor would have done work, on which an answer may rest.
        if self._libraries.file_is_loaded or tensors((args, kwargs)):
            raise NotEmulated(self._name)
        return self

    __getitem__ = __call__

    def __bool__(self) -> NoReturn:
        raise NotEmulated(self._name)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        given = (*args, *(kwargs or {}).values())
        raise NotEmulated(next((one._name for one in given if isinstance(one, cls)), "a GPU library"))
