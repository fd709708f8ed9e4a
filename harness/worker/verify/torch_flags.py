"""The flags of `torch.backends`. All below this docstring is written into an assembled file that sets one."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch


def flag(getter: str, setter: str, *args: str) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    def read() -> Any:
        # A version may lack it. And torch refuses to read its older TF32 flags while the newer disagree.
        with contextlib.suppress(AttributeError, RuntimeError):
            return getattr(torch._C, getter)(*args)

    def write(value: Any) -> None:
        if value is not None:
            getattr(torch._C, setter)(*args, *value if type(value) is tuple else (value,))

    return read, write


TORCH_FLAGS = [  # the older TF32 flags come first, since setting them sets the newer too
    *(
        flag(f"_get_{name}", f"_set_{name}")
        for name in (
            "float32_matmul_precision",
            "cudnn_allow_tf32",
            "cublas_allow_fp16_reduced_precision_reduction",
            "cublas_allow_bf16_reduced_precision_reduction",
            "cublas_allow_fp16_accumulation",
            "blas_preferred_backend",
            "linalg_preferred_backend",
            "cudnn_enabled",
            "cudnn_benchmark",
            "cudnn_deterministic",
            "mkldnn_enabled",
        )
    ),
    *(
        flag(f"_get_{name}_sdp_enabled", f"_set_sdp_use_{name}")
        for name in ("flash", "mem_efficient", "math", "cudnn")
    ),
    flag("_get_fp32_precision_getter", "_set_fp32_precision_setter", "generic", "all"),
    *(
        flag("_get_fp32_precision_getter", "_set_fp32_precision_setter", backend, operation)
        for backend in ("cuda", "mkldnn")
        for operation in ("all", "matmul", "conv", "rnn")
    ),
]
