# What KernelBot's runners have. Every runner also has its Python's standard library and the problem's files.
#
# `modules` are import names: the packages that the image installs, and those that they depend on.
# `headers` are patterns for what an `#include` may name. `paths` are folders that exist there.
# All were read from gpu-mode/kernelbot at commit 4bdd839. A runner that is not listed is not checked.

kernelguard: 0.3.1  # pyproject.toml
aiter: f3be04a12a0c  # docker/amd-docker.Dockerfile
import_limit_s: 120  # src/libkernelbot/consts.py, Timeout.COMPILE

every_runner:
  modules: [torch, triton, numpy, ninja, packaging, wheel, setuptools, pkg_resources, distutils, pip, yaml,
            requests, filelock, fsspec, jinja2, markupsafe, mpmath, networkx, sympy, typing_extensions,
            functorch, torchgen, libkernelbot]
  headers: [torch/*, ATen/*, c10/*, pybind11/*, Python.h, sys/*, linux/*, bits/*, asm/*, arpa/*, netinet/*,
            ext/*, "*intrin.h", omp.h, cpuid.h, dlfcn.h, unistd.h, fcntl.h, pthread.h, sched.h, signal.h,
            dirent.h, malloc.h, alloca.h, std*.h, assert.h, complex.h, ctype.h, errno.h, fenv.h, float.h,
            inttypes.h, limits.h, locale.h, math.h, memory.h, setjmp.h, string.h, strings.h, time.h, wchar.h]
  paths: [/bin, /dev, /etc, /lib, /proc, /sys, /usr/bin, /usr/include, /usr/lib]

runners:
  - source: src/runners/modal_runner.py
    gpus: [T4, L4, L4x4, A100, H100, B200]
    python: "3.13"
    torch: 2.12.0
    triton: 3.7.0  # which that torch requires
    toolkit: "13.3"  # CUDA
    modules: [cuda, cutlass, nvidia, nvidia_cutlass_dsl, nvmath, numba, llvmlite, helion, tinygrad, pytest, psutil,
              rich, sklearn, scipy, joblib, threadpoolctl]
    headers: [cu*.h, cu*.hpp, cuda/*, cub/*, thrust/*, nv*.h, nv/*, nvtx3/*, npp*.h, mma.h, crt/*,
              cooperative_groups*, device_*.h, driver_*.h, vector_*.h, builtin_types.h, library_types.h,
              math_*.h, sm_*.h, host_defines.h, texture_*.h, cutlass/*, cute/*]
    paths: [/usr/local/cuda, /opt/cutlass, /opt/mathdx]

  - source: docker/amd-docker.Dockerfile, and aiter's requirements.txt
    gpus: [MI355X]
    python: "3.12"
    torch: 2.10.0+rocm7.1
    triton: 3.6.0  # which that torch requires
    toolkit: "7.1"  # ROCm
    modules: [aiter, csrc, op_tests, flydsl, pandas, pytest, psutil, matplotlib, einops, pybind11]
    # Torch translates CUDA's names into HIP's.
    headers: [hip*, roc*, ck/*, ck_tile/*, hsa/*, miopen/*, rccl/*, amd_*, half/*, thrust/*, cub/*, cu*.h,
              cooperative_groups.h, device_*.h, vector_types.h]
    paths: [/opt/rocm, /home/runner]

  - source: docker/helion.Dockerfile
    gpus: [B200_Nebius]
    python: "3.13"
    torch: the latest for CUDA 13.0 when the image was built
    triton: nvtriton 3.6.0  # a fork, so no release counts as the same
    toolkit: "13.0"  # CUDA
    modules: [helion, fla, causal_conv1d, einops, cuda, nvidia, psutil, rich, sklearn, scipy, aiohttp]
    headers: [cu*.h, cuda/*, cub/*, thrust/*, nv*.h, nv/*, nvtx3/*, npp*.h, mma.h, crt/*, cooperative_groups*,
              device_*.h, driver_*.h, vector_*.h, builtin_types.h, library_types.h, math_*.h, sm_*.h]
    paths: [/usr/local/cuda, /usr/local/cuda-13.0, /home/runner]
