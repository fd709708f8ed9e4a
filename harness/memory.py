"""Telling a lack of memory, in each library's words, from a fault of the code."""

import re
from collections.abc import Iterator

_SIGNS = (
    r"(?i:out[ _]?of[ _]?memory)",  # torch, Triton, and the drivers and runtimes of CUDA and HIP
    r"(?i:can(no|')t allocate memory)|MemoryError|bad_alloc",  # the host
    r"(cuda|hip)ErrorMemoryAllocation|HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    r"_ALLOC(ATION)?_FAILED|rocblas_status_memory_error|miopenStatusAllocFailed",  # cuBLAS, cuDNN and kin
    r"when calling `(cu|hip)\w+Create\(",  # a library that has no room for its handle does not say why
)
_ANY_SIGN = re.compile("|".join(_SIGNS))


def says_memory_ran_out(message: str) -> bool:
    return _ANY_SIGN.search(message) is not None


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and each that led to it."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def lack_of_memory(error: BaseException) -> BaseException | None:
    """The one behind this error, if any. Problems and variants wrap it in errors of their own."""
    found = [link for link in chain(error) if says_memory_ran_out(f"{type(link).__name__}: {link}")]
    return found[-1] if found else None
