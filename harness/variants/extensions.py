"""Giving each part of a merged file its own extension names and operator namespaces.

Torch keeps one build folder for each name, so parts that shared one would rebuild each other in
every process. It refuses a second library in one namespace, or lets it replace the first.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.source_text import Edit, PythonText

_NAMESPACE = re.compile(
    r"""\bTORCH_LIBRARY(?:_FRAGMENT)?\(\s*(\w+)|\bLibrary\(\s*["'](\w+)["'],\s*["'](?:DEF|FRAGMENT)"""
    r"""|\b(?:custom_op|triton_op|define)\(\s*["'](\w+)::"""
)
_BEFORE_NAMESPACE = r"""\bTORCH_LIBRARY\w*\(\s*|\bLibrary\(\s*["']|\bops\.|["'](?=\w+::)"""


def separate_extensions(
    modules: Sequence[PythonText], labels: Sequence[str]
) -> tuple[list[PythonText], list[str]]:
    """The modules, and what could not be kept apart."""
    calls = [list(_builds(module)) for module in modules]
    namespaces = [{"".join(found) for found in _NAMESPACE.findall(module.text)} for module in modules]
    owners = Counter(name for own in namespaces for name in own)
    separate, warnings = [], []
    for module, label, own_calls, own_namespaces in zip(modules, labels, calls, namespaces, strict=True):
        edits: set[Edit] = set()
        for call in own_calls if sum(map(bool, calls)) > 1 else ():
            keywords = {keyword.arg: keyword.value for keyword in call.keywords}
            name = call.args[0] if call.args else keywords.get("name")
            if name is None or isinstance(name, ast.Starred):
                warnings.append(f"{module.path.name} hides its extension's name in `*`, so it may clash")
            else:
                edits.update(_renamed(module, name, label))
            if "build_directory" in keywords:
                warnings.append(f"{module.path.name} sets `build_directory`; parts that share one rebuild")
        for namespace in own_namespaces:
            if owners[namespace] > 1:
                edits.update(_suffixed(module, rf"(?:{_BEFORE_NAMESPACE}){namespace}\b", label))
        separate.append(module.edited(list(edits)))
    return separate, warnings


def _builds(module: PythonText) -> Iterator[ast.Call]:
    if "cpp_extension" not in module.text:
        return
    names = {"load_inline"} | {
        alias.asname or alias.name
        for node in module.statements()
        if isinstance(node, ast.ImportFrom) and node.module == "torch.utils.cpp_extension"
        for alias in node.names
        if alias.name in ("load", "load_inline")
    }
    for node in ast.walk(module.tree):
        match node:
            case ast.Call(ast.Name(name)) if name in names:
                yield node
            case ast.Call(ast.Attribute(owner, name)):
                if name == "load_inline" or (name == "load" and ast.unparse(owner).endswith("cpp_extension")):
                    yield node


def _renamed(module: PythonText, name: ast.expr, label: str) -> list[Edit]:
    if isinstance(name, ast.Constant):
        edit = module.replace(name, f'"{name.value!s}_{label}"')
    else:
        written = module.segment(name)
        atomic = isinstance(name, ast.Name | ast.Attribute | ast.JoinedStr | ast.Call)
        edit = module.replace(name, f'{written if atomic else f"({written})"} + "_{label}"')
    # A binding that spells the name out must agree with it, and so must a path to the library.
    spelt = [r"PYBIND11_MODULE\(\s*(?!TORCH_EXTENSION_NAME)(?:\w+|\{\w+\})(?=\s*,)"]
    spelt += [rf"\b{re.escape(text)}(?=\.so\b)" for text in _values(module, name)]
    if isinstance(name, ast.Name):
        spelt.append(rf"\{{{name.id}\}}(?=\.so\b)")
    return [edit, *_suffixed(module, "|".join(spelt), label)]


def _values(module: PythonText, name: ast.expr) -> Iterator[str]:
    if isinstance(name, ast.Constant):
        yield str(name.value)
    for node in module.statements() if isinstance(name, ast.Name) else ():
        match node:
            case ast.Assign([target], ast.Constant(str(value))) if ast.unparse(target) == ast.unparse(name):
                yield value


def _suffixed(module: PythonText, pattern: str, label: str) -> list[Edit]:
    return [Edit(found.end(), found.end(), f"_{label}") for found in re.finditer(pattern, module.text)]
