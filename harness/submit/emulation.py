"""Checking a HIP or Triton file without the card, before it costs one of the judge's few runs."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.kernelbot.gpus import judge_device
from harness.kernelbot.rules import Diagnostic
from harness.project import Project
from harness.records import Candidate, Job, Measurement, Problem, Shape, digest, fresh_seed
from harness.results.score import ranked_shapes
from harness.targets.emulated import EMULATE, kernels, was_emulated
from harness.targets.table import TargetOptions, open_target
from harness.toolchains.gfx950.build import build_folder
from harness.toolchains.gfx950.source_places import with_places
from harness.toolchains.gfx950.toolchain import find_clang
from harness.variants.variant import Variant

_OVERRIDE = "If the emulator is mistaken, HARNESS_EMULATE=0 turns this check off."
_EVERY_CARD = (
    "the judge's torch compiles for every card that it knows, and fails on a builtin that one of them lacks; "
    'set os.environ["PYTORCH_ROCM_ARCH"] = "gfx950" before load_inline'
)


@dataclass(frozen=True)
class EmulationResult:
    verdict: Literal["passed", "failed", "unchecked"]
    message: str = ""
    spilling: Sequence[str] = ()  # kernels


def applies(gpu: str, source: str) -> bool:
    device = judge_device(gpu)
    has_kernels = ("load_inline" in source and "__global__" in source) or "@triton.jit" in source
    return (
        has_kernels and device is not None and device.arch == "gfx950" and os.getenv("HARNESS_EMULATE") != "0"
    )


def emulate(project: Project, candidate: Candidate, cases: Sequence[Shape]) -> list[EmulationResult]:
    """One for each case. They go to the build cache and not to the store, since the judge has not spoken."""
    try:
        saved = DiskCache(build_folder(find_clang(), project.workspace.cache()) / "findings")
        keys = {case.key: [candidate.hash, case.key, project.problem.reference] for case in cases}
        found = {case: saved.get(key, lambda fields: EmulationResult(**fields)) for case, key in keys.items()}
        jobs = [
            Job(candidate, one, "check", fresh_seed(), stress=True) for one in cases if not found[one.key]
        ]
        if jobs:
            with open_target(project, TargetOptions(EMULATE)) as target:
                for measurement in target.evaluate(jobs):
                    case = measurement.job.shape
                    finding = found[case.key] = _finding(measurement)
                    if finding.verdict != "unchecked":  # installing a module, say, may mend that
                        saved.put(keys[case.key], asdict(finding))
    except UserError as error:  # no clang, no torch, or a reference that needs the card
        return [EmulationResult("unchecked", str(error)) for _ in cases]
    return list(filter(None, (found[case.key] for case in cases)))


def _finding(measurement: Measurement) -> EmulationResult:
    spilling = list(dict.fromkeys(one["kernel"] for one in kernels(measurement) if one["spills"]))
    if measurement.status == "ok":
        return EmulationResult("passed", spilling=spilling)
    # The CPU is slower than the card, and traps where it does not, as on an integer division by zero.
    if not was_emulated(measurement) or measurement.status in ("timeout", "crash"):
        return EmulationResult("unchecked", measurement.message, spilling)
    return EmulationResult("failed", f"{measurement.status}: {measurement.message}", spilling)


def emulation_diagnostics(
    project: Project, upload: Upload, parts: Sequence[Variant], tell: Callable[[str], None]
) -> Iterator[Diagnostic]:
    """Runs the very file, on the cases that the judge would run in this mode."""
    if upload.board != project.problem.leaderboard or not applies(upload.gpu, upload.source):
        return
    if "__builtin_amdgcn" in upload.source and "PYTORCH_ROCM_ARCH" not in upload.source:
        yield Diagnostic("architecture", _EVERY_CARD, blocks=False)
    cases = _cases_run(project.problem, upload.mode)
    tell(f"compiling for gfx950 and emulating {', '.join(case.name for case in cases)}")
    findings = emulate(project, Candidate(upload.file_name, {}, upload.source, digest(upload.source)), cases)
    alike: dict[tuple[str, str], list[str]] = {}
    for case, finding in zip(cases, findings, strict=True):
        alike.setdefault((finding.verdict, finding.message), []).append(case.name)
    for (verdict, message), names in alike.items():
        on = f"{', '.join(names)}: {with_places(message, parts)}"
        if verdict == "failed":
            yield Diagnostic("emulation", f"the gfx950 emulator failed it on {on}\n{_OVERRIDE}")
        elif verdict == "unchecked":
            yield Diagnostic("emulation", f"not checked in the gfx950 emulator on {on}", blocks=False)
    if spilling := sorted({kernel for finding in findings for kernel in finding.spilling}):
        yield Diagnostic("spills", f"registers spill to memory in {', '.join(spilling)}", blocks=False)


def _cases_run(problem: Problem, mode: str) -> Sequence[Shape]:
    shapes = ranked_shapes(problem)
    return {"test": problem.tests, "leaderboard": (*problem.tests, *shapes)}.get(mode, shapes)
