"""Compiling a file for the judge's GPU, and emulating what can be, before it costs an upload."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.kernelbot.gpus import judge_device
from harness.kernelbot.rules import Diagnostic
from harness.languages import LANGUAGES
from harness.project import Project
from harness.records import Candidate, Job, Shape, digest, fresh_seed
from harness.results.score import ranked_shapes
from harness.search.reached import unreached_knobs
from harness.targets.emulated import EMULATE, UNCHECKED, CardlessResult, emulated_device
from harness.targets.table import TargetOptions, open_target
from harness.toolchains.gfx950.build import build_folder
from harness.toolchains.gfx950.toolchain import find_clang
from harness.toolchains.libraries import equivalents_file
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant

ASKS_FOR_THE_CARD = r"cuda\.get_device_|version\.hip|get_current_target|get_gfx"
_SIGNS = ["__global__", ASKS_FOR_THE_CARD, *(language.sign for language in LANGUAGES.values())]
_HAS_KERNELS = re.compile("|".join(_SIGNS), re.MULTILINE)
_OVERRIDE = "If this check is mistaken, HARNESS_EMULATE=0 turns it off."
_EVERY_CARD = (
    "the judge's torch compiles for every card that it knows, and fails on a builtin that one of them lacks; "
    'set os.environ["PYTORCH_ROCM_ARCH"] = "gfx950" before load_inline'
)

Unreached = dict[str, set[str]]


def applies(gpu: str, source: str) -> bool:
    return bool(_HAS_KERNELS.search(source) and judge_device(gpu)) and os.getenv("HARNESS_EMULATE") != "0"


def check_without_card(
    project: Project, candidate: Candidate, cases: Sequence[Shape], gpu: str
) -> list[CardlessResult]:
    """One for each case. They go to the build cache and not to the store, since the judge has not spoken."""
    saved, equivalents = _saved_passes(project), equivalents_file(project.problem)
    setting = [candidate.hash, gpu, project.problem.reference, equivalents and equivalents.read_bytes().hex()]
    found = {
        case.name: saved.get([*setting, case.name, case.key], lambda fields: CardlessResult(**fields))
        for case in cases
    }
    if unknown := [case for case in cases if not found[case.name]]:
        jobs = [Job(candidate, case, "check", fresh_seed(), stress=True) for case in unknown]
        try:
            with open_target(project, TargetOptions(EMULATE, gpu=gpu)) as target:
                measurements = list(target.evaluate(jobs))
        except UserError as error:  # no torch, or a reference that needs the card
            measurements = []
            found |= {case.name: CardlessResult(case.name, "not_emulated", str(error)) for case in unknown}
        for measurement in measurements:
            case = measurement.job.shape
            result = found[case.name] = CardlessResult.of(measurement, measurements)
            if result.status == "ok" and not result.unseen:
                saved.put([*setting, case.name, case.key], asdict(result))
    return list(filter(None, found.values()))


def unreached_without_card(
    project: Project, variant: Variant, shapes: Sequence[Shape], gpu: str
) -> Unreached:
    """By shape, the knobs that it cannot reach on that GPU. A shape that could not be watched is left out."""
    jobs = [Job(variant.render(shape, {}), shape, "check", fresh_seed(), is_traced=True) for shape in shapes]
    with open_target(project, TargetOptions(EMULATE, gpu=gpu)) as target:
        traces = [(done.job.shape, done.extra.get("ran")) for done in target.evaluate(jobs)]
    return {shape.name: unreached_knobs(variant, shape, ran) for shape, ran in traces if ran}


def knob_watch(project: Project, gpu: str, note: Callable[[str], None]) -> Callable[[Variant], Unreached]:
    emulated_device(gpu, project.problem)  # a mistyped name is refused even if there is no knob

    def watch(variant: Variant) -> Unreached:
        shapes = project.problem.shapes
        found = unreached_without_card(project, variant, shapes, gpu)
        if missed := ", ".join(shape.name for shape in shapes if shape.name not in found):
            note(f"No knob is left out for {missed}, since the file cannot be followed without the card.")
        return found

    return watch


def _saved_passes(project: Project) -> DiskCache:
    """Only a pass of the emulator takes long to repeat, since builds have a cache of their own."""
    with contextlib.suppress(UserError):
        return DiskCache(build_folder(find_clang(), project.workspace.cache()) / "findings")
    return DiskCache(None)


def check_upload(
    project: Project, upload: Upload, parts: Sequence[Variant]
) -> tuple[list[Diagnostic], list[CardlessResult]]:
    """Runs the very file, on the cases that the judge would run in this mode."""
    tests, shapes = project.problem.tests, ranked_shapes(project.problem)
    cases = {"test": tests, "leaderboard": (*tests, *shapes)}.get(upload.mode, shapes)
    candidate = Candidate(upload.file_name, {}, upload.source, digest(upload.source))
    results = check_without_card(project, candidate, cases, upload.gpu)
    return list(_diagnostics(upload, parts, results)), results


def _diagnostics(
    upload: Upload, parts: Sequence[Variant], results: Sequence[CardlessResult]
) -> Iterator[Diagnostic]:
    if results and "__builtin_amdgcn" in upload.source and "PYTORCH_ROCM_ARCH" not in upload.source:
        yield Diagnostic("architecture", _EVERY_CARD, blocks=False)
    translated = SourceMap.of(upload.source, parts).translated
    alike: dict[tuple[str, str], list[str]] = {}
    for result in results:
        alike.setdefault((result.status, result.message), []).append(result.case)
    for (status, message), names in alike.items():
        on, cause = ", ".join(names), translated(message)
        if status in UNCHECKED:
            done = (
                "compiled, but the answer could not be checked" if status == "compiled" else "could not check"
            )
            yield Diagnostic("emulation", f"{done} on {on}: {cause}", blocks=False)
        elif status != "ok":
            yield Diagnostic(
                "emulation", f"it fails for the {upload.gpu} on {on}: {status}: {cause}\n{_OVERRIDE}"
            )
    messages = {result.message for result in results}
    for note in dict.fromkeys(note for result in results for note in result.notes if note not in messages):
        yield Diagnostic("emulation", translated(note), blocks=False)
    if spilling := sorted({kernel for result in results for kernel in result.spilling}):
        yield Diagnostic("spills", f"registers spill to memory in {', '.join(spilling)}", blocks=False)
