"""An image with the software of the judge's NVIDIA runners.

The versions were read from src/runners/modal_runner.py of gpu-mode/kernelbot, at commit 4bdd839.
"""

from typing import Any

# Modal's names. The `!` keeps it from giving an H200 for an H100.
GPUS = {"T4": "T4", "L4": "L4", "A100": "A100-80GB", "H100": "H100!", "B200": "B200"}
_BASE, _PYTHON = "nvidia/cuda:13.3.0-devel-ubuntu24.04", "3.13"
_OURS = ("filelock", "psutil", "setuptools", "tree-sitter", "tree-sitter-cuda")
_PACKAGES = (
    ("ninja~=1.11", "numpy~=2.3", "PyYAML", "requests", "wheel", "tinygrad~=0.10", "helion", *_OURS),
    (
        "nvidia-cutlass-dsl==4.5.2",
        "cuda-python[all]==13.0",
        "cuda-core[cu13]",
        "cuda-tile==1.4.0",
        "nvmath-python[cu13-dx]==0.9.0",
        "nvidia-libmathdx-cu13==0.3.2.6",
        "cuda-toolkit[cccl,nvrtc]==13.0.2",
    ),
    ("torch==2.12.0",),  # last, so that its own versions of NVIDIA's libraries stand
)
_CUTLASS, _CUTLASS_VERSION = "/opt/cutlass", "v4.5.2"


def judges_image(modal: Any) -> Any:
    image = modal.Image.from_registry(_BASE, add_python=_PYTHON).apt_install("git", "g++-13", "clang-18")
    for packages in _PACKAGES:
        image = image.uv_pip_install(*packages)
    clone = f"git clone --depth 1 --branch {_CUTLASS_VERSION} https://github.com/NVIDIA/cutlass {_CUTLASS}"
    headers = f"{_CUTLASS}/include:{_CUTLASS}/tools/util/include"
    return image.run_commands(clone).env({"CUTLASS_PATH": _CUTLASS, "CPLUS_INCLUDE_PATH": headers})
