"""Moving the numbers that only host code reads out of a CUDA source, so that changing one needs no build.

The library reads them from the environment as it is loaded. Its kernels' machine code stays the same.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from tree_sitter import Node

from harness.source.c_tree import CTree, ancestors, declared_name, function_of, parts_of, text_of

_INT = re.compile(r"\s*([1-9]\d{0,8})\s*(?://.*)?")
_NOT_FOR_THE_HOST = re.compile(r"__(?:global|device|constant|shared)__|\b(?:constexpr|static_assert|case)\b")
_NEED_CONSTANTS = ("template_argument_list", "template_parameter_list", "array_declarator", "enumerator")


def with_host_values_apart(source: str) -> tuple[str, dict[str, str]]:
    """The source, in which no line has moved, and the variables that it needs."""
    tree, values, head = CTree(source, Path()), dict[str, str](), "#include <stdlib.h>\n"
    for literal in sorted(_host_numbers(tree), key=lambda node: -node.start_byte):
        if number := _INT.fullmatch(text_of(literal)):
            start, end = (literal.start_byte + place for place in number.span(1))
            name = f"kHostValue{len(values)}"
            source, values[name] = source[:start] + name + source[end:], number[1]
            head += f'static const int {name} = atoi(getenv("{name}"));\n'
    return f"{head}#line 1\n{source}" if values else source, values


def _host_numbers(tree: CTree) -> Iterator[Node]:
    fixed = _fixed_names(tree)
    for holder in tree.find("init_declarator", "preproc_def", "kernel_call_syntax"):
        function, is_a_macro = function_of(holder), holder.type == "preproc_def"
        is_on_the_host = is_a_macro or not _NOT_FOR_THE_HOST.search(text_of(function or holder.parent))
        is_variable = function and not is_a_macro and "const" not in text_of(holder.parent)
        is_free = is_on_the_host and (is_variable or declared_name(holder) not in fixed)
        if is_free and not any(ancestors(holder, "ERROR", "field_declaration_list")):
            yield from parts_of(holder)


def _fixed_names(tree: CTree) -> set[str]:
    """Those that device code may read, or whose values the compiler may need."""
    blocks = tree.find("function_definition", "declaration", "static_assert_declaration")
    places = [block for block in blocks if _NOT_FOR_THE_HOST.search(text_of(block))]
    places += tree.find(*_NEED_CONSTANTS, "field_declaration_list", "preproc_arg", "ERROR")
    fixed = set(re.findall(r"\w+", " ".join([*map(text_of, places), *_preprocessed(text_of(tree.root))])))
    for holder in reversed(tree.find("init_declarator")):
        if declared_name(holder) in fixed:
            fixed |= tree.words(holder)
    return fixed


def _preprocessed(text: str) -> Iterator[str]:
    """What the preprocessor may read, here or in a header. It takes a variable for 0, or quotes its name."""
    yield from re.findall(r"#\s*(?:if|elif|pragma)(?:.*\\\n)*.*", text)
    yield from re.findall(r"define\s+(\w+)", text.rpartition("#include")[0])
    for macro in re.findall(r"define\s+(\w+)\(\w+\)", text):
        yield from re.findall(rf"\b{macro}\((.*?)\)", text)
