#!POPCORN leaderboard matmul_v2
# Technique: cuBLASLt, with the choice among its heuristic's algorithms as a knob
# Hypothesis: the heuristic's first choice is not always the fastest, and those that add along k in order
#   all give the same bits
# Base: v001_torch
# Requires: cuda

import functools

import torch

# ---- _cublaslt.py ----
import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

import torch

# From library_types.h, cublas_api.h and cublasLt.h.
R_32F, R_16F, COMPUTE_32F = 0, 2, 68
PREF_MAX_WORKSPACE_BYTES, PREF_REDUCTION_SCHEME_MASK, REDUCTION_SCHEME_NONE = 1, 3, 0
ALIGNMENT = 256  # in bytes, which the heuristic assumes of every matrix


class Heuristic(ctypes.Structure):
    """cublasLtMatmulHeuristicResult_t"""

    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("state", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(f"libcublasLt.so.{torch.version.cuda.split('.')[0]}")


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"cuBLASLt failed with status {status}")


def create(function: Callable[..., int], *arguments: object) -> c_void_p:
    made = c_void_p()
    check(function(byref(made), *arguments))
    return made


@functools.cache
def handle() -> c_void_p:
    return create(library().cublasLtCreate)


@functools.cache
def is_usable() -> bool:
    """False where the library cannot be loaded by its name, as when torch links it statically."""
    try:
        return bool(torch.version.cuda and handle())
    except (OSError, RuntimeError):
        return False


class Product:
    """The algorithms that do not split k, for row-major matrices of one size, in the heuristic's order."""

    def __init__(self, m: int, n: int, k: int, most_algorithms: int, workspace_bytes: int) -> None:
        lt = library()
        self.operation = create(lt.cublasLtMatmulDescCreate, COMPUTE_32F, R_32F)
        # The library is column-major, so it is asked for C^T = B^T x A^T, which are the same bytes.
        self.b, self.a, self.c = (
            create(lt.cublasLtMatrixLayoutCreate, R_16F, c_uint64(rows), c_uint64(columns), c_int64(rows))
            for rows, columns in ((n, k), (k, m), (n, m))
        )
        preference = create(lt.cublasLtMatmulPreferenceCreate)
        for attribute, value in (
            (PREF_MAX_WORKSPACE_BYTES, c_uint64(workspace_bytes)),
            (PREF_REDUCTION_SCHEME_MASK, c_uint32(REDUCTION_SCHEME_NONE)),
        ):
            size = c_size_t(ctypes.sizeof(value))
            check(lt.cublasLtMatmulPreferenceSetAttribute(preference, attribute, byref(value), size))
        found, count = (Heuristic * most_algorithms)(), c_int()
        product = (handle(), self.operation, self.b, self.a, self.c, self.c)
        failed = lt.cublasLtMatmulAlgoGetHeuristic(*product, preference, len(found), found, byref(count))
        check(lt.cublasLtMatmulPreferenceDestroy(preference))
        self.algorithms = [] if failed else [one for one in found[: count.value] if one.state == 0]

    def run(self, choice: Heuristic, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
        """On the default queue, where the judge's events are."""
        workspace = torch.empty(choice.workspace_bytes, dtype=torch.uint8, device=c.device)
        output = (c_void_p(c.data_ptr()), self.c)
        check(
            library().cublasLtMatmul(
                handle(),
                self.operation,
                byref(c_float(1)),
                *(c_void_p(b.data_ptr()), self.b, c_void_p(a.data_ptr()), self.a),
                byref(c_float(0)),
                *output,
                *output,
                choice.algorithm,
                c_void_p(workspace.data_ptr()),
                c_size_t(choice.workspace_bytes),
                None,
            )
        )
# ---- end of _cublaslt.py ----

from task import input_t, output_t

ALGORITHM = 0  # tune: 0..15
WORKSPACE_MIB = 32  # tune: 0, 32

# With too few tiles to fill the card, torch's own call may split k, and the answer must have its bits.
FEWEST_OUTPUTS = 2048 * 2048


@functools.cache
def plan(m: int, n: int, k: int) -> Product:
    return Product(m, n, k, 16, WORKSPACE_MIB << 20)


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    if a.is_cpu:
        return c.copy_(a.float() @ b.float())  # most CPUs lack float16 arithmetic
    (m, k), n = a.shape, b.shape[1]
    is_plain = all(one.is_contiguous() and one.data_ptr() % ALIGNMENT == 0 for one in data)
    if is_plain and m * n >= FEWEST_OUTPUTS and k <= min(m, n) and is_usable():
        product = plan(m, n, k)
        if len(product.algorithms) > ALGORITHM:
            product.run(product.algorithms[ALGORITHM], a, b, c)
            return c
    return torch.matmul(a, b, out=c)
