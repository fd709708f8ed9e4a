"""Judging a sweep. An input counts against a candidate only if a control does better on it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.problems.folder import spell_case
from harness.records import DRAW, EDGE, SCALE, Arguments, Config, Job, Measurement, Shape, Sweep
from harness.results.index import ResultsIndex
from harness.results.result import Result
from harness.targets.target import Target
from harness.variants.variant import Variant

_LEAST_RISE = 1.1  # of a margin, that is more than the error in finding it


@dataclass(frozen=True)
class Family:
    """What the inputs of one family showed."""

    args: Arguments  # of the input that failed, or else of the one that used most
    seeds: int  # 0 if time ran out first
    tolerance_used: float | None
    message: str  # empty unless it failed
    repeat: str = ""  # the command that repeats the failure
    excused_by: str | None = None  # a control that fails there too

    @property
    def is_scaled(self) -> bool:
        return SCALE in self.args


@dataclass(frozen=True)
class Accuracy:
    tolerance_used: float | None  # the most, over the inputs that the problem's generator made
    checker_accepts: str | None  # a wrong answer
    families: list[Family]  # the case's own is first
    shape: Shape = field(repr=False)

    @property
    def failures(self) -> list[Family]:
        """Those that count: the generator made the input, and no control has excused it."""
        own = self.families[:1]
        return [
            it for it in self.families if it.message and not it.excused_by and (it in own or not it.is_scaled)
        ]

    @classmethod
    def of(cls, shape: Shape, extra: Mapping[str, Any]) -> "Accuracy":
        families = [Family(**family) for family in extra.get("sweep", ())]
        figures = [it.tolerance_used for it in families if it.tolerance_used is not None]
        return cls(max(figures, default=None), extra.get("checker_accepts"), families, shape)


def stored_accuracy(index: ResultsIndex, device: str, shape: Shape, result: Result) -> Accuracy | None:
    code, rows = result.variant.code(shape, result.config), index.in_scope(device, shape)
    swept = [row for row in rows.get(result.variant.name, ()) if row.code == code and '"sweep"' in row.extra]
    return Accuracy.of(shape, swept[-1].details) if swept else None


def repeat_command(variant: str, shape: Shape, config: Config, args: Arguments) -> str:
    settings = (word for name, value in config.items() for word in ("--set", f"{name}={value}"))
    return shlex.join(["harness", "check", variant, "--shape", spell_case(shape, args), *settings])


def pinned_name(variant: Variant) -> str:
    """For a command that is run after the file has been edited again."""
    return f"{variant.name}@{variant.source_hash[:8]}"


def refused(done: Measurement, failure: Family, by_its_values: bool = False) -> Measurement:
    """Unlike any other wrong answer, this one gives way to `--force`."""
    case = _case(done.job, failure.args).family
    where = "" if case == done.job.shape.family else f"on {case}: "
    extra = {**done.extra, "input": failure.args, "refused": "values" if by_its_values else "file"}
    return replace(done, status="wrong", samples_us=(), message=where + failure.message, extra=extra)


class Referee:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._replayed: dict[tuple[str, str], Family | None] = {}  # by the control's code, and the family

    def review(
        self, done: Measurement, variant: Variant, name: str, controls: Sequence[Result], listed: Shape
    ) -> Measurement:
        """Adds to each failure of its sweep the command that repeats it, and whether it is excused."""
        job, fatal = done.job, list[dict[str, Any]]()
        while (sweep := done.job.sweep) and (case := _fatal_input(done)):
            fatal.append({"args": case.args, "seeds": 1, "tolerance_used": None, "message": done.message})
            sweep = replace(sweep, skipped=(*sweep.skipped, case.family.key))
            [done] = self._target.evaluate([replace(job, sweep=sweep)])
        if "sweep" not in done.extra:
            return done
        config = job.candidate.config
        found = [
            it for it in (*done.extra["sweep"], *fatal) if variant.serves(_case(job, it["args"]), config)
        ]
        for family in (family for family in found if family["message"]):
            family["repeat"] = repeat_command(name, listed, config, family["args"])
            if controls and not any(self.replay(control, job, family["args"]) for control in controls):
                family["excused_by"] = controls[0].variant.label
        return replace(done, extra={**done.extra, "sweep": found})

    def moved_to_the_edge(self, done: Measurement, written: Result) -> Family | None:
        """Tuned values may use up to half of the room that the file as written leaves."""
        for family in Accuracy.of(done.job.shape, done.extra).families:
            used, worst = family.tolerance_used or 0, _case(done.job, family.args)
            args = worst.args if family.seeds == 1 else worst.family.args
            if used > EDGE and (control := self.replay(written, done.job, args, family.seeds)):
                before = EDGE if control.tolerance_used is None else control.tolerance_used
                if used > max(before + EDGE * (1 - before), before * _LEAST_RISE):
                    written_uses = f"the file as written at most {before:.0%}"
                    return replace(family, message=f"it uses {used:.0%} of the tolerance, and {written_uses}")
        return None

    def replay(self, control: Result, job: Job, args: Arguments, seeds: int = 1) -> Family | None:
        """None unless it passes. Once it has failed a family, it is not asked about that again."""
        case, candidate = _case(job, args), control.variant.render(job.shape, control.config)
        failed, key = (candidate.code, f"failed {case.family.key}"), (candidate.code, case.key)
        if failed in self._replayed or not control.variant.serves(case, control.config):
            return None
        if key not in self._replayed:
            sweep = replace(job.sweep or Sweep(), seeds=seeds, is_wide=False, inputs=())
            [done] = self._target.evaluate([Job(candidate, case, "check", job.seed, sweep=sweep)])
            passed = (family for family in Accuracy.of(case, done.extra).families if not family.message)
            found = next(passed, None)
            self._replayed[key if found else failed] = found
        return self._replayed.get(key)


def _case(job: Job, args: Arguments) -> Shape:
    return Shape(job.shape.name, args)


def _fatal_input(done: Measurement) -> Shape | None:
    """The input of the sweep on which the worker ended, if it did."""
    args = done.extra.get("failed_case", {})
    return _case(done.job, args) if DRAW in args else None
