"""The settings of torch that change what its functions compute, each as a getter and a setter."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import _C

Setting = tuple[Callable[[], Any], Callable[[Any], object]]

# Torch has `_get_NAME` and `_set_NAME` for each. A version that lacks one lacks the setting too.
_FLAGS = (
    "float32_matmul_precision",
    "cudnn_allow_tf32",
    "cublas_allow_fp16_reduced_precision_reduction",
    "cublas_allow_bf16_reduced_precision_reduction",
    "cublas_allow_fp16_accumulation",
    "blas_preferred_backend",
    "cudnn_enabled",
    "cudnn_benchmark",
    "cudnn_deterministic",
    "mkldnn_enabled",
)
_ATTENTION = ("flash", "mem_efficient", "math", "cudnn")
_PRECISIONS = (
    ("generic", "all"),
    *(("cuda", operation) for operation in ("all", "matmul", "conv", "rnn")),
    *(("mkldnn", operation) for operation in ("all", "matmul", "conv", "rnn")),
)
_LEAST_FLOAT = sys.float_info.min * sys.float_info.epsilon


def _flag(getter: str, setter: str, *args: str) -> Iterator[Setting]:
    if not hasattr(_C, getter):
        return
    get, put = partial(getattr(_C, getter), *args), partial(getattr(_C, setter), *args)

    def read() -> Any:
        # Torch refuses to read its older TF32 flags once the newer ones, which come later, disagree.
        with contextlib.suppress(RuntimeError):
            return get()

    def write(value: Any) -> None:
        if value is not None:
            put(*value if type(value) is tuple else (value,))

    yield read, write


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
    *(one for name in _FLAGS for one in _flag(f"_get_{name}", f"_set_{name}")),
    *(one for name in _ATTENTION for one in _flag(f"_get_{name}_sdp_enabled", f"_set_sdp_use_{name}")),
    *(
        one
        for place in _PRECISIONS
        for one in _flag("_get_fp32_precision_getter", "_set_fp32_precision_setter", *place)
    ),
)
