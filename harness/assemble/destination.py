"""Who should serve each shape on a kind of GPU: the measured best, else the likeliest default."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from harness.errors import UserError
from harness.history.devices import devices_of, match_device
from harness.kernelbot.gpus import GPUS, gpu_of_model, is_model_of, judge_device
from harness.kernelbot.rules import REFUSED_WORD
from harness.kernelbot.runner_checks import runner_diagnostics
from harness.machine import local_devices
from harness.project import Project
from harness.records import Device, Shape, Stage
from harness.results.index import ResultsIndex
from harness.results.ranking import best, never_builds, ranking
from harness.results.result import STRENGTH, Result
from harness.results.rows import Row
from harness.search.selection import refusal
from harness.shipped import shipped_runs, shipped_variants
from harness.variants.registry import natural_order
from harness.variants.variant import Variant


@dataclass(frozen=True)
class Destination:
    """The device that a file is made for."""

    device: Device
    histories: tuple[str, ...]  # the devices whose rows speak for it. Their figures are never compared
    gpu: str = ""  # KernelBot's name for it
    is_here: bool = False  # it is this very machine, so what is not installed cannot be used
    giving_way: Mapping[str, Collection[str]] = field(default_factory=dict)  # variants, by a shape's key

    @property
    def has_gcc(self) -> bool:
        """The judge's AMD runner builds with clang, as hipcc does everywhere."""
        return self.device.kind != "rocm" and (
            bool(self.gpu) or "clang" not in self.device.environment.get("c++", "")
        )

    def skip_reason(self, index: ResultsIndex, variant: Variant, rows: Sequence[Row] = ()) -> str | None:
        """Why this code cannot go there. `rows` tell what it read when it was measured."""
        fits = variant.requirements.fits(self.device.kind, self.device.arch)
        if (self.is_here or not fits) and (reason := variant.skip_reason(self.device)):
            return reason
        if not self.gpu:
            return None
        if found := REFUSED_WORD.search(variant.source):
            line = variant.source.count("\n", 0, found.start()) + 1
            return f"holds the letters `stream` on line {line}, which the judge refuses"
        return next((found.message for found in runner_diagnostics(index, variant, self.gpu, rows)), None)


def find_destination(project: Project, wanted: str | None) -> Destination:
    """KernelBot's name for a GPU, `cpu`, or a device in the store. By default, this machine's."""
    found = _destination(project, wanted)
    return found if project.problem.leaderboard else replace(found, gpu="")


def _destination(project: Project, wanted: str | None) -> Destination:
    known = devices_of(project.index.rows)
    if wanted is None or wanted.strip().lower() == "cpu":
        here = local_devices("cpu" if wanted else "auto", project.workspace.cache())[0]
        gpu = gpu_of_model(here.name) if here.kind != "cpu" else ""
        return Destination(here, (here.name, gpu) if gpu else (here.name,), gpu, is_here=True)
    if device := judge_device(wanted):
        local = [name for name in known if name not in GPUS and is_model_of(name, device.name)]
        return Destination(device, (*local, device.name), device.name)
    name = match_device(wanted, known)
    for row in reversed(project.index.rows):
        if row.device == name and "arch" in (facts := row.toolchain):
            return Destination(
                Device(facts["kind"], name, facts["arch"], "", {}), (name,), gpu_of_model(name)
            )
    choices = ", ".join(dict.fromkeys(["cpu", *GPUS, *known]))
    raise UserError(f"no GPU is called {wanted!r}; choose from: {choices}")


def own_code_first(index: ResultsIndex, destination: Destination) -> Destination:
    """The variants that come with the package give way, on each shape that one of the user's can serve.

    They compete like any other once the user has timed one of them on that GPU.
    """
    ours = shipped_variants(index.problem.name)
    timed = (row for name in ours for row in index.of_variant(name) if row.latency_us)
    if not ours or any(
        row.device in destination.histories and row.run not in shipped_runs() for row in timed
    ):
        return destination
    own = [
        variant for variant in (*index.registry.current(), *unlisted_bests(index)) if variant.name not in ours
    ]
    served = (shape for shape in index.problem.shapes if any(defaults(index, destination, shape, own)))
    return replace(destination, giving_way={shape.key: ours for shape in served})


def measured(
    index: ResultsIndex, destination: Destination, shape: Shape, accept: Callable[[Result], bool]
) -> Iterator[Result]:
    """Lazily, best first: every measured candidate that has not failed there."""

    def is_able(result: Result) -> bool:
        if result.variant.name in destination.giving_way.get(shape.key, ()):
            return False
        return (
            accept(result) and not result.by_stand_in and not is_barred(index, destination, result, [shape])
        )

    def lost_to(result: Result, other: Result) -> bool:
        """Whether it was measured in the same way on the device where the other is the best."""
        theirs, code = other.rows[0], result.rows[0].code
        rows = index.in_scope(theirs.device, shape).get(result.variant.name, ())
        met = any((row.code, row.protocol) == (code, theirs.protocol) and row.latency_us for row in rows)
        return met and code != theirs.code and other.evidence != "screened"

    def standing(result: Result) -> tuple[bool, int]:
        return any(lost_to(result, other) for other in bests), STRENGTH[result.rows[0].stage]

    bests = [
        result for device in destination.histories if (result := best(index, device, shape, None, is_able))
    ]
    stages: tuple[Stage, ...] = ("confirm", "judge", "screen")
    rest = (
        ranking(index, device, shape, stage, None, is_able)
        for stage in stages
        for device in destination.histories
    )
    seen = set()
    for result in chain(sorted(bests, key=standing), chain.from_iterable(rest)):
        if (key := (result.variant.name, result.rows[0].code)) not in seen:
            seen.add(key)
            yield result


def defaults(
    index: ResultsIndex, destination: Destination, shape: Shape, among: Sequence[Variant] | None = None
) -> Iterator[Result]:
    """Lazily, the likeliest first: each variant that serves the case as it is written."""
    for variant in by_promise(index, index.registry.current() if among is None else among):
        result = Result(variant, variant.complete(shape, {}))
        if (
            variant.serves(shape, {})
            and variant.name not in destination.giving_way.get(shape.key, ())
            and not index.retirements.covers(variant)
            and not any(never_builds(index, device, variant) for device in destination.histories)
            and not destination.skip_reason(index, variant)
            and not is_barred(index, destination, result, [shape])
        ):
            yield result


def unlisted_bests(index: ResultsIndex) -> list[Variant]:
    """The stored versions, and the files outside the folder, that are the best of a shape on any device."""
    found = (
        best(index, device, shape) for device in devices_of(index.rows) for shape in index.problem.shapes
    )
    texts = dict.fromkeys(leader.variant for leader in found if leader)
    return [variant for variant in texts if variant.version or variant.name not in index.registry.paths]


def is_barred(index: ResultsIndex, destination: Destination, result: Result, shapes: Sequence[Shape]) -> bool:
    """What failed on the judge is of no use there, however well it did at home."""
    return any(
        index.blocking_failure(result.variant, shape, result.config, device)
        for device in destination.histories
        for shape in shapes
    )


def by_promise(index: ResultsIndex, variants: Sequence[Variant], shape: Shape | None = None) -> list[Variant]:
    """With nothing measured: code made for the architecture and for few shapes first, then the newest."""
    problem = index.problem

    def rank(variant: Variant) -> tuple[object, ...]:
        needs = variant.requirements
        return (
            bool(set(needs.modules) - {"triton", "numpy"}),  # the judge may lack it, or have another version
            not any(word.startswith(("sm_", "gfx")) for word in needs.devices),
            not needs.compiles,
            not needs.devices,
            shape is not None and not variant.serves(shape, {}),  # its author's guess beats a random one
            sum(refusal(variant, case) is None for case in problem.shapes),
        )

    return sorted(sorted(variants, key=lambda variant: natural_order(variant.name), reverse=True), key=rank)
