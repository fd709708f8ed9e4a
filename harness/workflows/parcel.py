"""What `submit` sends, and where: a file, a variant, or the assembled best."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text, write_output
from harness.history.rows import UNLINKED, valid_text
from harness.history.standing import Standing
from harness.kernelbot.client import SubmitMode, Upload
from harness.kernelbot.directives import client_directives
from harness.kernelbot.gpus import GPUS, spell_gpu
from harness.kernelbot.hardware import judge_device
from harness.kernelbot.rules import SUFFIXES
from harness.records import Device
from harness.variants.variant import Variant, load_variant, source_files
from harness.workflows.assemble import assemble
from harness.workflows.project import Project
from harness.workspace import Workspace

ASSEMBLED = f"{UNLINKED}assembled"


@dataclass(frozen=True)
class Order:
    """What the user asked for."""

    wanted: str | None
    mode: SubmitMode
    gpu: str | None = None
    leaderboard: str | None = None


@dataclass(frozen=True)
class Parcel:
    upload: Upload
    name: str  # what the history calls it
    parts: Sequence[Variant] = ()
    serving: Mapping[str, Standing] = field(default_factory=dict)  # by shape key, if of known variants
    origins: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def save(self, path: Path) -> None:
        write_output(path, self.upload.source, source_files(self.parts))


def implied_problem(workspace: Workspace, order: Order) -> str | None:
    """The one that the file's folder or the leaderboard is named after, if the workspace has it."""
    names = [order.leaderboard] if order.leaderboard else []
    if order.wanted and os.path.isfile(order.wanted):
        path, folder = Path(order.wanted).resolve(), workspace.root / "submissions"
        names[:0] = path.relative_to(folder).parts[:1] if path.is_relative_to(folder) else ()
        names += client_directives(read_text(path)).get("leaderboard", [])[:1]
    return next((name for name in names if os.path.isfile(workspace.configs / name / "task.yml")), None)


def pack(project: Project, order: Order) -> Parcel:
    if order.wanted is None:
        return _assembled(project, order)
    registry, path = project.registry, Path(os.path.abspath(order.wanted))
    if not os.path.isfile(path):
        if path.suffix in SUFFIXES and order.wanted.removesuffix(".py") not in registry.names:
            raise UserError("no such file; name a file or a variant", path)
        variant = registry.find(order.wanted)
        path = variant.path
    elif path.suffix != ".py":
        return Parcel(_upload(project, order, read_text(path), path), f"{UNLINKED}{path.name}")
    else:
        variant = load_variant(f"{UNLINKED}{path.name}", path, project.problem)
    upload = _upload(project, order, variant.source, path)
    if not (known := _registered(project, variant)):
        return Parcel(upload, variant.name, [variant])
    serving = {shape.key: Standing(known, known.complete(shape, {})) for shape in project.problem.shapes}
    return Parcel(upload, known.name, [variant], serving)


def _assembled(project: Project, order: Order) -> Parcel:
    gpu, board = choose_judge_device(project, order.gpu).name, _board(project, order.leaderboard)
    assembly = assemble(project, gpu, board)
    serving = {origin.shape.key: origin.standing for origin in assembly.origins}
    upload, origins = Upload(board, gpu, order.mode, assembly.source), list(map(str, assembly.origins))
    return Parcel(upload, ASSEMBLED, assembly.parts, serving, origins, assembly.warnings)


def _upload(project: Project, order: Order, source: str, path: Path) -> Upload:
    """Flags beat directives, which beat harness.yml."""
    directives = client_directives(source)
    if not order.gpu and len(directives.get("gpu", ())) > 1:
        raise UserError(f"names several GPUs ({', '.join(directives['gpu'])}); choose one with --gpu", path)
    board = _board(project, order.leaderboard or directives.get("leaderboard", [""])[0])
    gpu = _choose_gpu(project, order.gpu or directives.get("gpu", [""])[0])
    return Upload(board, gpu, order.mode, source, valid_text(path.name))


def choose_judge_device(project: Project, wanted: str | None) -> Device:
    """Choosing among variants takes the architecture, so the GPU must be a known one."""
    if device := judge_device(gpu := _choose_gpu(project, wanted)):
        return device
    raise UserError(f"KernelBot has no GPU {gpu!r}; choose from: {', '.join(project.problem.gpus or GPUS)}")


def _choose_gpu(project: Project, wanted: str | None) -> str:
    gpus = project.problem.gpus
    if not (wanted and wanted.strip()) and len(gpus) != 1:
        raise UserError(f"say which GPU, with --gpu: one of {', '.join(gpus or GPUS)}")
    return spell_gpu((wanted or "").strip() or gpus[0], gpus)


def _board(project: Project, wanted: str | None) -> str:
    """popcorn-cli, too, writes it in lower case."""
    own = project.problem.leaderboard
    return own if not wanted or wanted.lower() == own.lower() else wanted.lower()


def _registered(project: Project, variant: Variant) -> Variant | None:
    """The variant that the file is, or is a copy of."""
    if not variant.name.startswith(UNLINKED):
        return variant
    twins = [other for other in project.registry.variants() if other.source == variant.source]
    return min(twins, key=lambda twin: not twin.path.samefile(variant.path), default=None)
