"""What changed from a variant's base to it, and the copies that differ only in constants."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from harness.history.notes import Notes
from harness.variants.constants import constants_of
from harness.variants.registry import Registry, natural_order
from harness.variants.variant import Variant


@dataclass(frozen=True)
class ChangedConstant:
    name: str
    old: str
    new: str


@dataclass(frozen=True)
class Edit:
    lines_added: int
    lines_removed: int
    constants: list[ChangedConstant] | None  # None unless the rest of the code is the same

    def describe(self, most: int) -> str:
        if self.constants is None:
            return f"+{self.lines_added} -{self.lines_removed} lines"
        named = list(
            dict.fromkeys(f"{constant.name} {constant.old} → {constant.new}" for constant in self.constants)
        )
        rest = f" and {len(named) - most} more" if len(named) > most else ""
        return ", ".join(named[:most]) + rest or "the same code"


@dataclass(frozen=True)
class Copies:
    """They read as one variant with knobs."""

    original: str
    copies: list[str]
    knobs: dict[str, list[str]]  # the values that each constant took

    def describe(self, most: int) -> str:
        widest = sorted(self.knobs, key=lambda name: -len(self.knobs[name]))
        named = [
            f"{name} = {', '.join(self.knobs[name][:8])}{', …' * (len(self.knobs[name]) > 8)}"
            for name in widest[:most]
        ]
        return (
            "; ".join([*named, *([f"{len(widest) - most} more"] if widest[most:] else [])]) or "the same code"
        )


def edits_from_bases(
    registry: Registry, notes: Mapping[str, Notes], bases: Mapping[str, str | None]
) -> dict[str, Edit]:
    """For each variant that can be read, and whose base can."""
    memo, edits = registry.memo("edits"), {}
    for name in registry.sparingly(bases):
        if not (base := bases[name]) or not (old := notes[base].outline) or not (new := notes[name].outline):
            continue
        saved = memo.get(key := old.source_hash + new.source_hash)
        if saved is None and (before := registry.get(base)) and (after := registry.get(name)):
            saved = memo.put(key, _edit(before, after, old.pattern == new.pattern))
        if saved:
            edits[name] = saved
    memo.save()
    return edits


def groups_of_copies(steps: Iterable[tuple[str, str | None, Edit | None]]) -> list[Copies]:
    """From each variant's name, parent and edit, with parents first. The largest group leads."""
    groups: dict[str, Copies] = {}
    for name, parent, edit in steps:
        if parent and edit and edit.constants is not None:
            groups[name] = group = groups.setdefault(parent, Copies(parent, [], {}))
            group.copies.append(name)
            for constant in edit.constants:
                group.knobs.setdefault(constant.name, []).extend((constant.old, constant.new))
    found = [
        replace(
            group, knobs={knob: sorted(set(seen), key=natural_order) for knob, seen in group.knobs.items()}
        )
        for name, group in groups.items()
        if name == group.original
    ]
    return sorted(found, key=lambda group: -len(group.copies))


def unified_diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), n=2, lineterm="")
    return "\n".join(list(lines)[2:])


def _edit(before: Variant, after: Variant, is_copy: bool) -> Edit:
    old, new = Counter(before.source.split("\n")), Counter(after.source.split("\n"))
    constants = None
    if is_copy:
        pairs = zip(constants_of(before.normalised), constants_of(after.normalised), strict=False)
        constants = [ChangedConstant(b.name, a.text, b.text) for a, b in pairs if a.text != b.text]
    return Edit((new - old).total(), (old - new).total(), constants)
