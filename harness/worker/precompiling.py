"""What the judge's way of building changes for a file that names no architecture."""

import os
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

_SETTING = "TORCH_CUDA_ARCH_LIST"


def choose_the_judges_architecture(arch: str, arguments: Mapping[str, Any]) -> None:
    """Before a `load_inline`. The judge first imports a file on a CPU, and there builds for sm_90a.

    If that gives no Python extension, it builds on the H100, where torch chooses sm_90, which has no `wgmma`.
    """
    file = getattr(sys.modules.get("submission"), "__file__", "")
    places = ((frame.f_code.co_filename, frame.f_code.co_name) for frame, _ in traceback.walk_stack(None))
    is_without_the_card = (file, "<module>") in places and not torch.cuda.is_initialized()
    is_kept = arguments.get("is_python_module", True) and not arguments.get("extra_ldflags")
    if arch == "sm_90" and is_without_the_card and is_kept and _SETTING not in Path(file).read_text("utf-8"):
        os.environ[_SETTING] = "9.0a"
