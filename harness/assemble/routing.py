"""From the sections of a file to its routes: the shapes first, then the tests, then every other input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path

from harness.assemble.destination import Destination, defaults, is_barred
from harness.assemble.dispatch import shape_constraints
from harness.assemble.evidence import Evidence
from harness.assemble.sections import ANY_INPUT, Arranger, Part, Section
from harness.assemble.writer import Route
from harness.kernelbot.rules import REFUSED_WORD
from harness.records import Config, Shape
from harness.results.index import ResultsIndex
from harness.results.result import Result
from harness.search.selection import baseline_of
from harness.variants.variant import Variant


@dataclass(frozen=True)
class Branch:
    """One arm of the if-chain."""

    condition: str
    part: Part
    remark: str


def directives(leaderboard: str, gpu: str) -> list[str]:
    return [
        f"#!POPCORN {key} {value}" for key, value in (("leaderboard", leaderboard), ("gpu", gpu)) if value
    ]


def caption(variant: Variant, config: Config) -> str:
    """One line for a comment. The judge never sees a file's name, so ours must not get it refused."""
    name = variant.label.rpartition("/")[2] if variant.name.endswith(".py") else variant.label
    name = f"the variant with source {variant.source_hash}" if REFUSED_WORD.search(name) else name
    return " ".join(" ".join([name, *(f"{knob}={value}" for knob, value in config.items())]).split())


def universal(
    index: ResultsIndex, destination: Destination, among: Sequence[Variant] | None = None
) -> Iterator[Result]:
    """The variants that claim every input, as written. By default the baseline, and then all the others."""
    shapes, baseline = index.problem.shapes, baseline_of(index.registry, lambda _: None)
    every = index.registry.variants() if among is None else among
    for variants in (
        [baseline] if baseline and among is None else [],
        [variant for variant in every if variant is not baseline],
    ):
        unlimited = [
            variant
            for variant in variants
            if not shape_constraints(variant, variant.complete(ANY_INPUT, {}), shapes)
        ]
        for result in defaults(index, destination, ANY_INPUT, unlimited):
            if not is_barred(index, destination, result, shapes):
                yield result


class Router:
    def __init__(self, evidence: Evidence, arranger: Arranger) -> None:
        self._evidence, self._dispatch, self._arranger = evidence, evidence.dispatch, arranger
        self._problem = evidence.index.problem
        self._defaults = partial(defaults, evidence.index, evidence.destination)
        self._universal = partial(universal, evidence.index, evidence.destination)
        self._servable = [test for test in self._problem.tests if any(self._defaults(test))]

    def with_helpers(self, parts: Sequence[Part]) -> list[Part] | None:
        """The parts, and others for the tests that they do not serve. None if no others fit beside them."""
        found = list(parts)
        for test in self._servable:
            if not any(self._serves(part, test) for part in found):
                if not (helper := self._first_to_fit(found, chain(self._universal(), self._defaults(test)))):
                    return None
                found += helper
        if not self._problem.leaderboard:  # its user calls it on any input, and expects their own kernel
            if "True" in self._dispatch.conditions.values():
                return found
            own = [part.variant for part in parts if part.variant.name != self._problem.baseline]
            if not any(self._claims_all(part) and part.variant in own for part in found):
                found += self._first_to_fit(found, self._universal(own))
        if not any(map(self._claims_all, found)):
            found += self._first_to_fit(found, self._universal())
        if not any(map(self._claims_all, found)):
            for variant in dict.fromkeys(part.variant for part in parts):
                if not any(part.variant is variant and part.is_as_written for part in found):
                    found += self._first_to_fit(found, self._defaults(ANY_INPUT, [variant]))
        return found

    def branches(
        self, parts: Sequence[Part], sections: Sequence[Section]
    ) -> tuple[list[Branch], dict[str, Part]]:
        """And the part that serves each test, by the test's name. No part gets an input that it disowns."""
        conditions = self._dispatch.conditions
        found = {conditions[part.shape.name]: (part, part.shape.name) for part in parts if part.shape}
        tests = [test for test in self._problem.tests if test.name in conditions]
        open_tests = [test for test in tests if conditions[test.name] not in found]
        taken = {found[conditions[test.name]][0] for test in tests if test not in open_tests}
        shared = self._share_out(open_tests, sections, taken)
        for name in (test.name for test in open_tests if test.name in shared):
            found.setdefault(conditions[name], (shared[name], name))
        branches = [Branch(condition, part, remark) for condition, (part, remark) in found.items()]
        serving = {test.name: own[0] for test in tests if (own := found.get(conditions[test.name]))}
        if anyone := min(
            filter(self._claims_all, parts),
            key=lambda part: (
                not self._problem.leaderboard and part.variant.name == self._problem.baseline,
                part.result.evidence != "confirmed",
            ),
            default=None,
        ):
            serving = {test.name: serving.get(test.name, anyone) for test in self._problem.tests}
            return [*branches, Branch("True", anyone, "other inputs")], serving
        guards = {
            self._dispatch.guard(part.variant, part.result.config, self._problem.shapes): part
            for part in reversed(parts)
            if part.is_as_written
        }
        branches += [Branch(guard, part, "other inputs") for guard, part in reversed(guards.items()) if guard]
        return branches, serving

    def _share_out(
        self, tests: list[Shape], sections: Sequence[Section], taken: set[Part]
    ) -> dict[str, Part]:
        """By name. So that the tests reach as many of the timed sections as they can."""
        able: dict[str, dict[Section, Part]] = {test.name: {} for test in tests}
        for test, section in product(tests, sections):
            if part := next((member for member in section.parts if self._serves_all(member, test)), None):
                able[test.name][section] = part
        wanted = {section for section in sections if section.is_timed and taken.isdisjoint(section.parts)}
        matched: dict[Section, Shape] = {}

        def place(test: Shape, tried: set[Section]) -> bool:
            for section in able[test.name]:
                if section in wanted - tried:
                    tried.add(section)
                    if section not in matched or place(matched[section], tried):
                        matched[section] = test
                        return True
            return False

        shared = {}
        for test in tests:
            if not place(test, set()) and able[test.name]:
                shared[test.name] = min(able[test.name].values(), key=lambda part: not part.shape)
        return shared | {test.name: able[test.name][section] for section, test in matched.items()}

    def _first_to_fit(self, parts: list[Part], results: Iterator[Result]) -> list[Part]:
        """One part, or none."""
        part = self._arranger.first_to_fit(parts, map(self._arranger.part, results))
        return [part] if part else []

    def _serves(self, part: Part, test: Shape) -> bool:
        can_be_routed = test.name in self._dispatch.conditions or self._claims_all(part)
        if not part.shape or not can_be_routed:
            return can_be_routed and part.variant.serves(test, part.result.config)
        return not self._evidence.objection_on(part.result, part.shape, test)

    def _serves_all(self, part: Part, test: Shape) -> bool:
        return all(self._serves(part, twin) for twin in self._evidence.lookalikes(test))

    def _claims_all(self, part: Part) -> bool:
        return part.is_as_written and not shape_constraints(
            part.variant, part.result.config, self._problem.shapes
        )


def routes(branches: Sequence[Branch], sections: Sequence[Section]) -> list[Route]:
    found: dict[Part, tuple[str, str, Path, str]] = {}
    for number, section in enumerate(sections, 1):
        shapes = [part.shape.name for part in section.parts if part.shape]
        label = shapes[0].lower() if shapes else "other" + f"_{number}" * (section is not sections[-1])
        title = f"{', '.join(shapes) or 'other inputs'}: {caption(section.variant, {})}"
        title += f" ({section.variant.source_hash})"  # by which a line is traced to its variant
        found |= dict.fromkeys(section.parts, (label, section.source, section.variant.path, title))
    return [Route(branch.condition, *found[branch.part], branch.remark) for branch in branches]
