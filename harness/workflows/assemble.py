"""Assembling: the best of each shape on one device, merged into one file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError
from harness.files import line_at, write_output
from harness.history.ledger import Ledger
from harness.history.standing import Standing
from harness.kernelbot.rules import REFUSED_WORD
from harness.records import Shape
from harness.shipped import manual_page
from harness.variants.assembly import MERGED_BY, write_assembly
from harness.variants.dispatch import Dispatch
from harness.variants.variant import NotAVariantError, Variant, source_files
from harness.workflows.project import Project
from harness.workflows.routing import Branch, caption, directives, fallbacks, lookalikes, routes
from harness.workflows.signatures import find_dispatch
from harness.workflows.winners import Destination, contenders, find_destination

_NEAR_THE_LIMIT = 0.5  # the judge's machines compile more slowly than most, and the kernels must run too


@dataclass(frozen=True)
class Origin:
    shape: Shape
    standing: Standing

    @property
    def evidence(self) -> str:
        return self.standing.evidence if self.standing.rows else "unmeasured"

    @property
    def device(self) -> str | None:
        """Where its figure was measured."""
        return self.standing.rows[0].device if self.standing.rows else None

    def __str__(self) -> str:
        figure = f" at {self.standing.latency_us:.2f} us on {self.device}" if self.device else ""
        return (
            f"{self.shape}: {caption(self.standing.variant, self.standing.config)}; {self.evidence}{figure}"
        )


@dataclass(frozen=True)
class Assembly:
    source: str
    destination: Destination
    origins: list[Origin]
    fallbacks: list[Standing]
    build_s: float  # the parts' recorded build times, added up
    warnings: list[str]

    @property
    def parts(self) -> list[Variant]:
        standings = (*(origin.standing for origin in self.origins), *self.fallbacks)
        return list(dict.fromkeys(standing.variant for standing in standings))

    def save(self, path: Path) -> None:
        write_output(path, self.source, source_files(self.parts))


def assemble(project: Project, gpu: str | None = None, leaderboard: str | None = None) -> Assembly:
    problem, ledger = project.problem, project.ledger
    destination, dispatch = find_destination(project, gpu), find_dispatch(project)
    origins, warnings = _choose(ledger, destination, dispatch)
    named = {dispatch.conditions[origin.shape.name]: origin for origin in reversed(origins)}
    branches = [Branch(condition, one.standing, one.shape) for condition, one in named.items()]
    branches.sort(key=lambda branch: problem.shapes.index(branch.shape))
    others, gaps = fallbacks(ledger, destination, dispatch, [origin.standing for origin in origins])
    header = directives(leaderboard or problem.leaderboard, destination.gpu)
    header += [f"# The best of each shape for {destination.device.name}, {MERGED_BY}"]
    header += [f"# {origin}" for origin in origins]
    header += [f"# Other inputs: {caption(one.standing.variant, one.standing.config)}" for one in others]
    chain = routes([*branches, *others])
    source, clashes = write_assembly(list(dict.fromkeys(header)), chain, dispatch.arguments)
    parts = {route.source: one.standing for route, one in zip(chain, [*branches, *others], strict=True)}
    build_s = sum(_build_s(ledger, destination, standing) for standing in parts.values())
    warnings += [*gaps, *clashes, *_risks(project, destination, list(parts.values()), build_s)]
    return Assembly(source, destination, origins, [one.standing for one in others], build_s, warnings)


def _choose(ledger: Ledger, destination: Destination, dispatch: Dispatch) -> tuple[list[Origin], list[str]]:
    problem, chosen, warnings = ledger.problem, dict[str, Standing](), []
    for shape in problem.shapes:
        if shape.name in chosen:
            continue
        group = lookalikes(problem, dispatch, shape)
        twins = [case for case in group if case in problem.shapes]
        shape = twins[-1] if problem.ranking_by == "last" else shape
        able = (
            one
            for one in contenders(ledger, destination, shape)
            if all(one.variant.serves(case, one.config) for case in group)
        )
        if (winner := next(able, None)) is None:
            cause = f"no variant serves {' and '.join(map(str, group))} on {destination.device.name}"
            remedy = "`harness list` shows what each needs, and `harness history` what failed"
            raise UserError(f"{cause}; {remedy}", ledger.registry.folder)
        chosen |= {twin.name: Standing(winner.variant, winner.config) for twin in twins} | {
            shape.name: winner
        }
        if len(twins) > 1:
            names = " and ".join(twin.name for twin in twins)
            warnings.append(
                f"{names} cannot be told apart by their inputs, so they run the best of {shape.name}"
            )
    if unmeasured := [shape.name for shape in problem.shapes if not chosen[shape.name].rows]:
        warnings.append(
            f"unmeasured on {destination.device.name}: {', '.join(unmeasured)}. "
            "They use code that is not known to be fast or right there"
        )
    return [Origin(shape, chosen[shape.name]) for shape in problem.shapes], warnings


def _build_s(ledger: Ledger, destination: Destination, standing: Standing) -> float:
    """A cached build is recorded as almost nothing, so the longest of this code's counts."""
    rows = [row for row in ledger.of_variant(standing.variant.name) if row.build_s and row.status == "ok"]
    codes = {row.code for row in standing.rows}
    own = [row for row in rows if row.code in codes and row.device in destination.histories]
    return max((row.build_s or 0.0 for row in own or rows), default=0.0)


def _risks(
    project: Project, destination: Destination, parts: Sequence[Standing], build_s: float
) -> Iterator[str]:
    limit_s = project.problem.judge_timeout_s
    if build_s > _NEAR_THE_LIMIT * limit_s:
        yield (
            f"the parts took {build_s:.0f} s to build, and the judge allows {limit_s:.0f} s for a whole run; "
            f'see "Fast builds" in {manual_page("variants.md")}'
        )
    for variant in dict.fromkeys(part.variant for part in parts) if destination.gpu else ():
        if found := REFUSED_WORD.search(variant.source):
            line = variant.source.split("\n")[line_at(variant.source, found.start()) - 1].strip()
            yield f"the judge will refuse the letters `{found[0]}` in {variant.name}: {line:.100}"
    for error in project.registry.unreadable().values():
        if not isinstance(error, NotAVariantError):
            yield f"skipping {error}"
