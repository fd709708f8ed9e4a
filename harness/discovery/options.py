"""The options of a kernel language's own calls, such as `helion.Config`, whether written or left out."""

import ast
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from harness.discovery import roles
from harness.discovery.python_flow import Flow
from harness.discovery.python_sites import PythonSites
from harness.discovery.sites import Site
from harness.languages import OPTIONS
from harness.source.scopes import calls_by_origin
from harness.variants.literals import Setting

_TWO_AXES = re.compile(r"\.(?:tile|grid)\(\s*[\[(][^,\[\]]+,[^,\[\]]+[\])]")
_FOR_TWO_AXES = ("loop_order", "l2_grouping")
_MOST_AXES = 3


def option_sites(flow: Flow, sites: PythonSites) -> Iterator[Site]:
    for call, origin in calls_by_origin(flow.module):
        if not (options := OPTIONS.get(origin)):
            continue
        for keyword in call.keywords:
            yield from _written(keyword, options, sites)
        given = {keyword.arg and keyword.arg.removesuffix("s") for keyword in call.keywords}
        if None in given or "option" in given:  # which `torch.compile` refuses beside a mode
            continue
        for name, (_, *values) in options.items():
            fits = name not in _FOR_TWO_AXES or _TWO_AXES.search(flow.module.text)
            if fits and name.removesuffix("s") not in given:
                yield from sites.added(call, name, _role(name), list(values))


def _written(
    keyword: ast.keyword, options: Mapping[str, Sequence[Setting]], sites: PythonSites
) -> Iterator[Site]:
    name = keyword.arg or ""
    known = options.get(name) or options.get(name.removesuffix("s"), ())
    for node in keyword.value.elts if isinstance(keyword.value, ast.List) else [keyword.value]:
        default: Setting
        match node:
            case ast.List(axes) if name == "loop_orders" and 1 < len(axes) <= _MOST_AXES:
                if not all(isinstance(axis, ast.Constant) for axis in axes):
                    continue
                default = tuple(ast.literal_eval(node))
                values: Sequence[Setting] = list(itertools.permutations(range(len(axes))))
            case ast.Constant(int(default) | str(default)) if known and _role(name) is roles.OPTION:
                values = known
            case _:
                continue
        site = sites.site(node, name, roles.OPTION, default)
        site.values, site.is_for_a_library = list(dict.fromkeys([*values, default])), True
        yield site


def _role(name: str) -> roles.Role:
    """A literal whose name has a role of its own is found without this file."""
    return role if (role := roles.role_of(name)) and role is not roles.FIXED else roles.OPTION
