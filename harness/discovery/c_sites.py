"""The literals of C-family code that could be knobs."""

import re
from collections.abc import Iterator
from functools import cached_property

from tree_sitter import Node

from harness.discovery import roles
from harness.discovery.c_program import CProgram, Launch, local_value
from harness.discovery.python_sites import CEILING_DIVISION
from harness.discovery.roles import Role, role_of
from harness.discovery.shapes import ShapeRules
from harness.discovery.sites import Shapes, Site
from harness.discovery.tried import Varied
from harness.discovery.uses import Use, c_use, is_switch, only_counts, role_by_use, switch_role
from harness.source.c_tree import CTree, ancestors, as_python, declared_name, function_of, parts_of, text_of
from harness.variants.literals import Setting

_INTEGER = r"(?P<literal>0|[1-9]\d{0,8})[uUlL]{0,3}"
_WHOLE_VALUE = re.compile(rf"\(?\s*(?:{_INTEGER}|(?P<boolean>true|false))\s*\)?\s*(?://.*)?", re.DOTALL)
_UNROLL = re.compile(rf"unroll\s*\(?{_INTEGER}\)?\s*(?://.*)?", re.DOTALL)
_SIDE = re.compile(r"_?(?P<literal>[1-9]\d{0,3})")
_SHAPE_OF = re.compile(r"cluster|warp|tile|block")
_INSTRUCTION = re.compile(r"mfma\w*?_(\d+)x(\d+)x(\d+)|\.m(\d+)n(\d+)k(\d+)")
_CLAMP = re.compile(r"if\s*\(\s*([^\W\d]\w*)\s*[<>]=?\s*(\d+)\s*\)[\s{]*\1\s*=\s*\2\s*;")
_WHOLE_RANGE = re.compile(r"for\s*\([^;]*=\s*0\s*;\s*\w+\s*<\s*[^\d\s;][^;]*;\s*\w+\s*\+=\s*\w+\s*\)")
_WHOLE_WARPS = re.compile(r"(?i)\d+\s*\*\s*(?:32|64|k?(?:warp|wave)_?(?:size|sz))")


class CSites:
    def __init__(self, program: CProgram, rules: ShapeRules, varied: Varied) -> None:
        self._program, self._rules, self._varied = program, rules, varied
        self._known_uses: dict[str, list[Use]] = {}
        self._used = set[str]().union(*program.mentions.values()) | self._words_in_signatures()

    def of(self, tree: CTree) -> list[Site]:
        found = [*self._constants(tree), *self._arguments(tree), *self._unrolling(tree)]
        for launch in self._program.launches:
            found += self._of_launch(launch) if launch.tree is tree else ()
        found += [*self._launch_bounds(tree), *self._in_grids(tree), *self._clamps(tree)]
        found += self._cutlass_shapes(tree)
        return list({site.start: site for site in reversed(found)}.values())

    def _site(
        self,
        tree: CTree,
        node: Node,
        name: str,
        role: Role | None,
        pattern: re.Pattern[str] = _WHOLE_VALUE,
        uses: list[Use] | None = None,
    ) -> Iterator[Site]:
        """One site, if the node is a literal that can have this role, or a switch by its `uses`."""
        found = pattern.fullmatch(text_of(node).strip())
        if not found:
            return
        default: Setting = int(found["literal"]) if found["literal"] else found["boolean"] == "true"
        if uses is not None and is_switch(name, default, uses):
            role = switch_role(name, default, uses)
        elif role is roles.FIXED or not (role.values(default) if role else uses is None):
            return
        padding = len(text_of(node)) - len(text_of(node).lstrip())
        start = tree.offset + node.start_byte + padding + found.start(found.lastgroup or 0)
        scope = declared_name(function_of(node))
        site = Site(name, role, default, tree.path, "c", start, self._shapes(node), scope)
        if role is roles.VARIED:
            site.values = [*self._varied.get((name, int(found["literal"] or 0)), ())]
        site.only_counts = only_counts(role, uses or ())
        site.braces = next((block.start_byte for block in ancestors(node, "compound_statement")), 0)
        users = (user for user in self._program.functions if name in self._program.mentions[user])
        site.sees = frozenset().union(*map(self._program.seen_from, [scope] if scope else users))
        yield site

    def _constants(self, tree: CTree) -> Iterator[Site]:
        kinds = "preproc_def", "init_declarator", "assignment_expression", "optional_parameter_declaration"
        for node in tree.find(*kinds, "field_declaration", "enumerator"):
            fields = (node.child_by_field_name(field) for field in ("value", "default_value", "right"))
            if (value := next(filter(None, fields), None)) is None or not (literals := _choices(value)):
                continue
            name = declared_name(node.child_by_field_name("left") or node)
            scope = declared_name(function_of(node))
            is_setting = node.type != "assignment_expression" or text_of(node.children[1]) == "="
            if not is_setting or name not in self._used or (scope, name) in self._program.changed:
                continue
            is_constant = node.type == "preproc_def" or "const" in text_of(node.parent).partition("=")[0]
            role = self._role(name, scope, literals[0], is_constant and not scope)
            if role in (roles.TILE, roles.WORK) and self._is_instruction_size(name, literals[0]):
                continue
            is_detected = any(ancestors(node, "preproc_if", "preproc_else"))
            for literal in literals if (role or is_constant) and name not in self._listed_sizes else ():
                for site in self._site(tree, literal, name, role, uses=self._uses(name)):
                    if site.role in (roles.SWITCH, roles.MODE) and (is_detected or not is_constant):
                        continue
                    launches = self._launches_sized_by(name, scope, role)
                    site.is_wired_in = bool(launches) and not any(
                        self._adapts(launch, role, name) for launch in launches
                    )
                    yield from [site] if is_constant or site.default else []

    def _role(self, name: str, scope: str, value: Node, is_global_constant: bool) -> Role | None:
        """What the launches do with a name says more than the name does."""
        role = role_of(name)
        if (role is roles.FIXED and roles.is_ruled_out(name)) or self._rules.is_argument(name):
            return None
        if role is not roles.FIXED and (launches := self._launches_sized_by(name, scope, roles.THREADS)):
            if len(launches[0].block) == 1:
                return roles.THREADS
            return role if role in (roles.WARPS, roles.THREADS) else roles.BLOCK_SIDE
        if role not in (None, roles.FIXED):
            return role
        found = _WHOLE_VALUE.fullmatch(text_of(value).strip())
        if not (
            is_global_constant
            and found
            and found["literal"]
            and value.parent
            and len(_choices(value.parent)) < 2
        ):
            return None
        default, divides, steps = int(found["literal"]), name in self._grid_divisors, name in self._loop_steps
        return role_by_use(name, default, self._uses(name), divides, steps, (name, default) in self._varied)

    @cached_property
    def _loop_steps(self) -> set[str]:
        """The NB of `for (j = 0; j < n; j += NB)`, also if a local variable stands for it."""
        return {
            text_of(local_value(tree, parts_of(step)[-1]))
            for tree in self._program.trees
            for loop in tree.find("for_statement")
            if (step := loop.child_by_field_name("update")) and _WHOLE_RANGE.match(text_of(loop)[:200])
        }

    def _is_instruction_size(self, name: str, value: Node) -> bool:
        """A tile that is one matrix instruction wide cannot change, unless some code counts how many fit."""
        found = _WHOLE_VALUE.fullmatch(text_of(value).strip())
        return bool(found and found["literal"] in self._instruction_sides and name not in self._counted)

    @cached_property
    def _listed_sizes(self) -> set[str]:
        """The sizes of arrays whose items are written out, as the N in `int steps[N] = {1, 2}`."""
        return {
            text_of(parts[0].child_by_field_name("size"))
            for tree in self._program.trees
            for parts in map(parts_of, tree.find("init_declarator"))
            if parts[0].type == "array_declarator" and len(set(map(text_of, parts_of(parts[-1])))) > 1
        }

    @cached_property
    def _instruction_sides(self) -> set[str]:
        texts = (text_of(tree.root) for tree in self._program.trees)
        return {side for text in texts for found in _INSTRUCTION.findall(text) for side in found if side}

    @cached_property
    def _counted(self) -> set[str]:
        """The names that are divided, that bound a loop or an array, or that a template is given."""
        parts: list[str] = []
        for tree in self._program.trees:
            for node in tree.find("binary_expression", "for_statement", "array_declarator"):
                is_division = text_of(node.child_by_field_name("operator")) == "/"
                left = node.child_by_field_name("left")
                dividend = left if is_division and "+" not in text_of(left) else None
                part = dividend or node.child_by_field_name("condition") or node.child_by_field_name("size")
                parts += tree.words(part) if part else ()
            macros = (text_of(body).partition("//")[0] for body in tree.find("preproc_arg"))
            parts += [name for macro in macros for name in re.findall(r"(\w+)\)?\s*/", macro)]
            parts += [word for node in tree.find("template_argument_list") for word in tree.words(node)]
        return self._program.closure(parts)

    def _launches_sized_by(self, name: str, scope: str, role: Role | None) -> list[Launch]:
        if role not in (roles.THREADS, roles.BLOCK_SIDE, roles.GRID):
            return []
        return [
            launch
            for launch in self._program.launches
            if scope in ("", launch.host)
            and name in map(text_of, launch.grid if role is roles.GRID else launch.block)
        ]

    def _adapts(self, launch: Launch, role: Role | None, name: str = "") -> bool:
        """Whether the kernel reads the size that it is launched with, or may do so out of sight."""
        seen = self._program.seen_from(launch.kernel)
        built_in = "gridDim" if role is roles.GRID else "blockDim"
        is_passed = bool(name) and launch.kernel in self._program.template_parameters
        return not seen or is_passed or name in seen or any(built_in in word for word in seen)

    def _of_launch(self, launch: Launch) -> Iterator[Site]:
        block = roles.THREADS if len(launch.block) == 1 else roles.BLOCK_SIDE
        warps = [parts_of(side)[0] for side in launch.block if _WHOLE_WARPS.fullmatch(text_of(side))]
        for name, role, nodes in (
            ("threads", block, launch.block),
            ("warps", roles.WARPS, warps),
            ("blocks", roles.GRID, launch.grid),
        ):
            for node in nodes:
                for site in self._site(launch.tree, node, name, role):
                    site.is_wired_in = not self._adapts(launch, role)
                    site.sees = self._program.seen_from(launch.kernel) | {launch.kernel}
                    yield site

    def _arguments(self, tree: CTree) -> Iterator[Site]:
        for node in tree.find("template_argument_list", "argument_list"):
            is_template = node.type == "template_argument_list"
            known = self._program.template_parameters if is_template else self._program.parameters
            given = list(zip(known.get(declared_name(node.parent), ()), parts_of(node), strict=False))
            sizes = [(name, int(text_of(value))) for name, value in given if text_of(value).isdecimal()]
            for name, argument in given:
                if (role := role_of(name)) and not self._rules.is_argument(name):
                    for site in self._site(tree, argument, name, role, uses=self._uses(name)):
                        site.shapes &= self._rules.having(sizes)
                        site.twins = "".join(text_of(node.parent).split()) if is_template else ""
                        # A type that holds one of something is used as if it could hold no more.
                        is_type = node.parent is not None and node.parent.type == "template_type"
                        yield from [] if is_type and site.default == 1 else [site]

    def _cutlass_shapes(self, tree: CTree) -> Iterator[Site]:
        """As in `using TileShape = Shape<_128, _128, _64>`, or with a `GemmShape`."""
        for alias in tree.find("alias_declaration"):
            kind = _SHAPE_OF.search(roles.words_of(declared_name(alias)))
            shape = alias.child_by_field_name("type")
            nodes = (
                tree.find("number_literal", "type_identifier", "identifier", within=shape) if shape else []
            )
            sides = [node for node in nodes if _SIDE.fullmatch(text_of(node))]
            if kind and len(sides) == 3 and "Shape<" in (text := "".join(text_of(shape).split())):
                role, axes = (roles.CLUSTER, "mn") if kind[0] == "cluster" else (roles.CUTLASS_TILE, "mnk")
                for axis, side in zip(axes, sides, strict=False):
                    for site in self._site(tree, side, f"{kind[0]}_{axis}", role, _SIDE):
                        site.twins = text
                        yield site

    def _unrolling(self, tree: CTree) -> Iterator[Site]:
        for pragma in tree.find("preproc_call"):
            if argument := pragma.child_by_field_name("argument"):
                yield from self._site(tree, argument, "unroll", roles.UNROLL, _UNROLL)

    def _launch_bounds(self, tree: CTree) -> Iterator[Site]:
        for bounds in tree.find("launch_bounds"):
            for node, name, role in zip(
                parts_of(bounds), ("threads", "min_blocks"), (None, roles.RESIDENT), strict=False
            ):
                yield from self._site(tree, node, name, role)

    def _in_grids(self, tree: CTree) -> Iterator[Site]:
        """A block's size, written out again: in `(n + 255) / 256` for a grid, or in `blockIdx.x * 256`."""
        for dividend, divisor in self._divisions(tree):
            for site in self._site(tree, divisor, "grid", None):
                axes = re.findall(r"(?i)\b[mnk]\b", text_of(dividend))
                site.name = f"grid_{axes[0]}" if axes else site.name
                yield site
                for addend in tree.find("number_literal", within=dividend):
                    for other in self._site(tree, addend, site.name, None):
                        assert isinstance(site.default, int) and isinstance(other.default, int)
                        other.less = site.default - other.default
                        yield from [other] if other.less in (0, 1) and site.default > 2 else []
        for product in tree.find("binary_expression"):
            if text_of(product.child_by_field_name("operator")) == "*":
                for side, other_side in (parts_of(product)[:2], parts_of(product)[1::-1]):
                    if text_of(side).startswith(("blockIdx.", "gridDim.")):
                        yield from self._site(tree, other_side, "stride", None)

    def _clamps(self, tree: CTree) -> Iterator[Site]:
        """The first 1024 in `if (blocks > 1024) blocks = 1024;`."""
        for statement in tree.find("if_statement"):
            if clamp := _CLAMP.match(text_of(statement)[:200]):
                yield from self._site(tree, tree.find("number_literal", within=statement)[0], clamp[1], None)

    def _divisions(self, tree: CTree) -> Iterator[tuple[Node, Node]]:
        """Those that give the size of a grid."""
        grids = [node for launch in self._program.launches if launch.tree is tree for node in launch.grid]
        grids += [
            node for node in tree.find("declaration", "call_expression") if text_of(node).startswith("dim3")
        ]
        names = [name for grid in grids for name in tree.find("identifier", "type_identifier", within=grid)]
        for grid in (*grids, *(local_value(tree, name) for name in names)):
            for node in tree.find("binary_expression", "call_expression", within=grid):
                is_call = node.type == "call_expression"
                sides = parts_of(node.child_by_field_name("arguments") if is_call else node)
                operator = declared_name(node) if is_call else text_of(node.child_by_field_name("operator"))
                if len(sides) == 2 and (operator == "/" or CEILING_DIVISION.match(operator)):
                    yield sides[0], sides[1]

    @cached_property
    def _grid_divisors(self) -> set[str]:
        trees = self._program.trees
        return self._program.closure(
            word for tree in trees for _, divisor in self._divisions(tree) for word in tree.words(divisor)
        )

    @cached_property
    def _mentions(self) -> dict[str, list[Node]]:
        """Where each name is read. A macro's body is not parsed, so it stands for the names in it."""
        found: dict[str, list[Node]] = {}
        for tree in self._program.trees:
            for node in tree.find("identifier", "type_identifier", "preproc_arg"):
                kind = node.parent.type if node.parent else ""
                declares = kind.endswith(("init_declarator", "preproc_def", "parameter_declaration"))
                for name in re.findall(r"\w+", text_of(node).partition("//")[0]):
                    if not declares or declared_name(node.parent) != name:
                        found.setdefault(name, []).append(node)
        return found

    def _uses(self, name: str) -> list[Use]:
        if name not in self._known_uses:
            self._known_uses[name] = list(map(c_use, self._mentions.get(name, ())))
        return self._known_uses[name]

    def _words_in_signatures(self) -> set[str]:
        """Names that are used, though in no function's body or constant's value."""
        kinds = "launch_bounds", "preproc_if", "template_argument_list", "field_declaration_list"
        parts = (
            (tree, node.child_by_field_name("condition") or node)
            for tree in self._program.trees
            for node in tree.find(*kinds)
        )
        return {word for tree, node in parts for word in tree.words(node)}

    def _shapes(self, node: Node) -> Shapes:
        shapes = self._rules.all
        for above in ancestors(node):
            condition = above.child_by_field_name("condition")
            if above.type in ("if_statement", "conditional_expression") and condition and condition != node:
                test = as_python(text_of(condition))
                is_taken = node == above.child_by_field_name("consequence")
                shapes &= self._rules.where(test, is_taken) if test else shapes
            node = above
        # Here a `K` that fits no shape is more likely a packed or a local size than a branch never taken.
        return shapes or self._rules.all


def _choices(value: Node) -> list[Node]:
    """The value itself if it is a literal, or the literals that a conditional chooses between."""
    if value.type == "conditional_expression":
        branches = [_choices(branch) for branch in parts_of(value)[1:]]
        return [literal for branch in branches for literal in branch] if all(branches) else []
    if value.type in ("parenthesized_expression", "initializer_list") and len(parts_of(value)) == 1:
        return _choices(parts_of(value)[0])
    return [value] if value.type in ("number_literal", "true", "false", "preproc_arg") else []
