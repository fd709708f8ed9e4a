"""Knobs that a Triton file has no literal for: launch options left out, and the autotuner's choice."""

import ast
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from harness.discovery import roles
from harness.discovery.python_flow import Flow, Function, callee
from harness.discovery.python_sites import PythonSites
from harness.discovery.roles import Role
from harness.discovery.sites import Site
from harness.errors import UserError
from harness.variants.additions import CHOICE, autotune_list
from harness.variants.constraints import Constraint
from harness.variants.literals import Setting

_MOST_CONFIGURATIONS = 10_000
_DEEPEST = 6


def triton_sites(flow: Flow, sites: PythonSites, is_for_amd: bool) -> Iterator[Site]:
    for call in (node for node in flow.nodes if isinstance(node, ast.Call)):
        if configs := autotune_list(call):
            count = len(_items(configs, flow, _DEEPEST))
            for site in sites.added(call, CHOICE, roles.CHOICE, [*range(count)]) if count > 1 else ():
                site.is_conditional = any(isinstance(above, ast.If) for above in flow.ancestors(call))
                yield site
        elif isinstance(call.func, ast.Subscript) and (kernel := flow.functions.get(callee(call))):
            for option in _left_out(call, kernel, flow.module.segment(kernel), is_for_amd):
                yield from sites.added(call, *option)


def _left_out(
    call: ast.Call, kernel: Function, code: str, is_for_amd: bool
) -> Iterator[tuple[str, Role, list[Setting]]]:
    decorators = " ".join(map(ast.unparse, kernel.decorator_list))
    given = {keyword.arg for keyword in call.keywords}
    # An autotuner, a heuristic or `**options` may set any of them. Gluon's layouts fix the warps.
    if (
        "jit" not in decorators
        or None in given
        or any(word in decorators for word in ("autotune", "gluon", "num_"))
    ):
        return
    has_loop = bool(re.search(r"\b(?:for|while)\b", code))
    has_dot = bool(re.search(r"\bdot(?:_scaled)?\b", code))
    options: list[tuple[str, Role, list[Setting], bool]] = [
        ("num_warps", roles.WARPS, [1, 2, 8, 16], True),  # left out, it is 4
        ("num_stages", roles.STAGES, [1, 3, 4] if is_for_amd else [1, 2, 4, 5], has_loop and has_dot),
        ("waves_per_eu", roles.WAVES_PER_EU, [1, 2, 4], is_for_amd and has_dot),
        ("matrix_instr_nonkdim", roles.MFMA, [16, 32], is_for_amd and has_dot),
    ]
    yield from ((name, role, values) for name, role, values, helps in options if helps and name not in given)


def _items(node: ast.expr, flow: Flow, depth: int) -> list[ast.expr]:
    """One expression for each item of a list, or none if syntax cannot tell how many there are."""
    match node:
        case _ if not depth:
            return []
        case ast.List(items) | ast.Tuple(items):
            nested = [
                _items(item.value, flow, depth - 1) if isinstance(item, ast.Starred) else [item]
                for item in items
            ]
            return [item for part in nested for item in part] if all(nested) else []
        case ast.Name() if definition := flow.definition(node):
            uses = (flow.parents[use] for use in flow.loads(node))
            grown = [use for use in uses if isinstance(use, ast.Attribute) and use.attr == "append"]
            appended = [_appended(use, flow, depth - 1) for use in grown]
            found = _items(definition, flow, depth - 1)
            return found + [item for part in appended for item in part] if all(appended) else []
        case ast.BinOp(left, ast.Add(), right):
            sides = [_items(side, flow, depth - 1) for side in (left, right)]
            return sides[0] + sides[1] if all(sides) else []
        case ast.Call(ast.Name("range"), arguments) if arguments:
            bounds: list[Any] = [getattr(argument, "value", None) for argument in arguments]
            is_plain = set(map(type, bounds)) == {int} and len(bounds) <= 3 and 0 not in bounds[2:]
            return list(map(ast.Constant, range(*bounds)[:_MOST_CONFIGURATIONS])) if is_plain else []
        case ast.Call() if function := flow.functions.get(callee(node)):
            returned = [
                part.value for part in ast.walk(function) if isinstance(part, ast.Return) and part.value
            ]
            return _items(returned[0], flow, depth - 1) if len(returned) == 1 else []
        case ast.ListComp(item, loops):
            tests = [test for loop in loops for test in loop.ifs]
            return [item] * _turns(loops, tests, flow, depth - 1)
    return []


def _appended(append: ast.Attribute, flow: Flow, depth: int) -> list[ast.expr]:
    around = [
        above for above in flow.ancestors(append) if flow.function_of(above) is flow.function_of(append)
    ]
    loops = [above for above in around if isinstance(above, ast.For)]
    if any(isinstance(node, ast.Continue) for loop in loops for node in ast.walk(loop)):
        return []
    tests = [above.test for above in around if isinstance(above, ast.If)]
    return [append] * _turns(loops, tests, flow, depth)


def _turns(
    loops: Sequence[ast.For | ast.comprehension], tests: list[ast.expr], flow: Flow, depth: int
) -> int:
    """How many turns of these nested loops pass the tests."""
    columns = [_items(loop.iter, flow, depth) for loop in loops]
    if (turns := math.prod(map(len, columns))) > _MOST_CONFIGURATIONS:
        return 0
    if not tests:
        return turns
    try:
        conditions = [Constraint.parse(ast.unparse(test)) for test in tests]
        names = [ast.unparse(loop.target) for loop in loops]
        rows = itertools.product(*([ast.literal_eval(item) for item in column] for column in columns))
        bindings = (dict(zip(names, row, strict=True)) for row in rows)
        return sum(all(test.holds(values) for test in conditions) for values in bindings)
    except (UserError, KeyError, ValueError):
        return 0
