"""From who serves which case, to the routes of one file: the named cases first, then every other input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.history.ledger import Ledger
from harness.history.standing import Standing
from harness.kernelbot.rules import REFUSED_WORD
from harness.records import Config, Problem, Shape, canonical_json, digest
from harness.source_text import apply_edits
from harness.variants.assembly import Route
from harness.variants.dispatch import Dispatch, shape_constraints
from harness.variants.variant import Variant
from harness.workflows.selection import baseline_of
from harness.workflows.winners import Destination, by_promise, is_barred


@dataclass(frozen=True)
class Branch:
    """One arm of the if-chain."""

    condition: str
    standing: Standing
    shape: Shape | None = None  # None for a fallback


def directives(leaderboard: str, gpu: str) -> list[str]:
    return [f"#!POPCORN leaderboard {leaderboard}", *([f"#!POPCORN gpu {gpu}"] if gpu else [])]


def caption(variant: Variant, config: Config) -> str:
    """One line for a comment. The judge never sees a file's name, so ours must not get it refused."""
    name = (
        f"the variant with source {digest(variant.source)}"
        if REFUSED_WORD.search(variant.name)
        else variant.name
    )
    return " ".join(" ".join([name, *(f"{knob}={value}" for knob, value in config.items())]).split())


def lookalikes(problem: Problem, dispatch: Dispatch, shape: Shape) -> list[Shape]:
    """The cases that take the shape's branch, itself among them."""
    cases = (*problem.shapes, *problem.tests)
    return [case for case in cases if dispatch.conditions.get(case.name) == dispatch.conditions[shape.name]]


def universal(ledger: Ledger, destination: Destination, present: Sequence[Standing] = ()) -> Standing | None:
    """One that claims every input. Best is one that is in the file already and has passed the tests."""
    problem, defaults = ledger.problem, list(_defaults(ledger, destination))
    baseline = baseline_of(ledger.registry, lambda _: None)
    proven = [one for one in present if one.evidence == "confirmed"]
    for one in (*proven, *(one for one in defaults if one.variant is baseline), *present, *defaults):
        unlimited = not shape_constraints(one.variant, one.config, problem.shapes)
        if unlimited and not is_barred(ledger, destination, one, problem.shapes):
            return one
    return None


def fallbacks(
    ledger: Ledger, destination: Destination, dispatch: Dispatch, present: Sequence[Standing]
) -> tuple[list[Branch], list[str]]:
    """Branches for every other input, and warnings. No part gets an input that its constraints disown."""
    if anyone := universal(ledger, destination, present):
        return [Branch("True", anyone)], []
    problem, branches = ledger.problem, dict[str, Branch]()
    waiting = list(problem.tests)
    for one in (*present, *_defaults(ledger, destination)):
        served = [test for test in waiting if one.variant.serves(test, one.config)]
        if one not in present and (not served or is_barred(ledger, destination, one, problem.shapes)):
            continue
        guard = dispatch.guard(one.variant, one.config, problem.shapes)
        served = [test for test in served if guard or test.name in dispatch.conditions]
        for condition in [guard] if guard else [dispatch.conditions[test.name] for test in served]:
            branches.setdefault(condition, Branch(condition, one))
        waiting = [test for test in waiting if test not in served]
    warnings = [
        "no variant serves every input, so the file raises an error on any that the constraints exclude"
    ]
    warnings += [f"no variant serves the test {test}, so the judge will fail the file" for test in waiting]
    return list(branches.values()), warnings


def routes(branches: Sequence[Branch], share: bool = True) -> list[Route]:
    """With `share`, branches that differ only in knobs tied to their own shapes use one copy of the text."""
    groups: dict[object, list[Branch]] = {}
    for index, branch in enumerate(branches):
        variant, config = branch.standing.variant, branch.standing.config
        common = {knob.name: config.get(knob.name, knob.default) for knob in variant.knobs if not knob.shape}
        groups.setdefault((variant, canonical_json(common)) if share else index, []).append(branch)
    found = {}
    for number, group in enumerate(groups.values(), 1):
        first, anywhere = group[0], Shape("", {})
        variant = first.standing.variant
        edits = {edit for one in group for edit in variant.edits(one.shape or anywhere, one.standing.config)}
        source = apply_edits(variant.source, edits)
        label = (
            first.shape.name.lower()
            if first.shape
            else "other" + f"_{number}" * (group[0] is not branches[-1])
        )
        served = ", ".join(dict.fromkeys(one.shape.name if one.shape else "other inputs" for one in group))
        title = f"{served}: {caption(variant, {})}"
        for one in group:
            remark = one.shape.name if one.shape else "other inputs"
            found[id(one)] = Route(one.condition, label, source, variant.path, title, remark)
    return [found[id(branch)] for branch in branches]


def _defaults(ledger: Ledger, destination: Destination) -> Iterator[Standing]:
    for variant in by_promise(ledger, list(filter(destination.can_run, ledger.registry.variants()))):
        config = variant.complete(Shape("", {}), {})
        if variant.serves(Shape("", {}), config):
            yield Standing(variant, config)
