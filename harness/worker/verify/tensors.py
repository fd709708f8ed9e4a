"""Working on the tensors within any nest of tuples, lists and dicts, bit for bit.

Everything goes through integer views, which exist for every dtype (FP4 has no `clone` or `==`),
make NaN equal to itself, and leave torch's version counters alone, as a raw pointer would.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from harness.worker.verify.snapshot import INTEGERS

Allocate = Callable[[Tensor, str], UntypedStorage]  # room for the storage of the tensor with this name


def bits(tensor: Tensor) -> Tensor:
    plain = torch.view_as_real(tensor.data.resolve_conj()) if tensor.is_complex() else tensor.data
    return plain.view(INTEGERS[plain.element_size()])


def leaves(nest: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its path, such as `[2]['weight']`."""
    if isinstance(nest, tuple | list | dict):
        for key, child in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from leaves(child, f"{path}[{key!r}]")
    else:
        yield path, nest


def tensors(nest: Any) -> dict[str, Tensor]:
    return {path: leaf for path, leaf in leaves(nest) if isinstance(leaf, Tensor)}


def has_fractions(tensor: Tensor) -> bool:
    """Not so integers, nor the floating-point formats of one byte, which are packed or come with scales."""
    return tensor.is_floating_point() and tensor.element_size() > 1


def scale(nest: Any, factor: float) -> None:
    """The first tensor that can be scaled, and those of its shape. The rest may be weights or masks."""
    scalable = [tensor for tensor in tensors(nest).values() if has_fractions(tensor)]
    for tensor in {it.data_ptr(): it for it in scalable if it.shape == scalable[0].shape}.values():
        tensor.data.mul_(factor)


def outline(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} of shape {tuple(value.shape)} on {value.device}"
    return type(value).__name__


def as_bytes(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def view_like(tensor: Tensor, storage: UntypedStorage) -> Tensor:
    empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def clone(nest: Any, allocate: Allocate | None = None) -> Any:
    """Whole storages are copied, so views keep their strides and offsets, and share what they shared."""
    copies: dict[int, UntypedStorage] = {}

    def copied(value: Any, path: str) -> Any:
        if isinstance(value, Tensor):
            if value.is_conj() or value.is_neg() or not value.numel():
                return value.detach().clone()
            old = value.untyped_storage()
            if (address := old.data_ptr()) not in copies:
                new = allocate(value, path) if allocate else UntypedStorage(old.nbytes(), device=old.device)
                as_bytes(new).copy_(as_bytes(old))
                copies[address] = new
            return view_like(value, copies[address])
        if isinstance(value, dict):
            return {key: copied(child, f"{path}[{key!r}]") for key, child in value.items()}
        if isinstance(value, tuple | list):
            make = getattr(value, "_make", list if isinstance(value, list) else tuple)
            return make(copied(child, f"{path}[{index}]") for index, child in enumerate(value))
        if isinstance(value, torch.nn.Module) or dataclasses.is_dataclass(value):
            return copy.deepcopy(value)  # such as a KV cache, which a call changes
        return value

    try:
        return copied(nest, "data")
    finally:
        copies.clear()  # the closure refers to itself, and would keep gigabytes until a collection


def alike(left: Any, right: Any) -> bool:
    """Whether the two differ in nothing but the values within their tensors."""

    def layouts(nest: Any) -> list[object]:
        return [(path, _form(leaf), _layout(leaf)) for path, leaf in leaves(nest)]

    return layouts(left) == layouts(right)


def _form(leaf: Any) -> object:
    if isinstance(leaf, Tensor):
        return leaf.shape, leaf.dtype, leaf.device
    return repr(leaf) if isinstance(leaf, int | float | str | None | torch.dtype) else id(leaf)


def _layout(leaf: Any) -> object:
    return isinstance(leaf, Tensor) and (
        leaf.stride(),
        leaf.storage_offset(),
        leaf.untyped_storage().nbytes(),
    )


def differing(left: Any, right: Any) -> list[str]:
    """The paths of `left`'s tensors that have no exact twin in `right`."""
    twins = tensors(right)
    return [
        path
        for path, tensor in tensors(left).items()
        if _form(tensor) != _form(twins.get(path)) or not torch.equal(bits(tensor), bits(twins[path]))
    ]


def overwrite(target: Any, source: Any) -> None:
    """The two must be `alike`."""
    for into, values in zip(tensors(target).values(), tensors(source).values(), strict=True):
        as_bytes(into.untyped_storage()).copy_(as_bytes(values.untyped_storage()))


def poison(nest: Any) -> None:
    """All bits set: NaN in every floating-point format that has one."""
    for tensor in tensors(nest).values():
        bits(tensor).fill_(255 if tensor.element_size() == 1 else -1)


def shares_memory(tensor: Tensor, nest: Any) -> bool:
    start = tensor.untyped_storage().data_ptr()
    return any(other.untyped_storage().data_ptr() == start for other in tensors(nest).values())
