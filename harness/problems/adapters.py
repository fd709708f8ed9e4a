"""What a worker wraps around a problem's own module, so that it looks like KernelBot's reference.py.

Only workers import this. It asks for `cuda`, which a worker on the CPU redirects.
"""

import math
import random
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy
import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_only

from harness.records import Entry
from harness.source.expressions import Expression

_RTOL = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 3e-2}
_AT_ONCE = 2**26  # elements, since comparing takes several copies of them
_FEW = 8
_MODEL_SEED = 42  # KernelBench's


def _device() -> torch.device:
    return torch.empty(0, device="cuda").device


def _form(data: Any) -> str:
    return repr(tree_map_only(Tensor, lambda tensor: (tensor.shape, tensor.dtype), data))


class Function:
    _is_judged_by_output = False  # and not also by what it leaves in its arguments
    _usual_tolerance: float | None = None  # None follows the dtype

    def __init__(self, module: ModuleType, entry: Entry) -> None:
        self._module, self._entry = module, entry
        self._cases: dict[str, dict[str, Any]] = {}  # the arguments that made each form of input

    def generate_input(self, /, **args: Any) -> tuple[Any, ...]:
        random.seed(torch.initial_seed())
        numpy.random.seed(torch.initial_seed() % 2**32)
        device = _device()
        try:
            with device:  # which is many times quicker, but not all code can run there
                made = self._inputs(args)
        except (RuntimeError, TypeError):
            made = self._inputs(args)
        data = tuple(made) if isinstance(made, tuple | list) else (made,)
        self._cases[_form(data)] = args
        return tuple(tree_map_only(Tensor, lambda tensor: tensor.to(device), data))

    def ref_kernel(self, data: Any) -> Any:
        return getattr(self._module, self._entry.name)(*data)

    def as_kernel(self, function: Any, device: str) -> Callable[[Any], Any]:
        return lambda data: function(*data)

    def check_implementation(self, data: Any, output: Any) -> str:
        tolerance = self._tolerance(data)
        expected, got = self._outputs(self.ref_kernel(data)), self._outputs(output)
        if not expected:
            raise ValueError("the reference returns nothing; return what it computes")
        if got.keys() != expected.keys():
            return (
                f"it returns {', '.join(got) or 'nothing'}, but the reference returns {', '.join(expected)}"
            )
        for name, want in expected.items():
            complaint = _compare(name, got[name], want, **tolerance)
            # A sum may cancel by chance, and then says nothing of how large its rounding errors may be.
            if complaint and want.numel() < _FEW and tolerance["atol"] is None and _form(data) in self._cases:
                draws = (self.generate_input(**self._cases[_form(data)]) for _ in range(_FEW))
                usual = torch.cat([self._outputs(self.ref_kernel(draw))[name].flatten() for draw in draws])
                complaint = _compare(name, got[name], want, **tolerance, usual=usual)
            if complaint:
                return complaint
        return ""

    def check_argument(self, name: str, got: Tensor, want: Tensor) -> str:
        return "" if self._is_judged_by_output else _compare(name, got, want, **self._tolerance(()))

    def _inputs(self, args: Mapping[str, Any]) -> Any:
        def decoded(text: str) -> Any:
            return getattr(torch, text.removeprefix("torch.")) if text.startswith("torch.") else text

        return self._module.inputs(**tree_map_only(str, decoded, args))

    def _tolerance(self, data: Any) -> Mapping[str, Any]:
        return {name: getattr(self._module, name.upper(), self._usual_tolerance) for name in ("rtol", "atol")}

    def _outputs(self, output: Any) -> dict[str, Tensor]:
        plain = tuple(output) if isinstance(output, tuple) else output  # such as what `torch.sort` returns
        leaves = tree_flatten_with_path(plain)[0]
        return {f"output{keystr(path)}": torch.as_tensor(leaf) for path, leaf in leaves if leaf is not None}


class Model(Function):
    """KernelBench's. Both models are built on the CPU from one seed, which gives them the same weights."""

    _is_judged_by_output, _usual_tolerance = True, 1e-4

    def __init__(self, module: ModuleType, entry: Entry) -> None:
        super().__init__(module, entry)
        self._models: dict[torch.device, Any] = {}

    def generate_input(self, /, **args: Any) -> tuple[Any, ...]:
        data = super().generate_input(**args)
        self._reference()  # now, so that building it does not count as the reference's work
        return data

    def ref_kernel(self, data: Any) -> Any:
        return self._reference()(*data)

    def as_kernel(self, function: Any, device: str) -> Callable[[Any], Any]:
        return super().as_kernel(self._built(function, torch.device(device)), device)

    def _reference(self) -> Any:
        if (device := _device()) not in self._models:
            self._models[device] = self._built(self._module.Model, device)
        return self._models[device]

    def _built(self, model_class: Any, device: torch.device) -> Any:
        torch.default_generator.manual_seed(_MODEL_SEED)
        arguments = tree_map_only(Tensor, lambda tensor: tensor.to(device), self._module.get_init_inputs())
        torch.default_generator.manual_seed(_MODEL_SEED)
        return model_class(*arguments).to(device, torch.float32).requires_grad_(False)

    def _inputs(self, args: Mapping[str, Any]) -> Any:
        # KernelBench makes class labels float32 too, which its own reference then refuses.
        made = self._module.get_inputs(**args)
        return tree_map_only(
            Tensor, lambda tensor: tensor if tensor.dtype == torch.int64 else tensor.float(), made
        )


class Definition(Function):
    """SOL-ExecBench's and FlashInfer-Bench's."""

    _is_judged_by_output = True

    def __init__(self, module: ModuleType, entry: Entry) -> None:
        super().__init__(module, entry)
        self._settings = entry.settings
        self._formulas = {axis: Expression(text) for axis, text in entry.settings["axes"].items()}

    def as_kernel(self, function: Any, device: str) -> Callable[[Any], Any]:
        names: dict[str, Any] = {}
        exec(self._entry.returning, names)
        return super().as_kernel(names["returning"](function), device)

    def _inputs(self, args: Mapping[str, Any]) -> Any:
        rules, values = self._rules(args), dict(args)
        for axis, formula in self._formulas.items():
            values[axis] = formula.number(values)
        custom = getattr(self._module, self._settings["maker"])(values, _device()) if rules["custom"] else {}

        def made(name: str, spec: Mapping[str, Any]) -> Any:
            if name in rules["custom"] or name in args:
                return custom[name] if name in rules["custom"] else args[name]
            dtype, shape = getattr(torch, spec["dtype"]), spec["shape"]
            sizes = [int(values.get(axis, axis)) for axis in shape or ()]
            if shape is not None and rules["by_name"] and dtype in _RTOL:
                return _by_name(name, spec["description"].lower(), torch.randn(sizes, dtype=dtype))
            return _random(sizes, dtype).item() if shape is None else _random(sizes, dtype)

        return [made(name, spec) for name, spec in self._settings["inputs"].items()]

    def _tolerance(self, data: Any) -> Mapping[str, Any]:
        shown: dict[str, Any] = {}
        for (name, spec), value in zip(self._settings["inputs"].items(), data, strict=True):
            shown.update(
                zip(spec["shape"] or (), value.shape, strict=False)
                if isinstance(value, Tensor)
                else {name: value}
            )
        return dict(self._rules(shown)["tolerance"])

    def _rules(self, known: Mapping[str, Any]) -> Any:
        """Of the workload with these sizes and scalars, or else of the first."""
        cases = self._settings["cases"]
        fitting = (
            rules for args, rules in cases if all(known.get(name, args[name]) == args[name] for name in args)
        )
        return next(fitting, cases[0][1])

    def _outputs(self, output: Any) -> dict[str, Tensor]:
        names = list(self._settings["outputs"])
        if isinstance(output, dict):
            output = [output[name] for name in names]
        values = output if isinstance(output, tuple | list) else [output]
        return {name: torch.as_tensor(value) for name, value in zip(names, values, strict=True)}


def _random(sizes: list[int], dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return (
            torch.randn(sizes, dtype=dtype) if dtype in _RTOL else torch.randn(sizes).clamp(-2, 2).to(dtype)
        )
    low, high = {torch.bool: (0, 2), torch.int8: (-128, 128)}.get(dtype, (-1024, 1024))
    return torch.randint(low, high, sizes, dtype=dtype)


def _by_name(name: str, description: str, normal: Tensor) -> Tensor:
    """SOL-ExecBench gives an input the values that its name suggests, and its tolerances assume them."""

    def is_named(pattern: str) -> bool:
        return bool(re.fullmatch(pattern, name))

    def says(*words: str) -> bool:
        return all(word in description for word in words)

    if is_named(r".*norm\d*_(weight|bias)"):
        return torch.full_like(normal, name.endswith("weight"))
    is_square = normal.dim() > 1 and normal.shape[-1] == normal.shape[-2]
    if is_square and (is_named("(attention|causal)_mask") or says("attention mask", "causal")):
        return torch.full_like(normal, torch.finfo(normal.dtype).min).triu(1)
    is_binary = any(map(says, ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")))
    if is_named(".*_mask" if is_binary else "(x|text|aspect_ratio|drop|attention)_mask"):
        return (normal > 0).to(normal.dtype)
    if is_named("(cos|sin)(_cached)?|rope_(cos|sin)"):
        return (torch.cos if "cos" in name else torch.sin)(normal.clamp(-math.pi, math.pi))
    if is_named(r"(.*_)?(r?std|var)\d*|variance\d*|.*_variance"):
        return normal.abs() + 0.1
    if bounds := {"A_cumsum": (-0.1, 0), "A_log": (-5, -1), "A": (-1, -0.001), "g": (-5, 0)}.get(name):
        decay = normal.uniform_(*bounds)
        return decay.cumsum(-1) if name == "A_cumsum" else decay
    if is_named("(attn|attention|routing)_weights") or says("softmax", "output"):
        return normal.softmax(-1)
    is_matrix = normal.dim() > 1 and is_named(r"(weight|.*_(weights?|projs?|weight_matrix))\d*")
    return normal / math.sqrt(normal.shape[-1]) if is_matrix else normal


def _compare(
    name: str,
    got: Tensor,
    want: Tensor,
    rtol: float | None,
    atol: float | None,
    share: float = 1.0,
    cap: float = math.inf,
    adds: bool = True,
    usual: Tensor | None = None,
) -> str:
    """That `share` of the elements must be within the sum of the tolerances, or else the larger of them."""
    if (got.shape, got.dtype, got.device) != (want.shape, want.dtype, want.device):
        forms = (f"{tensor.dtype} of shape {(*tensor.shape,)} on {tensor.device}" for tensor in (got, want))
        return f"{name} is {', but the reference gives '.join(forms)}"
    if want.is_complex():
        got, want = (torch.view_as_real(tensor.resolve_conj()) for tensor in (got, want))
    if rtol is None:
        rtol = _RTOL.get(want.dtype) or (torch.finfo(want.dtype).eps if want.is_floating_point() else 0)
    got, want, wide = got.flatten(), want.flatten(), torch.float64 if want.itemsize > 4 else torch.float32
    if atol is None:  # a fixed one would pass any answer to a problem whose values are all small
        sizes = (want[:: len(want) // 4096 | 1] if usual is None else usual).to(wide).abs()
        atol = rtol * float(sizes[sizes.isfinite() & (sizes > 0)].median().nan_to_num())
    beyond = far = 0
    for mine, theirs in zip(got.split(_AT_ONCE), want.split(_AT_ONCE), strict=True):
        if rtol or atol or want.is_floating_point():
            mine, theirs = mine.to(wide), theirs.to(wide)
            errors = (mine - theirs).abs_().nan_to_num_(math.inf, math.inf)
            errors.masked_fill_((mine == theirs) | (mine.isnan() & theirs.isnan()), 0)
            allowed = rtol * theirs.abs().nan_to_num_(0, 0)
            beyond += int((errors > (allowed + atol if adds else allowed.clamp(min=atol))).sum())
            far += int((errors.isinf() | (errors > cap)).sum())
        else:
            beyond += int((mine != theirs).sum())
    if far or beyond > (1 - share) * len(want):
        return f"{max(beyond, far)} elements of {name} are beyond rtol={rtol:g} and atol={atol:.3g}"
    return f"{name} is all zeros" if rtol and want.to(wide).any() and not got.to(wide).any() else ""
