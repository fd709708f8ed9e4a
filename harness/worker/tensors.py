"""Working on the tensors within any nest of tuples, lists and dicts, bit for bit.

Everything goes through integer views, which exist for every dtype (FP4 has no `clone` or `==`),
make NaN equal to itself, and leave torch's version counters alone, as a raw pointer would.
"""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def bits(tensor: Tensor) -> Tensor:
    plain = torch.view_as_real(tensor.data.resolve_conj()) if tensor.is_complex() else tensor.data
    return plain.view(_INTEGERS[plain.element_size()])


def leaves(nest: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its path, such as `[2]['weight']`."""
    if isinstance(nest, tuple | list | dict):
        for key, child in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from leaves(child, f"{path}[{key!r}]")
    else:
        yield path, nest


def tensors(nest: Any) -> dict[str, Tensor]:
    return {path: leaf for path, leaf in leaves(nest) if isinstance(leaf, Tensor)}


def clone(nest: Any) -> Any:
    if isinstance(nest, Tensor):
        return nest.clone() if nest.is_complex() else bits(nest).clone().view(nest.dtype)
    if isinstance(nest, dict):
        return {key: clone(child) for key, child in nest.items()}
    if isinstance(nest, tuple | list):
        return getattr(nest, "_make", list if isinstance(nest, list) else tuple)(map(clone, nest))
    if isinstance(nest, torch.nn.Module) or dataclasses.is_dataclass(nest):
        return copy.deepcopy(nest)  # such as a KV cache, which a call changes
    return nest


def alike(left: Any, right: Any) -> bool:
    """Whether the two differ in nothing but the values within their tensors."""

    def outline(nest: Any) -> list[object]:
        return [(path, _form(leaf)) for path, leaf in leaves(nest)]

    return outline(left) == outline(right)


def _form(leaf: Any) -> object:
    if isinstance(leaf, Tensor):
        return leaf.shape, leaf.dtype, leaf.device
    return repr(leaf) if isinstance(leaf, int | float | str | None | torch.dtype) else id(leaf)


def differing(left: Any, right: Any) -> list[str]:
    """The paths of `left`'s tensors that have no exact twin in `right`."""
    twins = tensors(right)
    return [
        path
        for path, tensor in tensors(left).items()
        if _form(tensor) != _form(twins.get(path)) or not torch.equal(bits(tensor), bits(twins[path]))
    ]


def overwrite(target: Any, source: Any) -> None:
    for into, values in zip(tensors(target).values(), tensors(source).values(), strict=True):
        bits(into).copy_(bits(values))


def poison(nest: Any) -> None:
    """All bits set: NaN in every floating-point format that has one."""
    for tensor in tensors(nest).values():
        bits(tensor).fill_(255 if tensor.element_size() == 1 else -1)


def shares_memory(tensor: Tensor, nest: Any) -> bool:
    start = tensor.untyped_storage().data_ptr()
    return any(other.untyped_storage().data_ptr() == start for other in tensors(nest).values())
