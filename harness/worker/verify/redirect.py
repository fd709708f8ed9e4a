"""Running torch code that names `cuda` on a machine without a GPU."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode


def names_gpu(value: object) -> bool:
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"


@contextlib.contextmanager
def redirected(device: str = "cpu") -> Iterator[None]:
    """Makes on this device whatever is asked of the GPU."""
    with (
        mock.patch.object(torch, "Generator", _HostGenerator),
        mock.patch.multiple(torch.cuda, synchronize=lambda device=None: None, _lazy_init=lambda: None),
        Elsewhere(device),
    ):
        yield


class Elsewhere(TorchFunctionMode):
    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.cuda:
            return args[0].to(self._device)
        if function is torch.device:
            return function(*args, **kwargs or {})
        if function is torch.Tensor.pin_memory:
            return args[0]
        kwargs = {
            name: self._moved(value, name) for name, value in (kwargs or {}).items() if name != "pin_memory"
        }
        return function(*map(self._moved, args), **kwargs)

    def _moved(self, value: Any, keyword: str = "") -> Any:
        return self._device if names_gpu(value) or (keyword == "device" and type(value) is int) else value


class _HostGenerator(torch.Generator):
    def __new__(cls, device: object = None) -> "_HostGenerator":
        return super().__new__(cls)
