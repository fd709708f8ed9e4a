"""Following a variant whose file was renamed or moved, so that it keeps its results."""

from collections.abc import Sequence

from harness.results.rows import Row
from harness.variants.registry import Registry


def find_renames(rows: Sequence[Row], registry: Registry) -> dict[str, str]:
    """From each name that has no file now, to the variant that went on from its last code."""
    first = {row.variant: row for row in reversed(rows) if row.code}
    last = {row.variant: row for row in rows if row.code}
    if not (gone := [name for name in last if not registry.has(name)]):
        return {}
    # Its last run has the text that the file last held, and may have earlier ones that were raced against it.
    final: dict[str, list[Row]] = {name: [] for name in gone}
    for row in rows:
        if row.code and row.variant in final and row.run == last[row.variant].run:
            final[row.variant].append(row)
    wanted = {row.code for own in final.values() for row in own}
    users: dict[str, list[str]] = {}
    for row in rows:
        if row.code in wanted:
            users.setdefault(row.code, []).append(row.variant)
    families: dict[str, list[str]] = {}
    for name, outline in registry.outlines.readable.items():
        families.setdefault(outline.family, []).append(name)
    for variant in registry.outsiders():
        families.setdefault(variant.family, []).append(variant.name)
    renames: dict[str, str] = {}
    for name in sorted(gone, key=lambda name: last[name].order, reverse=True):  # so that a chain is followed
        row, heirs = last[name], [user for kept in final[name] for user in users[kept.code]]
        for source in dict.fromkeys(kept.details.get("source", "") for kept in final[name]):
            heirs += families.get(stored.family, []) if (stored := registry.version(name, source)) else []
        for heir in dict.fromkeys(heirs):
            # A copy that was measured beside it is another variant, and must not revive a deleted one.
            if (registry.has(heir) or heir in renames) and (
                heir not in first or first[heir].order > row.order
            ):
                renames[name] = renames.get(heir, heir)
                break
    return renames
