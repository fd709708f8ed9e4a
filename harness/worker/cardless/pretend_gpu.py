"""What a file written for a machine with a GPU needs to believe, in order to run unchanged on the CPU."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from harness.toolchains.errors import NotEmulated, StandIn
from harness.worker.verify.redirect import Elsewhere

GPU = torch.device("cuda", 0)
_QUEUE = StandIn(cuda_stream=0, synchronize=lambda: None)
# Torch has no type for such errors. Python names a stand-in's type where it wanted the real thing.
_NO_CARD = re.compile(r"CUDA|NVIDIA driver|expected device cuda|No \w+ GPUs|\b(?:StandIn|Absent)\b")


@dataclass(frozen=True)
class DeviceProperties(StandIn):
    name: str
    gcnArchName: str
    major: int
    minor: int
    multi_processor_count: int
    warp_size: int
    total_memory: int


CARDS = {
    "gfx90a": DeviceProperties("AMD Instinct MI250", "gfx90a:sramecc+:xnack-", 9, 0, 104, 64, 64 * 10**9),
    "gfx942": DeviceProperties("AMD Instinct MI300X", "gfx942:sramecc+:xnack-", 9, 4, 304, 64, 192 * 10**9),
    "gfx950": DeviceProperties("AMD Instinct MI355X", "gfx950:sramecc+:xnack-", 9, 5, 256, 64, 288 * 10**9),
    "sm_75": DeviceProperties("Tesla T4", "", 7, 5, 40, 32, 16 * 10**9),
    "sm_80": DeviceProperties("NVIDIA A100-SXM4-80GB", "", 8, 0, 108, 32, 80 * 10**9),
    "sm_89": DeviceProperties("NVIDIA L4", "", 8, 9, 58, 32, 24 * 10**9),
    "sm_90": DeviceProperties("NVIDIA H100 80GB HBM3", "", 9, 0, 132, 32, 80 * 10**9),
    "sm_100": DeviceProperties("NVIDIA B200", "", 10, 0, 148, 32, 180 * 10**9),
}


class AsOnTheCard(Elsewhere):
    """`expose` hears of each tensor whose address is taken. What is asked of the GPU is made on `place`."""

    def __init__(self, expose: Callable[[Tensor], None], place: str = "cpu") -> None:
        super().__init__(place)
        self._expose = expose

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (Tensor.data_ptr, Tensor.untyped_storage):
            self._expose(args[0])
        elif function is Tensor.get_device:
            return GPU.index
        elif (attribute := getattr(function, "__self__", None)) is Tensor.device:
            return GPU
        elif attribute is Tensor.is_cuda:
            return True
        return super().__torch_function__(function, types, args, kwargs)


class _Refused:
    """A class, since what it stands for is also given to `isinstance`, and stands in annotations."""

    def __init__(self, *_: object, **__: object) -> None:
        raise NotEmulated(
            "cannot emulate torch's own GPU features, such as graphs, events and further queues"
        )


@contextlib.contextmanager
def pretending(arch: str) -> Iterator[None]:
    """Answers what a file asks of `torch.cuda`."""

    card, is_amd = CARDS[arch], arch.startswith("gfx")
    values = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "set_device": None,
        "empty_cache": None,
        "synchronize": None,
        "current_stream": _QUEUE,
        "default_stream": _QUEUE,
        "get_device_name": card.name,
        "get_device_properties": card,
        "get_device_capability": (card.major, card.minor),
    }
    answers: dict[str, Any] = {name: mock.Mock(return_value=value) for name, value in values.items()}
    answers |= dict.fromkeys(("_lazy_init", "CUDAGraph", "Event", "Stream"), _Refused)
    answers |= dict.fromkeys(("device", "stream"), contextlib.nullcontext)
    versions = {"hip": "7.1", "cuda": None} if is_amd else {"hip": None, "cuda": "13.0"}
    with (
        mock.patch.multiple(torch.cuda, **answers),
        mock.patch.multiple(torch.version, **versions),  # type: ignore[call-overload]
        mock.patch.object(Tensor, "record_stream", lambda *_: None),
    ):
        yield


def wants_the_card(error: BaseException) -> bool:
    """A `NameError` quotes only the file, which may have a `CUDA_SOURCE`."""
    return not isinstance(error, NameError) and bool(_NO_CARD.search(str(error)))


def lacks_a_name(error: BaseException) -> bool:
    """Whether it is for one that the judge's torch or Triton may have."""
    owner = error.obj if isinstance(error, AttributeError) else None
    module = (
        error.name if isinstance(error, ImportError) else isinstance(owner, ModuleType) and owner.__name__
    )
    return str(module).startswith(("torch", "triton")) or isinstance(owner, torch.dtype | torch.device)
