"""The stand-in's Python half. A library that was built with it is opened here, and its C++ calls the rest."""

import contextlib
import ctypes
import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch import Tensor

Function = Callable[..., Any]
as_bool, as_list = bool, list
_libraries: list[torch.library.Library] = []  # their operators end with them


@dataclass
class _Loading:
    module: ModuleType
    cuda_key: str
    around_operators: Callable[[], AbstractContextManager[object]]
    module_names: list[str] = field(default_factory=list)


def open_library(path: str) -> ctypes.PyDLL:
    """Raises OSError if it needs a symbol that nothing defines."""
    sys.modules["stand_in_bridge"] = sys.modules[__name__]
    return ctypes.PyDLL(path)


def bind_library(
    path: str,
    name: str,
    cuda_key: str = "CUDA",
    around_operators: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext,
) -> ModuleType | None:
    """Registers its operators, those for the GPU under `cuda_key`. Returns its pybind module of that name."""
    loading = _Loading(ModuleType(name), cuda_key, around_operators)
    loading.module.__file__ = path
    if bind_all := getattr(open_library(path), "stand_in_bind", None):
        bind_all.argtypes, bind_all.restype = [ctypes.py_object], ctypes.py_object
        bind_all(loading)
    return loading.module if name in loading.module_names else None


def open_block(loading: _Loading, kind: str, name: str, dispatch_key: str) -> object:
    if kind == "library":
        return _Operators(loading, name, dispatch_key)
    loading.module_names.append(name)
    return loading.module


def bind(module: ModuleType, name: str, function: Function, *extras: tuple[Any, ...] | None) -> None:
    """Each of `extras` is an argument's name with any default, or None for a docstring."""
    if named := [extra for extra in extras if extra]:
        function = _taking_keywords(function, named)
    earlier = getattr(module, name, None)

    def overloaded(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(TypeError):
            return earlier(*args, **kwargs)  # type: ignore[misc]
        return function(*args, **kwargs)

    setattr(module, name, overloaded if earlier else function)


def _taking_keywords(function: Function, named: Sequence[tuple[Any, ...]]) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        rest = [
            kwargs.pop(name, *default or [inspect.Parameter.empty]) for name, *default in named[len(args) :]
        ]
        if kwargs or any(default is inspect.Parameter.empty for default in rest):
            raise TypeError(f"incompatible function arguments; it takes {[name for name, *_ in named]}")
        return function(*args, *rest)

    return call


class _Operators:
    """One TORCH_LIBRARY block."""

    def __init__(self, loading: _Loading, namespace: str, dispatch_key: str) -> None:
        self._loading, self._namespace, self._dispatch_key = loading, namespace, dispatch_key
        self._library = torch.library.Library(namespace, "FRAGMENT")
        _libraries.append(self._library)

    def define(self, schema: str, function: Function | None = None, types: Sequence[str | None] = ()) -> None:
        """`types` are those of the result and the arguments, from which a bare name gets its schema."""
        if "(" not in schema:
            arguments = ", ".join(f"{declared} _{index}" for index, declared in enumerate(types[1:]))
            schema = f"{schema}({arguments}) -> {f'{types[0]} _0' if types[0] else '()'}"
        self._library.define(schema)
        if function:
            self.implement(schema.partition("(")[0].strip(), function)

    def implement(self, name: str, function: Function, dispatch_key: str = "") -> None:
        key = dispatch_key or self._dispatch_key or "CompositeImplicitAutograd"
        base, _, overload = name.rpartition("::")[2].partition(".")
        complete: list[Function] = []  # the schema may be defined by a later block

        def call(*args: Any, **kwargs: Any) -> Any:
            # The dispatcher leaves out the arguments that have their default values.
            if not complete:
                schema = torch._C._get_schema(f"{self._namespace}::{base}", overload)
                named = [(argument.name, argument.default_value) for argument in schema.arguments]
                complete.append(_taking_keywords(function, named))
            with self._loading.around_operators():
                return complete[0](*args, **kwargs)

        self._library.impl(name, call, self._loading.cuda_key if key == "CUDA" else key)


def fail(message: str) -> NoReturn:
    raise RuntimeError(message)


def fail_check(condition: str, *parts: object) -> NoReturn:
    fail("".join(map(str, parts)) or f"Expected {condition} to be true, but got false.")


def refuse_argument(value: object) -> NoReturn:
    shown = value if isinstance(value, int) else f"a {type(value).__name__}"
    raise TypeError(f"incompatible function arguments: {shown} does not fit its C++ type")


def refuse_count(given: int, wanted: int) -> NoReturn:
    raise TypeError(f"incompatible function arguments: it takes {wanted}, and was given {given}")


def require_tensor(value: object) -> Tensor:
    return value if isinstance(value, Tensor) else refuse_argument(value)


def no_tensor() -> Tensor:
    return torch.empty(0)


def refuse_dtype(wanted: torch.dtype, found: torch.dtype) -> NoReturn:
    fail(f"expected scalar type {wanted} but found {found}")


def name_of_dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: str) -> Any:
    return getattr(torch, name)


def device_named(name: str, index: int) -> torch.device:
    return torch.device(name) if index < 0 else torch.device(name, index)


def current_stream() -> int:
    return int(torch.cuda.current_stream().cuda_stream)


def make(name: str, args: tuple[Any, ...], dtype: torch.dtype | None, device: torch.device | None) -> Any:
    options = {"dtype": dtype, "device": device}
    return getattr(torch, name)(
        *args, **{key: option for key, option in options.items() if option is not None}
    )


def to(tensor: Tensor, dtype: torch.dtype | None, device: torch.device | None) -> Tensor:
    return tensor.to(device=device, dtype=dtype)


def slice_of(tensor: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    return tensor[(slice(None),) * (dim % tensor.dim()) + (slice(start, end, step),)]


def from_blob(address: int, empty: Tensor, sizes: list[int], strides: list[int]) -> Tensor:
    """`empty` has the type and the device. No strides mean a contiguous tensor."""
    strides = strides or list(torch.empty(sizes, device="meta").stride())
    count = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    device, size = empty.untyped_storage().device, count * empty.element_size() * all(sizes)
    return empty.set_(torch._C._construct_storage_from_data_pointer(address, device, size), 0, sizes, strides)
