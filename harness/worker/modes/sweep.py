"""The sweep: a kernel on further inputs at one case's sizes. `search/sweeping.py` judges what it finds.

Each family of values that the problem tests at any size is made at these sizes, over many seeds. Then the
case's own input is scaled up, scaled down and negated.
"""

import contextlib
import itertools
import math
import time
from dataclasses import dataclass, field
from typing import Any

import torch

from harness.errors import UserError
from harness.memory import lack_of_memory
from harness.records import DRAW, EDGE, SCALE, Shape, Sweep, canonical_json
from harness.worker.modes.trial import Trial
from harness.worker.verify.margin import LEAST_USED, Margin
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.tensors import alike, clone, has_fractions, tensors
from harness.worker.verify.verifier import Kernel, Verifier

FACTORS = (1024, 1 / 1024, -1)  # each is exact
_SEEDS, _SEEDS_S = 200, 0.2  # of each family, and the time for all
# An error that varies this much with the seed, as a sum's does, has its worst far out. So more are drawn.
_ERRATIC, _ERRATIC_SEEDS, _ERRATIC_S = 4, 1000, 2.0
_SLIGHT = 0.02  # of the tolerance, or of the largest value of an answer
_CHECKS_PER_MARGIN = 10
_PLAINLY_A_SIZE = 16
_FEW_COMBINATIONS = 16  # where there are more, the problem has chosen the ones that make sense


@dataclass
class _Family:
    case: Shape
    verifier: Verifier
    seeds: int = 0
    used: float | None = None
    worst: Shape | None = None  # the input that it failed, or else that used most
    message: str = ""
    errors: list[float] = field(default_factory=list)
    is_open: bool = True


class Sweeper:
    def __init__(self, trial: Trial, kernel: Kernel, sweep: Sweep) -> None:
        self._trial, self._kernel, self._sweep, self._shape = trial, kernel, sweep, trial.job.shape
        self._reference, self._lease = trial.instruments.reference, trial.instruments.lease
        self._deadline = time.monotonic() + sweep.seconds
        self._own = _Family(self._shape, Verifier(kernel, self._shape, trial.instruments))
        self._others: list[_Family] = []
        self._last_answer: dict[str, torch.Tensor] = {}  # in the own family
        self._dimensions: set[int] = set()  # of its inputs
        self._can_be_scaled = False
        self._checker_accepts: str | None = None

    def run(self) -> dict[str, Any]:
        """Every family comes once before any comes twice, and margins are made exact as time allows."""
        own, sweep = self._own, self._sweep
        self._draw(own)
        listed, unlisted = ([*map(self._family, cases)] for cases in self._crossed())
        crossed = [*unlisted, own, *listed]
        factors = FACTORS if sweep.is_wide and self._can_be_scaled else ()
        scaled = [self._family(self._shape.with_args({SCALE: factor})) for factor in factors]
        self._others = [*map(self._family, sweep.inputs), *listed, *scaled]
        self._rounds(self._others, 1, self._deadline)
        if sweep.seeds:
            self._rounds(crossed, sweep.seeds, self._deadline)
        else:
            self._rounds([own], 2, self._deadline)
            self._rounds(crossed, _SEEDS, self._within(_SEEDS_S))
            erratic = [*filter(_is_erratic, crossed)]
            self._rounds(erratic, _ERRATIC_SEEDS, self._within(max(_ERRATIC_S, sweep.seconds / 5)))
        found = [
            {
                "args": (family.worst or family.case).args,
                "seeds": family.seeds,
                "tolerance_used": family.used and round(family.used, 3),
                "message": family.message,
            }
            for family in (own, *self._others, *(it for it in unlisted if it.seeds))
            if family.seeds or family.is_open  # or else the problem itself cannot do it
        ]
        return {"sweep": found, "checker_accepts": self._checker_accepts}

    def _family(self, case: Shape) -> _Family:
        verifier = Verifier(self._kernel, case, self._trial.instruments, settle_s=0)  # seeds need the time
        return _Family(case, verifier, is_open=case.family.key not in self._sweep.skipped)

    def _within(self, seconds: float) -> float:
        now = time.monotonic()
        return now + min(seconds, (self._deadline - now) / 2)

    def _rounds(self, families: list[_Family], seeds: int, deadline: float) -> None:
        while due := [family for family in families if family.is_open and family.seeds < seeds]:
            for family in due:
                if time.monotonic() > deadline or (self._lease.is_short_of_time and not self._sweep.seeds):
                    return
                self._draw(family)

    def _draw(self, family: _Family) -> None:
        """A family ends at its first failure. One that the reference shares proves nothing."""
        offset, message = family.case.args.get(DRAW, next(self._trial.far_offsets)), ""
        case, verifier = family.case.with_args({DRAW: offset}), family.verifier
        self._lease.start_case(self._shape if family is self._own else case)
        try:
            verifier.verify(offset)
        except WrongAnswer as error:
            message = str(error)
        except Exception as error:
            if family is self._own:
                raise
            if self._trial.instruments.backend.device_type == "cuda":
                torch.cuda.synchronize()  # raises again if the fault has spoilt the process
            if isinstance(error, UserError) or lack_of_memory(error):
                family.is_open = False
                return
            message = f"{type(error).__name__}: {error}"
        finally:
            latest, verifier.calls = verifier.latest, 0
            verifier.drop_tensors()
        try:
            data, output = latest or (self._reference.generate(case, offset), None)
            message = self._examine(family, case, data, output, message)
        except Exception as error:  # a problem need not have a `ref_kernel`, or room for a margin
            if not (isinstance(error, UserError) or lack_of_memory(error)):
                raise
            if message and isinstance(error, UserError) and family is not self._own and self._own.errors:
                family.is_open, message = False, ""  # it has one, which raises on this input
        family.seeds += family.is_open
        if message:
            family.worst, family.message, family.used, family.is_open = case, message, None, False

    def _examine(self, family: _Family, case: Shape, data: Any, output: Any, message: str) -> str:
        """Notes the margin, and returns what is wrong with the output after all."""

        def accepts(answer: Any) -> bool:
            return self._reference.complaint(clone(data), answer) is None

        is_own, factor = family is self._own, case.args.get(SCALE, 1)
        if is_own and not family.seeds:
            self._dimensions = {size for tensor in tensors(data).values() for size in tensor.shape}
            self._can_be_scaled = any(map(has_fractions, tensors(data).values()))
        expected = self._reference.answer(case, clone(data))
        margin = Margin(output, expected, accepts)
        if message:
            if not is_own and not (accepts(expected) and (factor == 1 or _is_finite(expected))):
                family.is_open = False
                return ""
            # An absolute tolerance does not grow with the input, as rounding errors do.
            is_rounding = abs(factor) > 1 and margin.relative_error < _SLIGHT and _is_finite(output)
            return "" if is_rounding and accepts(margin.stretched(1 / factor)) else message
        is_probing = is_own and family.seeds < 2 and not self._checker_accepts
        for decoy, complaint in margin.accepted_decoys(self._last_answer if is_own else {}, is_probing):
            self._checker_accepts = self._checker_accepts or (decoy if is_own else None)
            if complaint:
                return complaint
        self._last_answer = margin.expected if is_own else self._last_answer
        family.errors.append(margin.relative_error)
        if factor != 1 and not is_own:
            return ""
        # Short of time, one check tells whether it is near the edge.
        spare_s = (self._deadline - time.monotonic()) / (4 + sum(not it.seeds for it in self._others))
        is_hurried = family.verifier.checking_s * _CHECKS_PER_MARGIN > spare_s
        used = margin.tolerance_used(max(family.used or LEAST_USED, EDGE * is_hurried))
        if used is not None and not (is_hurried and used == EDGE) and used > (family.used or -1):
            family.used, family.worst = used, case
        return ""

    def _crossed(self) -> tuple[list[Shape], list[Shape]]:
        """The other families: those that the problem lists, and the other combinations of their values."""
        problem, own = self._reference.problem, self._shape
        cases = (*problem.tests, *problem.shapes) if self._sweep.is_wide else ()
        varied = {name for case in cases for name in case.args if case.args[name] != own.args.get(name)}
        names = [name for name in sorted(varied - {"seed"}) if not self._is_a_size(name, cases)]
        listed = [{name: case.args[name] for name in names if name in case.args} for case in cases]
        values = [dict.fromkeys(args[name] for args in listed if name in args) for name in names]
        is_few = math.prod(map(len, values)) <= _FEW_COMBINATIONS
        unlisted = [dict(zip(names, it, strict=True)) for it in itertools.product(*values)] if is_few else []
        seen, groups = {own.key}, (list[Shape](), list[Shape]())
        for group, combinations in zip(groups, (listed, unlisted), strict=True):
            for case in map(own.with_args, combinations):
                if case.key not in seen and (problem.leaderboard or self._looks_alike(case)):
                    group.append(case)
                seen.add(case.key)
        return groups

    def _looks_alike(self, case: Shape) -> bool:
        """A function's module gives an input with other dtypes or scalars to other code."""
        with contextlib.suppress(UserError):
            made = (self._reference.generate(it, 0) for it in (self._shape, case))
            return time.monotonic() > self._deadline or alike(*made)
        return False

    def _is_a_size(self, name: str, cases: tuple[Shape, ...]) -> bool:
        """Whether it is a whole number, or a list, that changes the shapes of the first case's tensors."""
        values = [case.args[name] for case in cases if name in case.args]
        if all(isinstance(value, bool | str | float) for value in values):
            return False
        if not all(isinstance(value, int | float) for value in values) or time.monotonic() > self._deadline:
            return True
        if (value := self._shape.args.get(name)) in self._dimensions and value >= _PLAINLY_A_SIZE:
            return True
        try:
            inputs = (cases[0].with_args({name: value}) for value in sorted({*values})[:2])
            made = (tensors(self._reference.generate(case, 0)).values() for case in inputs)
            return len({canonical_json([tensor.shape for tensor in each]) for each in made}) > 1
        except UserError:
            return True


def _is_finite(nest: Any) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors(nest).values() if has_fractions(tensor))


def _is_erratic(family: _Family) -> bool:
    return (family.used or 0) > _SLIGHT and max(family.errors) > _ERRATIC * min(family.errors)
