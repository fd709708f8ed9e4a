"""What the judge's way of building changes for a file that names no architecture."""

import linecache
import os
import traceback
from collections.abc import Mapping
from typing import Any

import torch

from harness.worker.effects.own_code import is_own_file

_SETTING = "TORCH_CUDA_ARCH_LIST"


def choose_the_judges_architecture(arch: str, arguments: Mapping[str, Any]) -> None:
    """Before a `load_inline`. The judge first imports a file on a CPU, and there builds for sm_90a.

    If that gives no Python extension, it builds on the H100, where torch chooses sm_90, which has no `wgmma`.
    """
    codes = (frame.f_code for frame, _ in traceback.walk_stack(None))
    file = next(
        (code.co_filename for code in codes if code.co_name == "<module>" and is_own_file(code.co_filename)),
        None,
    )
    is_kept = arguments.get("is_python_module", True) and not arguments.get("extra_ldflags")
    is_ahead = arch == "sm_90" and is_kept and not torch.cuda.is_initialized()
    if is_ahead and file and _SETTING not in "".join(linecache.getlines(file)):
        os.environ[_SETTING] = "9.0a"
