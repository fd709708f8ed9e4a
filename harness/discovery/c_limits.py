"""Constraints that C-family code states itself: its `static_assert`s, and the most threads in a block.

A configuration that breaks one would fail anyway, but only after it was built.
"""

import ast
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from harness.discovery.c_program import CProgram
from harness.errors import UserError
from harness.source.c_tree import CTree, ancestors, as_python, declared_name, function_of, parts_of, text_of
from harness.variants.constraints import Constraint
from harness.variants.knobs import Knob

MOST_THREADS = 1024
_LONGEST = 100  # characters; a longer one would be more to read than it is worth
_DEEPEST = 8
_MOST_TRIED = 2_000
_SCOPES = ("function_definition", "template_declaration", "struct_specifier", "class_specifier")
_DECLARATIONS = (
    "init_declarator",
    "field_declaration",
    "parameter_declaration",
    "optional_parameter_declaration",
)
_CONDITIONAL = ("if_statement", "preproc_if", "preproc_else", "preproc_elif")


def limits(program: CProgram, tuned: Mapping[str, str], knobs: Sequence[Knob]) -> Iterator[str]:
    """`tuned` gives each constant that is tuned as an expression in the knobs."""
    values = _constants(program)

    def expanded(text: str, depth: int) -> str:
        def value(word: re.Match[str]) -> str:
            if word[0] in tuned:
                return f"({tuned[word[0]]})"
            if not depth or word[0] not in values:
                raise LookupError
            return f"({expanded(values[word[0]], depth - 1)})"

        if len(text := re.sub(r"\b[^\W\d]\w*", value, text)) > 10 * _LONGEST:
            raise LookupError
        return text

    for condition in dict.fromkeys(_conditions(program)):
        try:
            test = as_python(expanded(condition, _DEEPEST))
            if test and len(text := ast.unparse(test)) <= _LONGEST:
                yield from [text] if _narrows(Constraint.parse(text), knobs) else []
        except (LookupError, UserError):
            continue


def _narrows(constraint: Constraint, knobs: Sequence[Knob]) -> bool:
    """Whether it allows the written values, as it must if it was read rightly, and refuses some others."""
    own = {knob.name: knob for knob in knobs if knob.name in constraint.names and knob.shape is None}
    largest_first = itertools.product(*(knob.values[::-1] for knob in own.values()))
    return constraint.holds({name: knob.default for name, knob in own.items()}) and not all(
        constraint.holds(dict(zip(own, row, strict=True)))
        for row in itertools.islice(largest_first, _MOST_TRIED)
    )


def _conditions(program: CProgram) -> Iterator[str]:
    for tree in program.trees:
        for check in tree.find("static_assert_declaration"):
            condition = check.child_by_field_name("condition")
            if condition and not any(ancestors(check, *_CONDITIONAL)) and _is_global(tree, condition):
                yield text_of(condition)
        blocks = [parts_of(bounds)[:1] for bounds in tree.find("launch_bounds")]
        for sides in (*blocks, *(launch.block for launch in program.launches if launch.tree is tree)):
            if sides and all(_is_global(tree, side) for side in sides):
                yield f"{' * '.join(f'({text_of(side)})' for side in sides)} <= {MOST_THREADS}"


def _is_global(tree: CTree, expression: Node) -> bool:
    """Whether none of its names is a local or a parameter, which may hide a constant."""
    around = list(ancestors(expression, *_SCOPES))
    declared = map(declared_name, tree.find(*_DECLARATIONS, within=around[-1]) if around else ())
    return tree.words(expression).isdisjoint(declared)


def _constants(program: CProgram) -> dict[str, str]:
    """The text of each name that is defined once outside any function."""
    found: dict[str, list[str]] = {}
    for tree in program.trees:
        for node in itertools.filterfalse(function_of, tree.find("preproc_def", "init_declarator")):
            value = text_of(node.child_by_field_name("value")).partition("//")[0]
            found.setdefault(declared_name(node), []).append(value)
    return {name: texts[0] for name, texts in found.items() if len(texts) == 1}
