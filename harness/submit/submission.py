"""What `submit` sends, and where: a file, a variant, or the assembled best."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.assemble.assembly import Assembly, assemble, files_to_keep
from harness.assemble.routing import caption
from harness.errors import UserError
from harness.files import read_text, write_output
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
class SubmitRequest:
    """What the user asked for."""

    wanted: str | None
    mode: SubmitMode
    gpu: str | None = None
    leaderboard: str | None = None

    @classmethod
    def of(cls, wanted: str | None, mode: str, gpu: str | None, leaderboard: str | None) -> "SubmitRequest":
        for known in SUBMIT_MODES:
            if known == mode.lower():
                return cls(wanted, known, gpu, leaderboard)
        raise UserError(f"there is no mode {mode!r}; choose from: {', '.join(SUBMIT_MODES)}")


@dataclass(frozen=True)
class Submission:
    upload: Upload
    name: str  # what the history calls it
    parts: Sequence[Variant] = ()
    serving: Mapping[str, Result] = field(default_factory=dict)  # by shape key, if of known variants
    origins: Sequence[str] = ()
    warnings: Sequence[str] = ()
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

    def save(self, path: Path) -> None:
        write_output(path, self.upload.source, files_to_keep(self.parts))


def pack(project: Project, request: SubmitRequest) -> Submission:
    if request.wanted is None:
        return _assembled(project, request)
    path = Path(os.path.abspath(request.wanted))
    if os.path.isfile(path) and path.suffix != ".py":
        return Submission(_upload(project, request, read_text(path), path), f"{UNLINKED}{path.name}")
    if (
        not os.path.isfile(path)
        and path.suffix in SUFFIXES
        and request.wanted.removesuffix(".py") not in project.registry.names
    ):
        raise UserError("no such file; name a file or a variant", path)
    variant = project.variant(request.wanted)
    upload = _upload(project, request, variant.text, variant.path)
    if variant.version:
        upload = replace(upload, file_name=valid_text(f"{Path(variant.name).name.removesuffix('.py')}.py"))
    if upload.board != project.problem.leaderboard:
        return Submission(upload, f"{UNLINKED}{upload.file_name}", [variant])
    known = _registered(project, variant)
    serving = {shape.key: Result(known, known.complete(shape, {})) for shape in project.problem.shapes}
    return Submission(upload, known.name, [variant], serving)


def _assembled(project: Project, request: SubmitRequest) -> Submission:
    board = _board(project, request.leaderboard)
    gpu = choose_judge_device(project, request.gpu).name
    assembly = assemble(project, gpu, board)
    serving = {origin.shape.key: origin.result for origin in assembly.origins}
    upload, origins = Upload(board, gpu, request.mode, assembly.source), list(map(str, assembly.origins))
    return Submission(upload, ASSEMBLED, assembly.parts, serving, origins, assembly.warnings, assembly)


def _upload(project: Project, request: SubmitRequest, source: str, path: Path) -> Upload:
    """Flags beat directives, which beat harness.yml."""
    directives = client_directives(source)
    if not request.gpu and len(directives.get("gpu", ())) > 1:
        raise UserError(f"names several GPUs ({', '.join(directives['gpu'])}); choose one with --gpu", path)
    written_for = _board(project, directives.get("leaderboard", [""])[0])
    board = _board(project, request.leaderboard or written_for)
    is_ours = project.problem.leaderboard in (board, written_for)
    wanted = request.gpu or directives.get("gpu", [""])[0]
    gpu = _choose_gpu(wanted, project.problem.gpus if is_ours else ())
    return Upload(board, gpu, request.mode, source, valid_text(path.name))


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
