"""Copying a kernel's output as the timer stops, without running any code of the variant's.

Torch's functions are bound when this module is imported, so a variant that replaces one changes nothing here.
"""

import builtins
import copy
from collections.abc import Collection
from typing import Any

import numpy
import torch
from torch import Tensor
from torch._C import DisableTorchFunction, TensorBase, _DisableTorchDispatch

globals()["__builtins__"] = dict(vars(builtins))

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_TENSORS = (Tensor, torch.nn.Parameter)
_VALUES = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.Size)
_ARRAYS = (numpy.ndarray, *numpy.sctypeDict.values())
_clone, _detach, _view = TensorBase.clone, TensorBase.detach, TensorBase.view
_dtype = vars(TensorBase)["dtype"].__get__


class WrongAnswer(Exception):
    input: dict[str, Any] | None = None  # the arguments that make it again


def take_snapshot(output: Any, known: Collection[type] = ()) -> tuple[Any, Any]:
    """The output in plain containers, and a copy of that. `known` are the problem's own classes."""
    with DisableTorchFunction(), _DisableTorchDispatch():
        return _split(output, known)


def _split(value: Any, known: Collection[type]) -> tuple[Any, Any]:
    kind = type(value)
    if kind in _TENSORS:
        plain, dtype = _detach(value), _dtype(value)
        if dtype.is_complex:
            return plain, _clone(plain)
        return plain, _view(_clone(_view(plain, INTEGERS[dtype.itemsize])), dtype)  # FP4 has no `clone`
    if kind in _VALUES:
        return value, value
    if issubclass(kind, dict):
        items = {key: _split(child, known) for key, child in dict.items(value)}
        return {key: pair[0] for key, pair in items.items()}, {key: pair[1] for key, pair in items.items()}
    for base in (tuple, list):
        if issubclass(kind, base):
            pairs = [_split(child, known) for child in base.__iter__(value)]
            make = getattr(kind, "_make", base) if kind in known else base
            return make(pair[0] for pair in pairs), make(pair[1] for pair in pairs)
    if kind in _ARRAYS or (kind in known and not issubclass(kind, Tensor)):
        return value, copy.deepcopy(value)
    raise WrongAnswer(
        f"the output holds an object of the class {kind.__qualname__}, whose code could do the work after "
        "the timer has stopped; return plain tensors"
    )
