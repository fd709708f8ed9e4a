"""The problem's own input generator and checker. Their faults are the problem's, not a candidate's."""

import contextlib
import copy
import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy
import torch
from torch import Tensor

from harness.errors import UserError
from harness.kernelbot.log import as_passed
from harness.memory import lack_of_memory
from harness.problems import adapters
from harness.records import DRAW, SCALE, Problem, Shape
from harness.worker.verify.redirect import redirected
from harness.worker.verify.tensors import alike, clone, differing, outline, poison, scale, tensors


class Reference:
    def __init__(self, problem: Problem, folder: Path, on_cpu: bool = False) -> None:
        """`on_cpu` redirects whatever the problem's code asks of the GPU."""
        self.problem, self._folder = problem, folder
        self._placed = redirected if on_cpu else contextlib.nullcontext
        self._device = "cpu" if on_cpu else "cuda"
        self._tolerance = problem.cpu_tolerance * on_cpu
        self._dtypes: dict[str, dict[str, torch.dtype]] = {}  # of ref_kernel's output, by case and path
        self._buffers: set[object] = set()  # the forms of output buffers that have another dtype
        self._known: list[tuple[Any, Any]] = []  # inputs, each with ref_kernel's answer
        folder.mkdir()
        for name, text in problem.files.items():
            (folder / name).write_text(text, encoding="utf-8")
        sys.path.insert(0, str(folder))
        try:
            with self._placed():
                self._module: Any = importlib.import_module("reference")
            if problem.entry.adapter:
                self._module = getattr(adapters, problem.entry.adapter)(self._module, problem.entry)
            self._generate, self._check = self._module.generate_input, self._module.check_implementation
        except (Exception, SystemExit) as error:
            raise self._fault("cannot be imported", error) from None

    @property
    def modules(self) -> list[ModuleType]:
        """Those of the problem's files that are imported."""
        names = [name.removesuffix(".py") for name in self.problem.files]
        names += [adapters.__name__] if self.problem.entry.adapter else []
        return [sys.modules[name] for name in names if name in sys.modules]

    def kernel_of(self, variant: ModuleType) -> Callable[[Any], Any]:
        """Its entry point, as a function of one input."""
        entry = self.problem.entry
        found: Callable[[Any], Any] = getattr(variant, entry.name)
        return self._module.as_kernel(found, self._device) if entry.adapter else found

    @property
    def as_written(self) -> "Reference":
        """For a caller that does its own redirecting."""
        twin = copy.copy(self)
        twin._placed = contextlib.nullcontext
        return twin

    def answer(self, case: Shape, data: Any) -> Any:
        """`ref_kernel`'s, which may write to `data`."""
        try:
            with self._placed():
                return self._module.ref_kernel(data)
        except Exception as error:
            raise self._fault(f"`ref_kernel` fails on {case}", error) from None

    def generate(self, case: Shape, offset: int) -> Any:
        args = {
            name: as_passed(value) if self.problem.evaluator else value for name, value in case.args.items()
        }
        offset, factor = args.pop(DRAW, offset), args.pop(SCALE, 1)
        if isinstance(args.get("seed"), int):
            args["seed"] += offset
        # For generators that draw from the global ones. torch.manual_seed also formats a traceback for each
        # kind of device that is not in use, which slows the launch that follows by 20 µs.
        torch.default_generator.manual_seed(offset)
        if torch.cuda.is_available():
            torch.cuda.manual_seed(offset)
        try:
            with self._placed():
                data = self._generate(**args)
            if factor != 1:
                scale(data, factor)
            return data
        except Exception as error:
            raise self._fault(f"cannot make the input of {case}", error) from None

    def warm_up(self, case: Shape) -> None:
        """Loads the kernels that checking needs, before this process has the device to itself."""
        data = self.generate(case, 0)
        if (expected := self._expected(data)) is not None:
            self._dtypes[case.key] = {path: tensor.dtype for path, tensor in tensors(expected).items()}
            self.complaint(data, expected)
            poison(expected)
        differing(data, clone(data))

    def pure_answer(self, data: Any) -> Any:
        """None if `ref_kernel` also writes to its input, so that its answer cannot stand for it."""
        with contextlib.suppress(Exception), self._placed():
            answer = self._module.ref_kernel(given := clone(data))
            return None if differing(data, given) else answer

    def remember(self, data: Any, answer: Any) -> None:
        """The checker then gets this from `ref_kernel`, for an equal input. A kernel never does."""
        self._known.append((data, answer))

    @contextlib.contextmanager
    def _recalling(self) -> Iterator[None]:
        def recall(*args: Any, **kwargs: Any) -> Any:
            for data, answer in self._known if not kwargs else ():
                if alike((data,), args) and not differing((data,), args):
                    return clone(answer)
            return real(*args, **kwargs)

        with contextlib.ExitStack() as undo:
            if self._known:
                real = self._module.ref_kernel
                undo.enter_context(mock.patch.object(self._module, "ref_kernel", recall))
                for cell in getattr(self._check, "__closure__", None) or ():  # as `make_match_reference` has
                    if cell.cell_contents is real:
                        cell.cell_contents = recall
                        undo.callback(setattr, cell, "cell_contents", real)
            yield

    def wrong_dtype(self, case: Shape, data: Any, output: Any) -> str | None:
        """Most checkers convert the output first, so a narrower type would pass, and be quicker to write."""
        if case.key not in self._dtypes:
            self._dtypes[case.key] = {
                path: tensor.dtype for path, tensor in tensors(self._expected(data)).items()
            }
        for path, got in tensors(output).items():
            wanted, form = self._dtypes[case.key].get(path, got.dtype), (case.key, got.shape, got.dtype)
            if wanted != got.dtype and form not in self._buffers:
                if not self._has_buffer_like(data, got):
                    return f"output{path} is {got.dtype}, but ref_kernel's is {wanted}"
                self._buffers.add(form)
        return None

    def wrong_argument(self, path: str, got: Tensor, want: Tensor) -> str:
        """Of one that the reference writes to, where the problem has no board."""
        return str(self._module.check_argument(f"data{path}", got, want))

    def _has_buffer_like(self, data: Any, output: Tensor) -> bool:
        """Whether the input holds a tensor of that form whose values do not matter.

        That is the problem's output buffer, and a reference may answer more precisely than it can hold.
        """
        for path, tensor in tensors(data).items():
            if (tensor.shape, tensor.dtype) == (output.shape, output.dtype):
                poison(tensors(spoilt := clone(data))[path])
                answers = (tensors(self._expected(version)).values() for version in (data, spoilt))
                pairs = list(zip(*answers, strict=False))
                if pairs and all(torch.allclose(a.double(), b.double(), equal_nan=True) for a, b in pairs):
                    return True
        return False

    def complaint(self, data: Any, output: Any) -> str | None:
        """Why the output is wrong, if it is. The checker may write to `data`."""
        try:
            with self._placed(), self._recalling():
                verdict = self._check(data, output)
        except Exception as error:
            if lack_of_memory(error):
                raise
            self._check_the_checker(data)
            return f"the checker cannot read the output ({outline(output)}): {type(error).__name__}: {error}"
        # Older problems return only the message, which is empty for a pass.
        good, message = verdict if isinstance(verdict, tuple) else (not verdict, verdict)
        if isinstance(verdict, bool | Tensor):
            good, message = bool(verdict), ""
        if good or (self._tolerance and self._is_close(data, output)):
            return None
        if self._known:  # no kernel is blamed on a kept answer, which may be out of date
            self._known.clear()
            return self.complaint(data, output)
        return str(message or "the checker refused the output")

    def _is_close(self, data: Any, output: Any) -> bool:
        expected, got = tensors(self._expected(data)), tensors(output)
        return bool(expected) and all(
            path in got
            and got[path].shape == want.shape
            and torch.allclose(got[path].double(), want.double(), rtol=self._tolerance, atol=0)
            for path, want in expected.items()
        )

    def differences(self, data: Any, output: Any) -> str:
        """How many elements differ from `ref_kernel`'s, where, and by how much."""
        expected = tensors(self._expected(data))
        for path, got in tensors(output).items():
            want = expected.get(path)
            if want is not None and want.shape != got.shape:
                return f"output{path} has the shape {(*got.shape,)}, but ref_kernel's has {(*want.shape,)}"
            if want is None or got.is_complex() or not got.numel():
                continue
            got, want = got.to(want.device).double(), want.double()
            errors = (got - want).abs().nan_to_num(nan=torch.inf)
            errors[(got == want) | (got.isnan() & want.isnan())] = 0
            if count := int(errors.count_nonzero()):
                # Torch's own `unravel_index` imports sympy, which holds the device for up to three seconds.
                worst = tuple(map(int, numpy.unravel_index(int(errors.argmax()), got.shape)))
                style = "g" if f"{got[worst]:g}" != f"{want[worst]:g}" else ".17g"
                return (
                    f"{count} of {got.numel()} elements of output{path} differ from ref_kernel's; "
                    f"the worst is at {worst}: got {got[worst]:{style}}, expected {want[worst]:{style}}"
                )
        return ""

    def _expected(self, data: Any) -> Any:
        """None where the problem has no usable `ref_kernel`, which the judge does not require."""
        try:
            with self._placed(), self._recalling():
                return self._module.ref_kernel(clone(data))
        except Exception as error:
            if lack_of_memory(error):
                raise
            return None

    def _check_the_checker(self, data: Any) -> None:
        try:
            if hasattr(self._module, "ref_kernel"):
                with self._placed():
                    self._check(clone(data), self._module.ref_kernel(clone(data)))
        except Exception as error:
            raise self._fault("fails on its own answer", error) from None

    def _fault(self, what: str, error: BaseException) -> UserError:
        return fault(self.problem, self._folder, what, error)


def fault(
    problem: Problem, folder: Path, what: str, error: BaseException, suspect: str = "reference.py"
) -> UserError:
    """Names the last line that ran of the problem's files, which were copied into the folder."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == folder]
    name, line = (Path(own[-1].filename).name, own[-1].lineno) if own else (suspect, None)
    return UserError(f"{what}: {type(error).__name__}: {error}", problem.paths.get(name, Path(name)), line)
