"""What a variant's C-family code defines and launches, over all of its files and strings."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from harness.source.c_tree import CTree, declared_name, function_of, parts_of, text_of


class Launch(NamedTuple):
    tree: CTree
    host: str
    kernel: str
    grid: list[Node]  # one expression for each dimension
    block: list[Node]


class CProgram:
    def __init__(self, trees: Sequence[CTree]) -> None:
        self.trees = trees
        self.parameters: dict[str, list[str]] = {}  # of each function
        self.template_parameters: dict[str, list[str]] = {}
        self.mentions: dict[str, set[str]] = {}  # the words in each function's body or constant's value
        self.functions: set[str] = set()
        self.changed: set[tuple[str, str]] = set()  # the function and name of each variable that is stepped
        self._closures: dict[str, frozenset[str]] = {}
        for tree in trees:
            self._learn(tree)
        self.launches = [launch for tree in trees for launch in _launches(tree)]

    def seen_from(self, name: str) -> frozenset[str]:
        """The names that a function or a constant leads to, through calls, launches and constants."""
        if name not in self._closures:
            self._closures[name] = frozenset(self.closure(self.mentions.get(name, ())))
        return self._closures[name]

    def closure(self, names: Iterable[str]) -> set[str]:
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.mentions.get(name, ())
        return found

    def _learn(self, tree: CTree) -> None:
        for function in tree.find("function_definition"):
            name, body = declared_name(function), function.child_by_field_name("body")
            self.functions.add(name)
            self.mentions.setdefault(name, set()).update(tree.words(body) if body else ())
            lists = tree.find("parameter_list", within=function.child_by_field_name("declarator"))
            self.parameters[name] = list(map(declared_name, parts_of(lists[0]))) if lists else []
        for macro in tree.find("preproc_function_def"):
            parameters = parts_of(macro.child_by_field_name("parameters"))
            self.parameters.setdefault(declared_name(macro), list(map(text_of, parameters)))
        for template in tree.find("template_declaration"):
            parameters = parts_of(template.child_by_field_name("parameters"))
            name = declared_name(parts_of(template)[-1])
            self.template_parameters.setdefault(name, [declared_name(parameter) for parameter in parameters])
        for node in tree.find("preproc_def", "preproc_function_def", "init_declarator", "alias_declaration"):
            value = node.child_by_field_name("value") or node.child_by_field_name("type")
            if value and (node.type.startswith("preproc") or not function_of(node)):
                self.mentions.setdefault(declared_name(node), set()).update(tree.words(value))
        for node in tree.find("update_expression", "assignment_expression"):
            if text_of(node.child_by_field_name("operator")) != "=":
                self.changed.add((declared_name(function_of(node)), text_of(parts_of(node)[0])))


def local_value(tree: CTree, node: Node) -> Node:
    """What a name was last declared as in its function, or else the node itself."""
    function = function_of(node) if node.type == "identifier" else None
    for declarator in reversed(
        tree.find("init_declarator", "function_declarator", within=function) if function else ()
    ):
        if declarator.end_byte <= node.start_byte and declared_name(declarator) == text_of(node):
            return parts_of(declarator)[-1]  # `dim3 block(N)` reads as a function's declaration
    return node


def _launches(tree: CTree) -> Iterator[Launch]:
    for call in tree.find("call_expression"):
        arguments = parts_of(call.child_by_field_name("arguments"))
        if chevrons := next((child for child in call.children if child.type == "kernel_call_syntax"), None):
            arguments = [call, *parts_of(chevrons)]
        elif "LaunchKernel" not in declared_name(call) or "Module" in declared_name(call):
            continue
        if len(arguments) >= 3:
            kernel = declared_name(arguments[0]) or min(tree.words(arguments[0]), default="")
            grid, block = (_dimensions(tree, argument) for argument in arguments[1:3])
            yield Launch(tree, declared_name(function_of(call)), kernel, grid, block)


def _dimensions(tree: CTree, node: Node) -> list[Node]:
    value = local_value(tree, node)
    if value.type == "call_expression" and declared_name(value) == "dim3":
        value = parts_of(value)[-1]
    if value.type in ("argument_list", "initializer_list", "parameter_list"):
        return [side for side in parts_of(value) if text_of(side) != "1"]
    return [node]
