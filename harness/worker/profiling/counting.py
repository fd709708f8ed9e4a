"""Counting what a shape's reference reads, writes and multiplies, by watching torch's operators.

What cannot be seen is left out, since too low a floor accuses no kernel.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from harness.records import Shape
from harness.worker.verify.redirect import redirected
from harness.worker.verify.reference import Reference
from harness.worker.verify.tensors import leaves, tensors

_aten = torch.ops.aten
_GATHERS = (_aten.index, _aten.index_select, _aten.gather, _aten.take, _aten.embedding)
_SCATTERS = (_aten.index_put_, _aten.index_copy_, _aten.index_add_, _aten.scatter_, _aten.scatter_add_)
# Of an m by n matrix with m >= n, the textbook count is this times n * n * (m - n / 3). For eigenvalues
# and singular values, it is that of the first reduction alone.
_FACTORISATIONS = {
    _aten.linalg_cholesky_ex: 0.5,
    **dict.fromkeys((_aten.linalg_lu_factor_ex, _aten.linalg_lu, _aten._linalg_solve_ex), 1.0),
    **dict.fromkeys((_aten.geqrf, _aten.linalg_qr, _aten._linalg_eigh), 2.0),
    _aten.linalg_inv_ex: 3.0,
    _aten._linalg_svd: 4.0,
}
_DEEPEST = 3  # of objects within objects, such as a KV cache in a module


def count(reference: Reference, shape: Shape) -> dict[str, Any]:
    """The fields of a `Work` that the reference decides."""
    data = reference.generate(shape, 0)
    inputs = dict(_tensors_within(data, "data"))
    with _Watch({_storage(tensor) for tensor in inputs.values()}) as watch:
        outputs = tensors(reference.answer(shape, data)).values()
    reads = dict.fromkeys(inputs, 0)
    for storage, place in {_storage(tensor): place for place, tensor in reversed(inputs.items())}.items():
        whole = inputs[place].untyped_storage().nbytes()
        # What the reference wrote before it read is no input: an output buffer, or a cache's new row.
        reads[place] = max(min(sum(watch.read[storage].values()), whole) - watch.overwritten[storage], 0)
    unread = [tensor for place, tensor in inputs.items() if not reads[place]]

    def written(output: Tensor) -> int:
        if _storage(output) in watch.inputs:
            return min(_size(output), sum(watch.written[_storage(output)].values()))
        # The reference may pass over the output buffer, and answer in a wider type.
        return min(_size(tensor) for tensor in (output, *unread) if tensor.shape == output.shape)

    return {
        "reads": reads,
        "widths": {
            place: bits for place, tensor in inputs.items() if reads[place] and (bits := _bits(tensor))
        },
        "written": sum(map(written, outputs)),
        "operations": watch.operations,
    }


@contextlib.contextmanager
def without_values(most_operators: float) -> Iterator[None]:
    """Tensors take no memory here. Code that needs their values fails, as does a long loop in Python."""
    with (
        mock.patch.object(torch.cuda, "is_available", lambda: True),  # or the problem may choose the CPU
        # A kernel that torch does not know, such as Triton's, would be launched on a null pointer.
        mock.patch.object(Tensor, "data_ptr", mock.Mock(side_effect=NotImplementedError)),
        redirected("meta"),
        torch.device("meta"),
        _Valueless(most_operators),
    ):
        yield


class _Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds."""
        return False


class _Valueless(_Mode):
    def __init__(self, most_operators: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._left = most_operators

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, self._left = kwargs or {}, self._left - 1
        if self._left < 0:
            raise TimeoutError
        if operator is _aten._local_scalar_dense.default and args[0].is_meta and args[0].is_floating_point():
            return math.nan  # will do for a random scale, and fails if it is made into a size
        if operator is _aten._to_copy.default and args[0].is_meta:
            kwargs = {**kwargs, "device": args[0].device}
        return operator(*args, **kwargs)


class _Watch(_Mode):
    """Each use of an input's storage is noted by its extent, so that one part used twice counts once."""

    def __init__(self, inputs: set[int]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.inputs, self.operations = inputs, 0
        self.read: dict[int, dict[object, int]] = defaultdict(dict)
        self.written: dict[int, dict[object, int]] = defaultdict(dict)
        self.overwritten: dict[int, int] = defaultdict(int)  # before anything was read of it

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, family = kwargs or {}, operator.overloadpacket
        result = operator(*args, **kwargs)
        self.operations += _operations(family, args, kwargs, result)
        if operator.is_view or family.__name__.endswith("_like") or family.__name__.startswith("new_"):
            return result  # these look only at sizes
        for place, argument in enumerate(operator._schema.arguments):
            given = args[place] if place < len(args) else kwargs.get(argument.name)
            is_written = bool(argument.alias_info and argument.alias_info.is_write)
            is_updated = place == 0 and torch.Tag.pointwise in operator.tags
            for tensor in tensors(given).values():
                if (storage := _storage(tensor)) not in self.inputs:
                    continue
                extent, size = _extent(tensor), _size(tensor)
                if place == 0 and family in _GATHERS + _SCATTERS:
                    extent, size = object(), min(size, _size(result if family in _GATHERS else _last(args)))
                if is_updated or not is_written:
                    self.read[storage][extent] = size
                elif not self.read[storage] and extent not in self.written[storage]:
                    self.overwritten[storage] += size
                if is_written:
                    self.written[storage][extent] = size
        return result


def _operations(family: Any, args: Any, kwargs: Any, result: Any) -> int:
    if family is _aten._scaled_dot_product_flash_attention_for_cpu:  # torch has a formula only for the GPU's
        family = _aten._scaled_dot_product_flash_attention
    if formula := flop_registry.get(family):
        return (2 if "float4" in str(args[0].dtype) else 1) * int(formula(*args, **kwargs, out_val=result))
    if factor := _FACTORISATIONS.get(family):
        n, m = sorted(args[0].shape[-2:])
        return int(math.prod(args[0].shape[:-2]) * factor * n * n * (3 * m - n) / 3)
    return int(result.numel() * args[0].shape[-1]) if family is _aten.linalg_solve_triangular else 0


def _tensors_within(nest: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    for place, leaf in leaves(nest, path):
        if isinstance(leaf, Tensor):
            yield place, leaf
        elif depth < _DEEPEST:
            for name, value in getattr(leaf, "__dict__", {}).items():
                yield from _tensors_within(value, f"{place}.{name}", depth + 1)


def _last(args: Any) -> Tensor:
    return list(tensors(args).values())[-1]


def _storage(tensor: Tensor) -> int:
    """Not its address, which a tensor without values lacks."""
    identity: int = tensor.untyped_storage()._cdata
    return identity


def _size(tensor: Tensor) -> int:
    """In bytes. A broadcast axis takes none."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return math.prod(length for length, stride in axes if stride or not length) * tensor.element_size()


def _extent(tensor: Tensor) -> object:
    last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.storage_offset() * tensor.element_size(), (last + 1) * tensor.element_size(), _size(tensor)


def _bits(tensor: Tensor) -> int:
    """Of the operands that it may hold, if any. Bytes may be packed FP4, and float32 is often cut to 16."""
    if "float4" in str(tensor.dtype) or tensor.dtype in (torch.uint8, torch.int8):
        return 4
    return min(8 * tensor.element_size(), 16) if tensor.is_floating_point() else 0
