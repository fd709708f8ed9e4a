"""The settings of torch that change what its functions compute, each as a getter and a setter."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import _C

from harness.worker.verify.torch_flags import TORCH_FLAGS

Setting = tuple[Callable[[], Any], Callable[[Any], object]]

_LEAST_FLOAT = sys.float_info.min * sys.float_info.epsilon


def _stack(length: Callable[[], int], at: Any, pop: Callable[[], object], push: Any) -> Setting:
    """A stack of modes, such as the one that `torch.set_default_device` pushes."""

    def write(modes: list[Any]) -> None:
        for _ in range(length()):
            pop()
        for mode in modes:
            push(mode)

    return lambda: [at(index) for index in range(length())], write


def _set_deterministic(value: tuple[bool, bool]) -> None:
    _C._set_deterministic_algorithms(value[0], warn_only=value[1])


FUNCTION_MODES = _stack(
    _C._len_torch_function_stack,
    _C._get_function_stack_at,
    _C._pop_torch_function_stack,
    _C._push_on_torch_function_stack,
)
DISPATCH_MODES = _stack(
    _C._len_torch_dispatch_stack,
    _C._get_dispatch_stack_at,
    partial(_C._pop_torch_dispatch_stack, None),
    _C._push_on_torch_dispatch_stack,
)
SETTINGS: tuple[Setting, ...] = (
    FUNCTION_MODES,
    DISPATCH_MODES,
    (torch.get_default_dtype, _C._set_default_dtype),
    (torch.is_grad_enabled, _C._set_grad_enabled),
    (lambda: _LEAST_FLOAT * 1.0 == 0, torch.set_flush_denormal),
    (
        lambda: (_C._get_deterministic_algorithms(), _C._get_deterministic_algorithms_warn_only()),
        _set_deterministic,
    ),
    *(
        (partial(torch.is_autocast_enabled, device), partial(torch.set_autocast_enabled, device))
        for device in ("cpu", "cuda")
    ),
    *TORCH_FLAGS,
)
