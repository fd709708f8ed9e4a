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


def tried_values(marked: Variant, registry: Registry) -> Tried:
    """Those that a file much like it has under the same name, and in the same row of a table."""
    code, knobs_at, offset = marked.normalised, {}, 0
    for part, knob in marked.normalised_parts():
        if knob and not knob.formula and not knob.frame:
            knobs_at[offset] = knob
        offset += len(part)
    wanted = {key: knobs_at[start] for key, start, _ in _literals(code) if start in knobs_at}
    tried: Tried = {}
    relatives = filter(alike(code), _codes(registry, marked.name)) if wanted else ()
    for key, _, text in (literal for other in relatives for literal in _literals(other)):
        with contextlib.suppress(ValueError):  # such as C's `64u`
            if (knob := wanted.get(key)) and _is_another(value := parse_literal(text), knob):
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
