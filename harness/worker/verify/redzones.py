"""Catching writes outside a tensor, which an allocator's rounding would otherwise hide.

While a call is watched, its inputs and every tensor that torch makes for it lie between two red zones:

    [ red zone | the tensor's storage | red zone ]

Each pair is filled with one byte, and must still hold it afterwards.
"""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.tensors import as_bytes, outline, view_like
from harness.worker.verify.torch_settings import DISPATCH_MODES

ZONE_BYTES = 16 * 1024  # a multiple of every allocator's alignment
# Neighbours differ, so that copying one tensor's zone into another's shows. As floats these are small, so
# that adding to one shows too.
_FILLS = range(0x11, 0x3B)
_MOST_UNCHECKED = 1_000
_aten = torch.ops.aten
_EMPTIES = (_aten.empty, _aten.empty_like, _aten.empty_strided, _aten.new_empty, _aten.new_empty_strided)


class _Zones(NamedTuple):
    name: str
    fill: int
    before: Tensor
    after: Tensor

    def damage(self) -> str:
        for side, zone in (("past the end", self.after), ("before the start", self.before)):
            if written := ZONE_BYTES - zone.cpu().numpy().tobytes().count(self.fill):
                return f"{side} of {self.name}, changing {written} of the bytes there"
        return ""


class RedZones(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, device_type: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._device_type = device_type
        self._fills = itertools.cycle(_FILLS)
        self._live: dict[StorageWeakRef, _Zones] = {}
        self._unchecked: list[_Zones] = []  # copies, of tensors that are gone

    def allocate(self, like: Tensor, name: str) -> UntypedStorage:
        """Room for a copy of the tensor's storage."""
        size, fill = like.untyped_storage().nbytes(), next(self._fills)
        self._set_aside_the_dead()
        whole = torch.empty(size + 2 * ZONE_BYTES, dtype=torch.uint8, device=like.device)
        storage: UntypedStorage = whole.untyped_storage()[ZONE_BYTES : ZONE_BYTES + size]
        zones = whole[:ZONE_BYTES].fill_(fill), whole[-ZONE_BYTES:].fill_(fill)
        self._live[StorageWeakRef(storage)] = _Zones(f"{name} ({outline(like)})", fill, *zones)
        return storage

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        read, write = DISPATCH_MODES
        write([self, *read()])
        try:
            yield
        finally:
            write([mode for mode in read() if mode is not self])  # the variant may have pushed its own

    def check(self) -> None:
        self._set_aside_the_dead()
        unchecked, self._unchecked = self._unchecked, []
        for zones in (*unchecked, *self._live.values()):
            if damage := zones.damage():
                raise WrongAnswer(f"the kernel wrote {damage}; look for a store without a bounds check")

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run = self._run
        if "torch._dynamo" in sys.modules:  # it would try to compile this, within a compiled function
            run = torch.compiler.disable(run)
        return run(function, args, kwargs or {})

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Torch's own way to do so imports Dynamo, which takes seconds."""
        return False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise `torch.compile` would fall back to eager code."""
        return True

    def _run(self, function: Any, args: Any, kwargs: Any) -> Any:
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        is_plain = isinstance(function, torch._ops.OpOverload) and all(map(_is_plain, given))
        if not is_plain or (self._device_type == "cuda" and _is_making_a_graph()):
            return function(*args, **kwargs)
        if function.namespace != "aten" and given:
            # An extension's operator makes tensors of its own, so the mode stays on within it.
            key = (
                torch._C.DispatchKey.CUDA
                if any(tensor.is_cuda for tensor in given)
                else torch._C.DispatchKey.CPU
            )
            with self.watching():
                return function.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)
        layouts = [(tensor.storage_offset(), tensor.shape, tensor.stride()) for tensor in given]
        try:
            result = function(*args, **kwargs)
        except RuntimeError as error:
            if "not resizable" not in str(error):
                raise
            for tensor, layout in zip(given, layouts, strict=True):
                if tensor.shape != layout[1]:  # a storage between red zones cannot grow, so it leaves them
                    tensor.set_(tensor.untyped_storage().clone(), *layout)
            result = function(*args, **kwargs)
        seen = {tensor.untyped_storage().data_ptr() for tensor in given}
        return tree_map_only(Tensor, partial(self._padded, function, seen), result)

    def _padded(self, function: Any, seen: set[int], tensor: Tensor) -> Tensor:
        if not _is_plain(tensor) or tensor.device.type != self._device_type or not tensor.numel():
            return tensor
        if (old := tensor.untyped_storage()).data_ptr() in seen or old.nbytes() > self._most_bytes:
            return tensor
        storage = self.allocate(tensor, f"a tensor made by `{function.overloadpacket.__name__}`")
        if function.overloadpacket in _EMPTIES:
            as_bytes(storage).fill_(255)
        else:
            as_bytes(storage).copy_(as_bytes(old))
        return view_like(tensor, storage)

    @cached_property
    def _most_bytes(self) -> int:
        """A tensor is made twice to get its zones, which must not be why the card's memory runs out."""
        return torch.cuda.mem_get_info()[1] // 4 if self._device_type == "cuda" else sys.maxsize

    def _set_aside_the_dead(self) -> None:
        """Checking would wait for the GPU, and so hide work that the kernel fails to wait for."""
        for reference in [zone for zone in self._live if zone.expired()]:
            zones = self._live.pop(reference)
            self._unchecked.append(zones._replace(before=zones.before.clone(), after=zones.after.clone()))
        if len(self._unchecked) > _MOST_UNCHECKED:
            self._unchecked = [zone for zone in self._unchecked if zone.damage()][:1]


def _is_making_a_graph() -> bool:
    """`torch.compile` also warms a graph up in the graph's memory, and refuses any tensor of ours there."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    manager = trees.get_manager(0, create_if_none_exists=False) if trees else None
    is_on_its_stream = manager is not None and torch.cuda.current_stream() == manager.stream
    return is_on_its_stream or torch.cuda.is_current_stream_capturing()


def _is_plain(tensor: Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized
    is_lazy = tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor()
    return type(tensor) in (Tensor, torch.nn.Parameter) and is_dense and not is_lazy
