"""How near an output is to `ref_kernel`'s answer, by the checker's measure and at the answer's own scale.

A checker only says yes or no, so it is shown outputs that no kernel wrote.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from harness.records import EDGE
from harness.worker.verify.tensors import differing, has_fractions, tensors

LEAST_USED = 2**-10
_PRECISION = 1.03
_ORDERS = ("lt", "le", "gt", "ge")
_SHARE_OF_A_DECOY = 0.25  # of its distance from the answer, that a kernel's error may be
_ROUNDING = 1e-4  # relative. A long sum in float32 may be this far off, whatever the spread of the answer


class Margin:
    def __init__(self, output: Any, expected: Any, accepts: Callable[[Any], bool]) -> None:
        self._output, self._accepts, wanted = output, accepts, tensors(expected)
        self._tensors = tensors(output)
        self.expected = {
            path: _widened(wanted[path].to(got.device))
            for path, got in self._tensors.items()
            if has_fractions(got) and got.numel() and path in wanted and wanted[path].shape == got.shape
        }
        self._errors = {path: _error(self._tensors[path], want) for path, want in self.expected.items()}
        self._others_differ = not self._tensors or bool({*differing(output, expected)} - {*self.expected})
        shares = (error.abs().max() / _size(self.expected[path]) for path, error in self._errors.items())
        self.relative_error = max(map(float, shares), default=0.0)

    def tolerance_used(self, at_least: float = LEAST_USED) -> float | None:
        """The error is stretched until the checker refuses it. At twice its size, half was used.

        If the checker refuses half the error, the output is another right answer, as where the signs of a
        factorisation are free. Such a checker compares residuals with bounds, so it is watched doing that.
        """
        if not self.relative_error:
            return None if self._others_differ else 0.0
        low, high = at_least, 1.0
        if self._accepts(self.stretched(1 / low)):
            return low
        if not self._accepts(self.stretched(0.5)):
            return self._share_of_bounds()
        while high > low * _PRECISION:
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self._accepts(self.stretched(1 / middle)) else (middle, high)
        # An error is as bad in either direction. The way to a nearby right answer is not, and so says little.
        if high > _PRECISION - 1 and not self._accepts(self.stretched(-1 / (high * _PRECISION))):
            return min(high, self._share_of_bounds() or high)
        return high

    def accepted_decoys(self, other: dict[str, Tensor], all_of_them: bool) -> Iterator[tuple[str, str]]:
        """Each wrong answer that the checker accepts, and a complaint if the output is hardly better.

        `other` is another input's `expected`. Unless `all_of_them`, only those with a complaint are tried.
        """
        for path, want in self.expected.items() if all_of_them or self.relative_error else ():
            rounding = _finite(want).abs() * max(2 * torch.finfo(self._tensors[path].dtype).eps, _ROUNDING)
            error = _norms(self._errors[path], rounding)
            decoys = {"zeros": want.new_zeros(()), "a constant": _finite(want).mean()}
            if path in other and other[path].shape == want.shape:
                decoys["another input's answer"] = other[path]
            for name, decoy in decoys.items():
                distance = _norms(_finite(decoy - want), rounding)
                share = float((error / distance).max()) if distance.all() else None
                if share is None or not (all_of_them or share > _SHARE_OF_A_DECOY):
                    continue
                # Halfway between two right answers lies a wrong one, so this tells them from a loose checker.
                blends = (self._with({path: want + part * _finite(decoy - want)}) for part in (1, 0.5))
                if all(map(self._accepts, blends)):
                    complaint = (
                        f"the checker accepts {name}, so it cannot judge output{path}, whose error is "
                        f"{share:.0%} of that answer's; at most {_SHARE_OF_A_DECOY:.0%} is allowed"
                    )
                    yield name, complaint * (share > _SHARE_OF_A_DECOY)

    def stretched(self, factor: float) -> Any:
        return self._with({path: want + factor * self._errors[path] for path, want in self.expected.items()})

    def _share_of_bounds(self) -> float | None:
        """A bound on the error is one that the reference keeps well within, and by another amount."""
        pairs = zip(self._ratios(self._output), self._ratios(self.stretched(0)), strict=False)
        return max((ratio for ratio, usual in pairs if ratio != usual < EDGE), default=None)

    def _ratios(self, output: Any) -> list[float]:
        with _Comparisons() as seen:
            return seen.ratios if self._accepts(output) else []

    def _with(self, values: dict[str, Tensor]) -> Any:
        """The output, with these in place of its tensors."""
        old = self._tensors
        new = {id(old[path]): value.to(old[path].dtype) for path, value in values.items()}
        return tree_map(lambda leaf: new.get(id(leaf), leaf), self._output)


class _Comparisons(TorchFunctionMode):
    """Notes how near the two sides of each comparison are, as the smaller over the larger."""

    def __init__(self) -> None:
        super().__init__()
        self.ratios: list[float] = []

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", "").strip("_")
        if name in _ORDERS and len(args) == 2:
            self._note(*args)
        if name != "item" or type(result) is not float:
            return result

        def noting(order: str) -> Callable[[float, Any], Any]:
            def compare(_: float, other: Any) -> Any:
                self._note(result, other)
                return getattr(operator, order)(result, +other)  # with `+`, it is no longer watched

            return compare

        return type("Watched", (float,), {f"__{order}__": noting(order) for order in _ORDERS})(result)

    def _note(self, *sides: Any) -> None:
        with torch._C.DisableTorchFunction():
            left, right = (torch.as_tensor(side).double() for side in sides)
            small, large = (left, right) if (left <= right).all() else (right, left)
            is_bound = small.numel() and large.numel() and ((small >= 0) & (small <= large)).all()
            self.ratios.append(float(_finite(small / large).max()) if is_bound else 0.0)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.detach() if tensor.dtype == torch.float64 else tensor.detach().float()


def _error(got: Tensor, want: Tensor) -> Tensor:
    """One step of the output's format is none, since the least change in the order of a sum can cause it."""
    error = _finite(got - want)
    return error.masked_fill_(error.abs() <= want.abs() * torch.finfo(got.dtype).eps, 0)


def _finite(tensor: Tensor) -> Tensor:
    """Infinities and NaN are left to the checker."""
    return tensor.nan_to_num(0.0, 0.0, 0.0)


def _size(tensor: Tensor) -> Tensor:
    return _finite(tensor).abs().max().clamp(min=1e-30)


def _norms(difference: Tensor, rounding: Tensor) -> Tensor:
    """A few bad elements show in the largest, and a slight error everywhere in the mean."""
    excess = (difference.abs() - rounding).clamp_(min=0)
    return torch.stack([excess.max(), excess.mean()])
