"""Following a variant whose file was renamed or moved, so that it keeps its results."""

from collections.abc import Sequence

from harness.grouping import grouped
from harness.results.rows import Row
from harness.variants.registry import Registry


def find_renames(rows: Sequence[Row], registry: Registry) -> dict[str, str]:
    """From each name that has no file now, to the variant that went on from its last code."""
    measured = [row for row in rows if row.code]
    own, by_code = grouped(measured, lambda row: row.variant), grouped(measured, lambda row: row.code)
    if not (gone := [name for name in own if not registry.has(name)]):
        return {}
    known = registry.outlines.readable | {variant.name: variant for variant in registry.outsiders()}
    families = grouped(known, lambda name: known[name].family)
    renames: dict[str, str] = {}
    for name in sorted(gone, key=lambda name: own[name][-1].order, reverse=True):  # to follow a chain
        # Its last run has the text that the file last held, and maybe earlier ones that raced against it.
        final = [row for row in own[name] if row.run == own[name][-1].run]
        heirs = [user.variant for row in final for user in by_code[row.code]]
        for source in dict.fromkeys(row.details.get("source", "") for row in final):
            heirs += families[stored.family] if (stored := registry.version(name, source)) else []
        for heir in dict.fromkeys(heirs):
            # A copy that was measured beside it is another variant, and must not revive a deleted one.
            is_later = heir not in own or own[heir][0].order > final[-1].order
            if is_later and (registry.has(heir) or heir in renames):
                renames[name] = renames.get(heir, heir)
                break
    return renames
