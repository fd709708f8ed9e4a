"""The literals of a Python file that could be knobs."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from harness.discovery import roles
from harness.discovery.python_flow import Flow, callee
from harness.discovery.python_reach import Reach
from harness.discovery.roles import Role, names_a_format, role_of, words_of
from harness.discovery.sites import Site
from harness.discovery.tried import Varied
from harness.discovery.uses import is_a_loop, is_switch, only_counts, python_uses, role_by_use, switch_role
from harness.source.graphs import reachable
from harness.variants.additions import autotune_list, marked_call
from harness.variants.literals import Setting

CEILING_DIVISION = re.compile(r"(?i)^_*(?:cdiv|ceil_?div\w*|div_?(?:up|ceil)|div_round_up)$")
_NUMBER_IN_STRING = re.compile(r"(?:-D(?P<macro>\w+)=)?(?P<number>[1-9]\d{0,5})")


class PythonSites:
    def __init__(self, flow: Flow, reach: Reach, varied: Varied) -> None:
        self._flow, self._reach, self._varied = flow, reach, varied

    def literals(self) -> Iterator[Site]:
        for node in self._flow.nodes:
            if not isinstance(node, ast.Constant):
                continue
            site = self._named(node) if not isinstance(node.value, float | bytes | complex) else None
            if not site and type(node.value) is int:
                site = self._in_grid(node, node.value)
            if site and not self._is_out_of_reach(node):
                site.is_for_a_library = self._is_for_a_library(node, site)
                yield site

    def site(
        self, node: ast.expr, name: str, role: Role | None, default: Setting, is_data: bool = True
    ) -> Site:
        flow, scope = self._flow, self._flow.function_of(node)
        start, shapes = flow.module.replace(node, "").start, self._reach.of(node, is_data)
        within, line = (scope.name, scope.lineno) if scope else ("", 0)
        return Site(name, role, default, flow.module.path, "python", start, shapes, within, braces=line)

    def added(self, call: ast.Call, name: str, role: Role, values: list[Setting]) -> Iterator[Site]:
        """For an argument that the call leaves out, if a mark on its line would mean this call."""
        if marked_call(self._flow.module, call.func.end_lineno or 0, name) is call:
            # A `Config` matters only to the shapes that use it.
            site = self.site(call, name, role, None, is_data=callee(call) == "Config")
            site.start, site.values = self._flow.module.replace(call.func, "").end, values
            site.is_added = site.is_for_a_library = True
            yield site

    def _is_for_a_library(self, node: ast.expr, site: Site) -> bool:
        if site.role:
            return self._flow.is_for_a_library(node)
        scope = self._flow.function_of(node)
        calls = (part for part in (ast.walk(scope) if scope else ()) if isinstance(part, ast.Call))
        return any(isinstance(call.func, ast.Subscript) for call in calls)  # the grid of a Triton launch

    def _named(self, node: ast.Constant) -> Site | None:
        value = node.value
        if not (value is None or isinstance(value, int | str)):
            return None
        in_string = _NUMBER_IN_STRING.fullmatch(value) if isinstance(value, str) else None
        names = [(in_string["macro"], True)] if in_string and in_string["macro"] else self._flow.names(node)
        if not names:
            return None
        name, role = self._role(node, names)
        first = next((name for name, is_own in names if is_own), "")
        target = self._target(node)
        is_assigned = isinstance(self._flow.parents[node], ast.Assign | ast.AnnAssign)
        is_global = is_assigned and not self._flow.function_of(node)
        is_setting = first and (is_global or first.isupper() or words_of(first).startswith("use "))
        uses = python_uses(self._flow, node) if role or first else []
        if is_switch(first, value, uses if role or is_setting else []):
            is_state = target and len(self._flow.bindings(target)) > 1
            role = switch_role(first, value, uses) if target and target.id.isupper() else roles.MODE
            return self.site(node, first, role, value) if is_setting and not is_state else None
        own = [name for name, is_own in names if is_own]
        if role in (None, roles.FIXED) and first and not any(map(roles.is_ruled_out, own)):
            divides = first.isupper() and not self._grid_divisors.isdisjoint(own)
            is_varied = bool(is_setting) and (first, value) in self._varied
            name, role = first, role_by_use(first, value, uses, divides, self._steps_a_loop(node), is_varied)
        if not role or role is roles.FIXED or any(map(names_a_format, own)):
            return None
        site = self.site(node, name, role, value)
        if role is roles.VARIED and isinstance(value, int):
            site.values = [*self._varied[name, value]]
        site.only_counts = only_counts(role, uses)
        if in_string:  # a compiler's flag, or an environment variable
            numbers = role.values(int(in_string["number"]), name)
            site.values = [f"{in_string.string[: in_string.start('number')]}{number}" for number in numbers]
        return site if site.values or role.values(value) else None

    def _role(self, node: ast.Constant, names: list[tuple[str, bool]]) -> tuple[str, Role | None]:
        """The first name that means something decides. The knob is called what the file calls it."""
        own = [name for name, is_own in names if is_own]
        for name in own:
            if role := role_of(name):
                return name if isinstance(self._flow.parents[node], ast.Return) else own[0], role
        whole, is_own = names[0]
        if not is_own and whole == "block_sizes":  # Helion's, in which 1 is a size like any other
            return "block_size", roles.LOOP_TILE
        if not is_own and role_of(whole) is roles.CLUSTER:  # whose third side must stay 1
            return whole, roles.CLUSTER if self._flow.places.get(node, 0) < 2 else None
        if not is_own and node.value != 1 and role_of(whole) in (roles.TILE, roles.THREADS):
            return whole, role_of(whole)  # as in `block = (256, 1, 1)`
        return "", None

    def _target(self, node: ast.expr) -> ast.Name | None:
        match self._flow.parents[node]:
            case ast.Assign([ast.Name() as name, *_]) | ast.AnnAssign(ast.Name() as name):
                return name
        return None

    @cached_property
    def _autotunes(self) -> bool:
        return any(isinstance(node, ast.Call) and autotune_list(node) for node in self._flow.nodes)

    @cached_property
    def _grid_divisors(self) -> set[str]:
        def factors(node: ast.AST) -> Iterable[ast.AST]:
            match self._flow.definition(node) if isinstance(node, ast.Name) else None:
                case ast.BinOp(op=ast.Mult()) as product:
                    return [product]
            return ast.iter_child_nodes(node)

        divisions = filter(None, map(_ceiling_division, self._flow.nodes))
        divisors: list[ast.AST] = [by for _, by in divisions if self._sizes_a_grid(self._flow.parents[by])]
        return set(re.findall(r"\w+", " ".join(map(ast.unparse, reachable(divisors, factors)))))

    def _steps_a_loop(self, literal: ast.expr) -> bool:
        """Over a size that is not written out."""
        for place in self._flow.destinations(literal):
            match self._flow.parents[place]:
                case ast.Call(_, [_, stop, step]) as call if is_a_loop(call) and step is place:
                    if not isinstance(stop, ast.Constant):
                        return True
        return False

    def _in_grid(self, node: ast.Constant, value: int) -> Site | None:
        """A size that is written out in a launch: the grid itself, or the divisor that gives it."""
        parent = self._flow.parents[node]
        for division in (parent, self._flow.parents.get(parent), *[*self._flow.ancestors(parent)][1:2]):
            if division and (parts := _ceiling_division(division)) and self._sizes_a_grid(division):
                dividend, divisor = parts
                size = divisor.value if isinstance(divisor, ast.Constant) else None
                is_addend = node is not divisor and isinstance(parent, ast.BinOp)
                if (
                    type(size) is int
                    and size > 2
                    and (node is divisor or (is_addend and size - value in (0, 1)))
                ):
                    axes = re.findall(r"(?i)\b[mnk]\b", ast.unparse(dividend))
                    site = self.site(node, f"grid_{axes[0]}" if axes else "grid", None, value, is_data=False)
                    site.less = size - value
                    return site
        if isinstance(parent, ast.Tuple) and isinstance(launch := self._flow.parents[parent], ast.Subscript):
            kernel = self._flow.functions.get(ast.unparse(launch.value))
            if kernel and "num_programs" in self._flow.module.segment(kernel) and roles.GRID.values(value):
                return self.site(node, "grid", roles.GRID, value)
        return None

    def _sizes_a_grid(self, node: ast.AST) -> bool:
        for above in self._flow.ancestors(node):
            match above:
                case ast.Assign([ast.Name(name)]) | ast.keyword(str(name)) | ast.FunctionDef(name):
                    if re.search(r"(?i)grid|blocks|programs|ctas", name):
                        return True
                    if not isinstance(above, ast.keyword):
                        return False
                case ast.Subscript(ast.Name(name)) if name in self._flow.functions:
                    return True
                case ast.Call() if re.search(r"(?i)launch|kernel", callee(above)):
                    return True
        return False

    def _is_out_of_reach(self, node: ast.expr) -> bool:
        """No mark can stand in an f-string, and an autotuner's list is tuned as a whole."""
        for above in self._flow.ancestors(node):
            if isinstance(above, ast.JoinedStr):
                return True
            if isinstance(above, ast.Call) and callee(above) == "Config" and self._autotunes:
                holder = self._flow.parents[above]
                return not (isinstance(holder, ast.List) and len(holder.elts) == 1)
        return False


def _ceiling_division(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    match node:
        case ast.Call(_, [dividend, divisor]) if CEILING_DIVISION.match(callee(node)):
            return dividend, divisor
        case ast.BinOp(dividend, ast.FloorDiv(), divisor):
            return dividend, divisor
    return None
