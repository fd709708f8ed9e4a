"""What `submit` sends, and where: a file, a variant, or the assembled best."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.assemble.assembly import Assembly, assemble
from harness.assemble.routing import caption
from harness.errors import UserError
from harness.files import read_text
from harness.kernelbot.client import SUBMIT_MODES, SubmitMode, Upload
from harness.kernelbot.gpus import GPUS, judge_device, spell_gpu
from harness.kernelbot.rules import SUFFIXES, client_directives
from harness.project import Project
from harness.records import Device, Shape
from harness.results.result import Result
from harness.results.rows import UNLINKED, valid_text
from harness.variants.variant import Variant

ASSEMBLED = f"{UNLINKED}assembled"


@dataclass(frozen=True)
class Submission:
    upload: Upload
    name: str  # what the history calls it
    parts: Sequence[Variant] = ()
    serving: Mapping[str, Result] = field(default_factory=dict)  # by shape key, if of known variants
    assembly: Assembly | None = None
    profiled: Shape | None = None  # the one shape that a profile is asked of

    @property
    def untested(self) -> list[str]:
        """In test mode, the tuned kernels that no test reaches, each with its shapes."""
        if not self.assembly or self.upload.mode != "test":
            return []
        bests = ((origin.shape.name, origin.result) for origin in self.assembly.origins)
        untested = self.assembly.untested
        return [f"{name}: {caption(best.variant, best.config)}" for name, best in bests if name in untested]


def pack(project: Project, wanted: str | None, mode: str, gpu: str | None, board: str | None) -> Submission:
    if (known_mode := next((known for known in SUBMIT_MODES if known == mode.lower()), None)) is None:
        raise UserError(f"there is no mode {mode!r}; choose from: {', '.join(SUBMIT_MODES)}")
    if wanted is None:
        board, gpu = _board(project, board), choose_judge_device(project, gpu).name
        assembly = assemble(project, gpu, board)
        serving = {origin.shape.key: origin.result for origin in assembly.origins}
        upload = Upload(board, gpu, known_mode, assembly.source)
        return Submission(upload, ASSEMBLED, assembly.parts, serving, assembly)
    is_file = os.path.isfile(path := Path(os.path.abspath(wanted)))
    if is_file and path.suffix != ".py":
        upload = _upload(project, read_text(path), path, known_mode, gpu, board)
        return Submission(upload, f"{UNLINKED}{path.name}")
    if not is_file and path.suffix in SUFFIXES and wanted.removesuffix(".py") not in project.registry.names:
        raise UserError("no such file; name a file or a variant", path)
    variant = project.variant(wanted)
    upload = _upload(project, variant.text, variant.path, known_mode, gpu, board)
    if variant.version:
        upload = replace(upload, file_name=valid_text(f"{Path(variant.name).name.removesuffix('.py')}.py"))
    if upload.board != project.problem.leaderboard:
        return Submission(upload, f"{UNLINKED}{upload.file_name}", [variant])
    known = _registered(project, variant)
    serving = {shape.key: Result(known, known.complete(shape, {})) for shape in project.problem.shapes}
    return Submission(upload, known.name, [variant], serving)


def _upload(
    project: Project, source: str, path: Path, mode: SubmitMode, gpu: str | None, board: str | None
) -> Upload:
    """Flags beat directives, which beat harness.yml."""
    directives = client_directives(source)
    if not gpu and len(directives.get("gpu", ())) > 1:
        raise UserError(f"names several GPUs ({', '.join(directives['gpu'])}); choose one with --gpu", path)
    written_for = _board(project, directives.get("leaderboard", [""])[0])
    board = _board(project, board or written_for)
    is_ours = project.problem.leaderboard in (board, written_for)
    gpu = _choose_gpu(gpu or directives.get("gpu", [""])[0], project.problem.gpus if is_ours else ())
    return Upload(board, gpu, mode, source, valid_text(path.name))


def choose_judge_device(project: Project, wanted: str | None) -> Device:
    """Choosing among variants takes the architecture, so the GPU must be a known one."""
    if device := judge_device(gpu := _choose_gpu(wanted, project.problem.gpus)):
        return device
    raise UserError(f"KernelBot has no GPU {gpu!r}; choose from: {', '.join(project.problem.gpus or GPUS)}")


def _choose_gpu(wanted: str | None, gpus: Sequence[str]) -> str:
    if not (wanted and wanted.strip()) and len(gpus) != 1:
        raise UserError(f"say which GPU, with --gpu: one of {', '.join(gpus or GPUS)}")
    return spell_gpu((wanted or "").strip() or gpus[0], gpus)


def _board(project: Project, wanted: str | None) -> str:
    """popcorn-cli, too, writes it in lower case."""
    own = project.problem.leaderboard if wanted else project.board()
    return own if not wanted or wanted.lower() == own.lower() else wanted.lower()


def _registered(project: Project, variant: Variant) -> Variant:
    """A file from elsewhere counts as the variant that it copies, unless it has a history of its own."""
    if variant.name in project.registry.paths or project.index.of_variant(variant.name):
        return variant
    return next((other for other in project.registry.variants() if other.source == variant.source), variant)
