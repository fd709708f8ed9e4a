"""The knobs that a shape cannot reach at any configuration, going by the statements that ran at one.

A statement may run if it did, or if a knob may steer control to it. It is needed if it may run, unless it
only defines a name that no needed statement reads. Whatever is in doubt is needed. So is the whole body of a
function that is used but that Python never entered, such as a Triton kernel.
"""

import ast
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence, Sized

from harness.discovery.c_reach import CReach
from harness.discovery.python_flow import Flow, Function, callee
from harness.discovery.python_reach import ONLY_BUILD_A_VALUE, is_called_unseen
from harness.records import Shape
from harness.source.c_tree import embedded_trees
from harness.source.slices import changed_object
from harness.source.text import PythonText, does_something, statements_within
from harness.variants.constraints import Constraint
from harness.variants.variant import Variant

_JUMPS = ast.Return | ast.Raise | ast.Break | ast.Continue
_MOST_PASSES = 50


def unreached_knobs(variant: Variant, shape: Shape, ran: str, may_steer: bool = True) -> set[str]:
    """`ran` has a digit for each statement of the file, as the worker's `LineTrace` gives them.

    Unless knobs `may_steer`, they are taken to lead to no other statements than those.
    """
    module = PythonText(variant.source, variant.path)
    flow, statements = Flow(module, {}), list(filter(does_something, module.statements()))
    if len(ran) != len(statements):
        return set()
    openings = ([*getattr(statement, "decorator_list", ()), statement][0] for statement in statements)
    starts = [module.offset(node.lineno, node.col_offset) for node in openings]
    places: list[tuple[ast.stmt, int, Iterable[str]]] = []
    for start, knob in variant.knob_positions:
        if knob.shape in (None, shape.name):
            names = (
                Constraint.parse(knob.formula, knob.path, knob.line).names if knob.formula else {knob.name}
            )
            places.append((statements[bisect_right(starts, start) - 1], start, names))
    did_run = {statement for statement, digit in zip(statements, ran, strict=True) if digit != "0"}
    in_doubt = {statement for statement, digit in zip(statements, ran, strict=True) if digit == "2"}
    with_knobs = {statement for statement, _, _ in places}
    needed = _Walk(flow, did_run, with_knobs, in_doubt, may_steer).needed(variant.entry)
    nodes = [node for statement in needed for node in _own_nodes(statement)]
    if any(map(_hides_uses, nodes)):
        return set()
    c_reach = CReach(list(embedded_trees(module.text, module.path)), [(module, nodes)])
    reached = (names for owner, at, names in places if owner in needed and c_reach.reaches(module.path, at))
    return set(variant.knobs_for(shape)).difference(*reached)


class _Walk:
    def __init__(
        self,
        flow: Flow,
        did_run: set[ast.stmt],
        with_knobs: set[ast.stmt],
        in_doubt: set[ast.stmt],
        may_steer: bool,
    ) -> None:
        """A statement is in doubt if it raised, and might not with the card."""
        self._flow, self._did_run, self._with_knobs, self._in_doubt = flow, did_run, with_knobs, in_doubt
        self._may_steer = may_steer
        self._needed: set[ast.stmt] = set()
        self._read: set[Hashable] = set()
        self._varying: set[Hashable] = set()  # the statements, variables and members that a knob may change
        self._called_anew: set[Hashable] = set()  # functions that may get other arguments than they did

    def needed(self, entry: str) -> set[ast.stmt]:
        self._read.add((None, entry))
        found: tuple[Sized, ...] = self._needed, self._read, self._varying, self._called_anew
        for _ in range(_MOST_PASSES):
            before = sum(map(len, found))
            self._block(self._flow.module.tree.body, may_arrive=False, is_steered=False)
            if sum(map(len, found)) == before:
                return self._needed
        return set(self._flow.module.statements())

    def _block(self, block: Sequence[ast.stmt], may_arrive: bool, is_steered: bool) -> bool:
        """Whether control left it early, and may not at another configuration."""
        may_go_on = may_have_raised = False
        for statement in filter(does_something, block):
            did_run = statement in self._did_run
            may_go_on |= may_have_raised and not did_run
            if (did_run or may_arrive or may_go_on) and not self._is_unused(statement):
                may_go_on |= self._statement(statement, is_steered) or statement in self._in_doubt
            is_plain = not (isinstance(statement, _JUMPS) or any(_blocks(statement)))
            may_have_raised = did_run and is_plain and statement in self._varying
        return may_go_on

    def _statement(self, statement: ast.stmt, is_steered: bool) -> bool:
        self._needed.add(statement)
        nodes, inner = list(_own_nodes(statement)), list(statements_within(statement))
        is_unseen = statement not in self._did_run or statement in self._in_doubt
        is_given = is_unseen or statement in self._with_knobs
        varies = is_unseen or (self._may_steer and (is_given or self._any_varies(nodes)))
        if _catches(statement) or (
            isinstance(statement, ast.For | ast.While) and any(isinstance(part, _JUMPS) for part in inner)
        ):
            varies |= not self._varying.isdisjoint(inner)
        if varies:
            owners = (statement, *self._flow.ancestors(statement))
            named = [owner for owner in owners if isinstance(owner, Function | ast.ClassDef)]
            members = (owner.name for owner in named if self._is_member(owner))
            self._varying |= {statement, *map(self._key, named), *members}
        for node in nodes:
            self._note(node, statement, is_given, varies or is_steered)
        if isinstance(statement, Function):
            if varies or self._is_member(statement) or self._key(statement) in self._called_anew:
                self._varying |= {self._key(node) for node in nodes if isinstance(node, ast.arg)}
            self._block(statement.body, self._did_run.isdisjoint(inner), is_steered=False)
            return False
        may_go_on = [self._block(block, varies, is_steered or varies) for block in _blocks(statement)]
        jumped = any(isinstance(part, _JUMPS) and part in self._did_run for part in inner)
        return any(may_go_on) or (varies and jumped)

    def _note(self, node: ast.AST, statement: ast.stmt, is_given: bool, varies: bool) -> None:
        """What one node of a needed statement reads and writes."""
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            self._read.add(key := self._key(node))
            parent = self._flow.parents[node]
            is_called = isinstance(parent, ast.Call) and parent.func is node
            arguments = (part for part in ast.walk(parent) if part is not node)
            if is_given or not is_called or self._any_varies(arguments):
                self._called_anew.add(key)
        for target in _written(node):
            # What a function leaves behind may differ in a later call than those that were watched.
            scope = self._flow.function_of(statement)
            owner, _ = self._flow.variables.get(target, (None, ""))
            is_kept = scope and owner is not scope and isinstance(owner, Function | None)
            if (key := self._key(target)) and (varies or is_kept):
                self._varying.add(key)

    def _any_varies(self, nodes: Iterable[ast.AST]) -> bool:
        values = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute | ast.Constant))
        read = (node for node in values if not isinstance(getattr(node, "ctx", None), ast.Store))
        return any(self._key(node) in self._varying for node in read)

    def _key(self, node: ast.AST) -> Hashable:
        match node:
            case ast.Attribute(attr=name) | ast.Constant(str(name)):
                return name
        return self._flow.variables.get(node)

    def _is_member(self, binding: ast.AST) -> bool:
        return isinstance(self._flow.variables[binding][0], ast.ClassDef)

    def _is_unused(self, statement: ast.stmt) -> bool:
        name: ast.AST
        match statement:
            case ast.FunctionDef(body=body) as name:
                is_inert = not is_called_unseen(statement) and self._did_run.isdisjoint(body)
            case ast.Assign([ast.Name() as name]) | ast.AnnAssign(ast.Name() as name):
                if statement in self._with_knobs and not self._flow.loads(name):
                    return False  # it was marked for a reader that the text does not show
                acting = (node for node in ast.walk(statement) if isinstance(node, ast.Call | ast.NamedExpr))
                is_inert = all(
                    isinstance(node, ast.Call) and callee(node) in ONLY_BUILD_A_VALUE for node in acting
                )
            case _:
                return False
        return is_inert and self._key(name) not in self._read and not self._is_member(name)


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    return [
        getattr(part, name, []) for part in (statement, *clauses) for name in ("body", "orelse", "finalbody")
    ]


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """It, without the statements in it."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield from _own_nodes(child)


def _written(node: ast.AST) -> Iterator[ast.AST]:
    """The variables, members and keys that it sets, or whose contents it changes."""
    match node:
        case (
            ast.Name(ctx=ast.Store())
            | ast.Attribute(ctx=ast.Store())
            | ast.MatchAs()
            | ast.alias()
            | ast.FunctionDef()
        ):
            yield node
        case _ if holder := changed_object(node):
            yield _root(holder)
            if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
                yield node.slice


def _root(node: ast.expr) -> ast.expr:
    return _root(node.value) if isinstance(node, ast.Subscript) else node


def _catches(statement: ast.stmt) -> bool:
    items = statement.items if isinstance(statement, ast.With) else []
    return bool(getattr(statement, "handlers", ())) or any("suppress" in ast.unparse(item) for item in items)


def _hides_uses(node: ast.AST) -> bool:
    match node:
        case ast.Name("globals" | "locals" | "vars" | "eval" | "exec") | ast.Nonlocal():
            return True
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))  # it binds outside itself
        case ast.Attribute(attr="f_globals" | "__globals__") | ast.alias("submission"):
            return True
        case ast.Subscript(slice=ast.Name("__name__") | ast.Constant("submission")):  # in `sys.modules`
            return True
    return False
