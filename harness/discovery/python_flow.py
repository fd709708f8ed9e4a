"""Following a Python literal forwards, to the names that it is given, without running anything."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from harness.source.graphs import reachable
from harness.source.scopes import Variable, binds, variables
from harness.source.text import PythonText

Function = ast.FunctionDef | ast.AsyncFunctionDef
# How to get from a container to the literal in it, outermost first: an index, a key, or None for any row.
Route = tuple[int | str | None, ...]
_Step = tuple[ast.AST | str, Route]  # an expression that holds the literal, or a name that it is given
_PASS_THROUGH = ("min", "max", "int", "constexpr", "c_int", "c_uint", "Int32", "next_power_of_2", "str")
_MOST_STEPS = 500


def callee(call: ast.Call) -> str:
    """The last word of what is called: `load` for `tl.load(...)`, and `kernel` for `kernel[grid](...)`."""
    match call.func.value if isinstance(call.func, ast.Subscript) else call.func:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return ""


class Flow:
    def __init__(self, module: PythonText, foreign: Mapping[str, Sequence[str]]) -> None:
        """`foreign` gives the parameters of the functions that are written in C."""
        self.module, self._foreign = module, foreign
        self.nodes, self.parents = module.nodes, module.parents
        self.functions = {node.name: node for node in self.nodes if isinstance(node, Function)}
        self.variables = dict(variables(module))
        fields = (items for node in self.nodes for items in vars(node).values())
        self.places = {
            item: place for items in fields if isinstance(items, list) for place, item in enumerate(items)
        }
        self._bindings: dict[Variable, list[ast.AST]] = defaultdict(list)
        self._loads: dict[Variable, list[ast.AST]] = defaultdict(list)
        for node in self.nodes:
            if node in self.variables and not isinstance(node, ast.Global):
                (self._bindings if binds(node) else self._loads)[self.variables[node]].append(node)

    def is_among(self, node: ast.AST, siblings: Sequence[ast.AST]) -> bool:
        """As `in`, in constant time."""
        return node in siblings[(place := self.places.get(node, 0)) : place + 1]

    def loads(self, name: ast.AST) -> list[ast.AST]:
        """Of the variable that this node reads or binds."""
        return self._loads[self.variables[name]]

    def bindings(self, name: ast.AST) -> list[ast.AST]:
        return self._bindings[self.variables[name]]

    def definition(self, name: ast.AST) -> ast.expr | None:
        """The value of a name that is assigned once."""
        match [self.parents[binding] for binding in self.bindings(name)]:
            case [ast.Assign([ast.Name()], value) | ast.AnnAssign(value=ast.expr() as value)]:
                return value
        return None

    def is_counter(self, name: ast.AST) -> bool:
        return any(isinstance(self.parents[bound], ast.AugAssign | ast.For) for bound in self.bindings(name))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def function_of(self, node: ast.AST) -> Function | None:
        return next((above for above in self.ancestors(node) if isinstance(above, Function)), None)

    def names(self, literal: ast.expr) -> list[tuple[str, bool]]:
        """Nearest first. Each says whether it names the literal itself, or else the tuple that holds it."""
        return [
            (step, not route)
            for step, route in self._onwards(literal)
            if isinstance(step, str) and (not route or (len(route) == 1 and isinstance(route[0], int)))
        ]

    def destinations(self, literal: ast.expr) -> list[ast.AST]:
        """The expressions that hold it, and pass it on to no other."""
        return [
            node
            for node, route in self._onwards(literal)
            if isinstance(node, ast.AST)
            and not any(isinstance(step, ast.AST) for step, _ in self._steps(node, route))
        ]

    def is_for_a_library(self, literal: ast.expr) -> bool:
        """Whether it goes into a table of settings or a Triton launch, and so is not about the C code."""
        for step, _ in self._onwards(literal):
            holder = self.parents.get(step) if isinstance(step, ast.AST) else None
            holder = self.parents[holder] if isinstance(holder, ast.keyword) else holder
            if isinstance(holder, ast.Dict) or (
                isinstance(holder, ast.Call)
                and (callee(holder) in ("dict", "Config") or isinstance(holder.func, ast.Subscript))
            ):
                return True
        return False

    def _onwards(self, literal: ast.expr) -> Iterator[_Step]:
        first: _Step = literal, ()
        found = reachable(
            [first], lambda step: () if isinstance(step[0], str) else self._steps(step[0], step[1])
        )
        return islice(found, _MOST_STEPS)

    def _steps(self, node: ast.AST, route: Route) -> Iterator[_Step]:
        """The names that this value gets in one step, and the expressions that then hold it."""
        match parent := self.parents.get(node):
            case ast.Tuple() | ast.List():
                yield parent, (self.places[node], *route)
            case ast.Dict(keys, values) if self.is_among(node, values):
                key = keys[self.places[node]]
                name = key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None
                if name and name.isidentifier():
                    yield name, route
                yield parent, (name if name and not route else None, *route) if key else route
            case ast.IfExp(test) if node is not test:
                yield parent, route
            case ast.BoolOp(ast.Or()):
                yield parent, route
            case ast.Subscript(value, index) if value is node and route:
                if _selects(index, route[0]):
                    yield parent, route[1:]
            case ast.Attribute(_, "get") if route and isinstance(call := self.parents[parent], ast.Call):
                if call.args and _selects(call.args[0], route[0]):
                    yield call, route[1:]
            case ast.Assign(targets, value) if value is node:
                for target in targets:
                    yield from self._assigned(target, route)
            case ast.AnnAssign(target, _, value) if value is node:
                yield from self._assigned(target, route)
            case ast.arguments():
                positional = [*parent.posonlyargs, *parent.args][::-1]
                for parameter, default in (
                    *zip(positional, parent.defaults[::-1], strict=False),
                    *zip(parent.kwonlyargs, parent.kw_defaults, strict=True),
                ):
                    yield from self._assigned(parameter, route) if default is node else ()
            case ast.Return() if function := self.function_of(parent):
                yield function.name, route
                for use in self.loads(function):
                    if isinstance(call := self.parents[use], ast.Call) and call.func is use:
                        yield call, route
            case ast.keyword(str(name)):
                yield name, route
                if isinstance(call := self.parents[parent], ast.Call):
                    yield from (
                        [(call, (name, *route))]
                        if callee(call) == "dict"
                        else self._passed(call, name, route)
                    )
            case ast.Call(_, arguments) if node in arguments:
                yield from self._argument(parent, arguments.index(node), route)

    def _argument(self, call: ast.Call, index: int, route: Route) -> Iterator[_Step]:
        name, first = callee(call), call.args[0]
        # The default of `config.get("SPLIT", 1)` says what a missing key means, and is no setting.
        is_fallback = name in ("get", "getenv") and index == 1
        if name in _PASS_THROUGH or (is_fallback and not isinstance(first, ast.Constant)):
            yield call, route
        elif any(isinstance(argument, ast.Starred) for argument in call.args[:index]):
            return
        elif name in self.functions:
            own = [parameter.arg for parameter in self.functions[name].args.args if parameter.arg != "self"]
            if index < len(own):
                yield own[index], route
                yield from self._passed(call, own[index], route)
        elif index < len(self._foreign.get(name, ())):
            yield self._foreign[name][index], route
        elif self._foreign and _gives_threads(call, index, route):
            yield "threads", route

    def _passed(self, call: ast.Call, name: str, route: Route) -> Iterator[_Step]:
        if function := self.functions.get(callee(call)):
            yield from ((use, route) for use in self._loads[function, name])

    def _assigned(self, target: ast.AST, route: Route) -> Iterator[_Step]:
        match target:
            case ast.Name(name) | ast.arg(name) if not self.is_counter(target):
                yield name, route
                yield from ((use, route) for use in self.loads(target))
            case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
                yield name, route
            case ast.Tuple(items) | ast.List(items) if route and isinstance(route[0], int):
                if route[0] < len(items):
                    yield from self._assigned(items[route[0]], route[1:])


def _gives_threads(call: ast.Call, index: int, route: Route) -> bool:
    """In the driver's `cuLaunchKernel(kernel, x, y, z, 256, ...)`, or CuPy's `kernel(grid, (256,), ...)`."""
    if "LaunchKernel" in callee(call):
        return index == 4
    first = call.args[0]
    has_grid = isinstance(first, ast.Tuple) or (isinstance(first, ast.Name) and "grid" in first.id.lower())
    return has_grid and index == 1 and route == (0,)


def _selects(index: ast.expr, step: int | str | None) -> bool:
    return (
        step is None
        or not isinstance(index, ast.Constant | ast.Slice)
        or getattr(index, "value", None) == step
    )
