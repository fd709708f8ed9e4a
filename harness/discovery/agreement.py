"""Literals that must agree. One of them becomes the knob, and the others follow it.

Keeping two together that could differ only narrows the search. Parting two that must agree makes every
other value of both wrong. So a doubtful pair is kept together.
"""

import itertools
from collections.abc import Sequence

from harness.discovery import roles
from harness.discovery.roles import axis_of, words_of
from harness.discovery.sites import Site

_WARP_SIZES = (32, 64)


def leaders(sites: Sequence[Site]) -> list[Site]:
    """The sites that are knobs, each with its followers."""
    knobs = [site for site in sites if site.role]
    groups = {site: [site] for site in knobs}

    def join(site: Site, other: Site) -> None:
        if groups[site] is not groups[other]:
            merged = groups[site] + groups[other]
            groups.update(dict.fromkeys(merged, merged))

    by_value: dict[int, list[Site]] = {}
    for site in knobs:
        if type(site.default) is int and site.role is not roles.MODE:
            by_value.setdefault(site.default, []).append(site)
    for equal in by_value.values():
        for in_c, other in itertools.product((site for site in equal if site.language == "c"), equal):
            if _must_agree(in_c, other):
                join(in_c, other)
    for echo in (site for site in sites if not site.role and isinstance(site.default, int)):
        assert isinstance(echo.default, int)
        for origin in _origins(echo, by_value.get(echo.default + echo.less, [])):
            groups.setdefault(echo, [echo])
            join(origin, echo)
    found = [_led(group) for group in {id(group): group for group in groups.values()}.values()]
    for threads in [site for site in found if site.role is roles.THREADS]:
        if warps := next((site for site in found if _counts_warps_of(site, threads)), None):
            assert isinstance(threads.default, int) and isinstance(warps.default, int)
            size = threads.default // warps.default
            warps.followers += [(site, size) for site, _ in ((threads, 1), *threads.followers)]
            warps.shapes |= threads.shapes
            found.remove(threads)
    return [site for site in found if site.shapes and not site.is_wired_in]


def _led(group: list[Site]) -> Site:
    leader = min(group, key=lambda site: (not site.role, site.language != "c", bool(site.scope), site.start))
    leader.followers = [(site, 1) for site in group if site is not leader]
    leader.shapes = frozenset().union(*(site.shapes for site in group if site.role))
    # A kernel that has the size written into it adapts once that literal follows. Its bounds do not count.
    leader.is_wired_in = all(site.is_wired_in for site in group if site.role or site.name == "stride")
    if leader.role is roles.TILE:
        launched = (site.role for site in group if site.role in (roles.THREADS, roles.BLOCK_SIDE))
        leader.role = next(launched, leader.role)
    return leader


def _must_agree(site: Site, other: Site) -> bool:
    """Of a site in C and any other, which have the same value."""
    if site.twins or other.twins:
        if site.twins != other.twins and site.scope == other.scope and site.braces != other.braces:
            return False  # another branch's launch
        is_same_argument = (site.twins, site.name) == (other.twins, other.name)
        return is_same_argument or (
            not (site.twins and other.twins) and _are_alike(site, other) and _meet(site, other)
        )
    if site.role in (roles.UNROLL, roles.RESIDENT) and site.name in ("unroll", "min_blocks"):
        return False
    if site.scope and site.scope == other.scope and site.name == other.name:
        return False  # two branches or two launches, each with a setting of its own
    is_global_twice = not site.scope and not other.scope and site.name == other.name
    is_global_twice &= not other.is_for_a_library
    return is_global_twice or (_are_alike(site, other) and _meet(site, other))


def _are_alike(site: Site, other: Site) -> bool:
    if words_of(site.name) == words_of(other.name):
        return True
    kinds, axes = {site.role, other.role}, {axis_of(site.name), axis_of(other.name)}
    if kinds == {roles.TILE}:
        return len(axes) == 1 and (
            site.language != other.language or (site.scope != other.scope and axes != {""})
        )
    if site.language == other.language and not site.scope and not other.scope:
        return False  # two constants side by side were given two names for a reason
    return kinds in ({roles.THREADS}, {roles.WARPS}) or (
        axes == {""} and kinds in ({roles.TILE, roles.THREADS}, {roles.TILE, roles.BLOCK_SIDE})
    )


def _meet(site: Site, other: Site) -> bool:
    """Whether the code that uses either can reach the other."""
    if site.language != other.language:
        return not (site.is_for_a_library or other.is_for_a_library)
    return (bool(site.scope) and site.scope == other.scope) or any(
        (a.scope or a.name) in b.sees for a, b in ((site, other), (other, site))
    )


def _origins(echo: Site, equal: list[Site]) -> list[Site]:
    """The knobs that a size in a grid, or in a kernel's bounds, may be a repeat of."""
    if namesakes := [site for site in equal if (site.name, site.scope) == (echo.name, echo.scope)]:
        return namesakes
    kinds = (roles.THREADS,) if echo.name == "threads" else (roles.THREADS, roles.TILE, roles.BLOCK_SIDE)
    near = [site for site in equal if site.role in kinds and _meet(echo, site) and site.shapes & echo.shapes]
    if echo.language == "c":
        near = [site for site in near if site.language == "c"]
    near = [site for site in near if site.language == echo.language] or near
    near = [site for site in near if echo.braces and site.braces == echo.braces] or near
    return [site for site in near if axis_of(site.name) == axis_of(echo.name)] or near


def _counts_warps_of(warps: Site, threads: Site) -> bool:
    return (
        warps.role is roles.WARPS
        and "c" in (warps.language, threads.language)
        and isinstance(warps.default, int)
        and any(threads.default == warps.default * size for size in _WARP_SIZES)
        and any(_meet(warps, site) for site, _ in ((threads, 1), *threads.followers))
    )
