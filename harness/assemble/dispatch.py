"""Telling a problem's cases apart by their input, which is all that `custom_kernel` is given."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.records import Config, Shape
from harness.variants.constraints import Constraint
from harness.variants.variant import Variant

# An expression in `data`, and its value on one case: {"data[0].shape": [4, 512], "data[2]": 0.5}
Signature = Mapping[str, Any]


@dataclass(frozen=True)
class Dispatch:
    arguments: Mapping[str, str]  # how to read them from `data`: {"m": "data[0].shape[0]"}
    conditions: Mapping[str, str]  # by case name. Cases with one condition cannot be told apart

    @classmethod
    def by_arguments(cls, arguments: Mapping[str, str], cases: Sequence[Shape]) -> "Dispatch":
        def condition(case: Shape) -> str:
            return " and ".join(f"{name} == {case.args[name]!r}" for name in arguments if name in case.args)

        return cls(arguments, {case.name: condition(case) or "True" for case in cases})

    @classmethod
    def by_signatures(cls, signatures: Mapping[str, Signature], cases: Sequence[Shape]) -> "Dispatch":
        """In the problem's own terms if every argument shows in the input; else by the whole input."""
        cases = [case for case in cases if case.name in signatures]
        names = dict.fromkeys(name for case in cases for name in case.args if name != "seed")
        numbers = [dict(_numbers(signatures[case.name])) for case in cases]
        arguments: dict[str, str] = {}
        for name in names:
            values = [case.args.get(name, ...) for case in cases]
            showing = (spot for spot in numbers[0] if [own.get(spot) for own in numbers] == values)
            if place := next(showing, None):
                arguments[name] = place
        # Two arguments that are always equal could each be the other.
        places = list(arguments.values())
        arguments = {name: place for name, place in arguments.items() if places.count(place) == 1}
        if arguments and len(arguments) == len(names):
            return cls.by_arguments(arguments, cases)

        def condition(own: Signature) -> str:
            tests = [
                f"{place} == {tuple(value) if isinstance(value, list) else value!r}"
                for place, value in own.items()
                if place.endswith(".shape") or any(other.get(place) != value for other in signatures.values())
            ]
            return " and ".join(tests) or "True"

        return cls(arguments, {case.name: condition(signatures[case.name]) for case in cases})

    @classmethod
    def by_keys(cls, signatures: Mapping[str, Signature]) -> "Dispatch":
        """Each condition is `key == values`, over all that is known of the input."""

        def condition(own: Signature) -> str:
            pairs = [
                (place[4:-1], value)
                if place.startswith("str(")
                else (place, repr(tuple(value) if isinstance(value, list) else value))
                for place, value in own.items()
            ]
            return " == ".join(f"({', '.join(side)},)" for side in zip(*pairs, strict=True))

        return cls({}, {name: condition(own) for name, own in signatures.items()})

    def alike(self, case: Shape, among: Sequence[Shape]) -> list[Shape]:
        """Those that take the case's branch."""
        return [other for other in among if self.conditions.get(other.name) == self.conditions[case.name]]

    def guard(self, variant: Variant, config: Config, cases: Sequence[Shape]) -> str | None:
        """The variant's constraints as a condition on the input. None if the input does not show enough."""
        limits = shape_constraints(variant, config, cases)
        if any(limit.names - config.keys() - self.arguments.keys() for limit in limits):
            return None
        terms = [limit.expression.given(config) for limit in limits]
        return ast.unparse(ast.BoolOp(ast.And(), terms) if len(terms) > 1 else terms[0]) if terms else "True"


def shape_constraints(variant: Variant, config: Config, cases: Sequence[Shape]) -> list[Constraint]:
    """Those that limit which inputs it serves. Without any, it claims to be right on all."""
    arguments = {name for case in cases for name in case.args}
    known = arguments | config.keys()
    return [limit for limit in variant.constraints if limit.names & arguments and limit.names <= known]


def _numbers(signature: Signature) -> Iterator[tuple[str, Any]]:
    for place, value in signature.items():
        if isinstance(value, list):
            yield from ((f"{place}[{axis}]", size) for axis, size in enumerate(value))
        else:
            yield place, value
