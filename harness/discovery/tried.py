"""The values that a variant's relatives have already tried for its knobs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from harness.variants.constants import constants_of
from harness.variants.knobs import Knob
from harness.variants.likeness import alike
from harness.variants.literals import Setting, parse_literal
from harness.variants.registry import Registry
from harness.variants.variant import Variant

Tried = dict[tuple[Path, int, str], list[Setting]]  # by each knob's file, line and name
Literals = dict[tuple[tuple[str, ...], int], list[str]]  # by place. The variant's own comes first
Varied = dict[tuple[str, int], list[int]]  # by a constant's name and written value


def literals_of_relatives(variant: Variant, registry: Registry) -> Literals:
    """Those that a file much like it has under the same name, and in the same row of a table."""
    code = variant.normalised
    found = {key: [text] for key, _, text in _literals(code)}
    for other in filter(alike(code), _codes(registry, variant.name)):
        for key, _, text in _literals(other):
            if key in found and text not in found[key]:
                found[key].append(text)
    return {key: texts for key, texts in found.items() if len(texts) > 1}


def varied_numbers(literals: Literals) -> Varied:
    return {
        (place[-1], int(texts[0])): sorted({int(text) for text in texts if text.isdecimal()})
        for (place, _), texts in literals.items()
        if place and texts[0].isdecimal()
    }


def tried_values(marked: Variant, literals: Literals) -> Tried:
    knobs_at, offset = {}, 0
    for part, knob in marked.normalised_parts():
        if knob and not knob.formula and not knob.frame:
            knobs_at[offset] = knob
        offset += len(part)
    tried: Tried = {}
    for key, start, _ in _literals(marked.normalised):
        for text in literals.get(key, ()):
            with contextlib.suppress(ValueError):  # such as C's `64u`
                if (knob := knobs_at.get(start)) and _is_another(value := parse_literal(text), knob):
                    values = tried.setdefault((knob.path, knob.line, knob.name), [])
                    values += [value] * (value not in values)
    return tried


def _is_another(value: Setting, knob: Knob) -> bool:
    """Of the same kind as what is written. None stands in for a string, as in `cache_modifier`."""
    written = knob.setting(knob.default)
    kinds = {str if setting is None else type(setting) for setting in (value, written)}
    return value != written and len(kinds) == 1


def _codes(registry: Registry, besides: str) -> Iterator[str]:
    names = registry.sparingly(name for name in registry.names if name != besides)
    return (variant.normalised for variant in filter(None, map(registry.get, names)))


def _literals(code: str) -> Iterator[tuple[tuple[tuple[str, ...], int], int, str]]:
    """A name that recurs, as in a tuple or in several branches, is told apart by its count."""
    counts: dict[tuple[str, ...], int] = {}
    for place, text, start in constants_of(code):
        counts[place] = counts.get(place, 0) + 1
        yield (place, counts[place]), start, text
