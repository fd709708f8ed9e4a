"""Several whole submissions in one namespace, as flat Python.

Each part keeps its text, so Triton can read its functions' source. Only what clashes is renamed,
by adding the part's label.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.assemble.extensions import separate_extensions
from harness.source_text import PYTHON_TOKEN, Edit, PythonText, apply_edits
from harness.variants.flatten import futures, is_main_guard, removal
from harness.variants.scopes import binds, global_nodes, import_origins, imported_name, rename_globals

_KERNEL = "custom_kernel"
_DIRECTIVE = re.compile(r"^[^\S\n]*+#[^\S\n]*+!POPCORN\b.*\n?", re.MULTILINE)


@dataclass(frozen=True)
class PartSource:
    label: str  # an identifier, such as `s1`
    source: str
    path: Path  # of its variant


@dataclass(frozen=True)
class Renamed:
    text: str
    kernel: str  # what its `custom_kernel` is now called


@dataclass(frozen=True)
class Merged:
    futures: list[str]  # statements that must open the file
    sections: list[Renamed]


def merge(parts: Sequence[PartSource], reserved: Sequence[str] = (), with_gcc: bool = False) -> Merged:
    """`reserved` names the globals that the caller will add."""
    modules = [PythonText(part.source, part.path) for part in parts]
    opening = sorted({ast.unparse(node) for module in modules for node in futures(module)})
    modules = separate_extensions(list(map(_trimmed, modules)), [part.label for part in parts], with_gcc)
    meanings = list(map(_meanings, modules))
    users = Counter(name for own in meanings for name in own)
    agreeing = Counter(pair for own in meanings for pair in own.items())
    taken = {word for module in modules for word in re.findall(r"\w+", module.text)}
    sections = []
    for part, module, own in zip(parts, modules, meanings, strict=True):
        renames = {}
        for name in dict.fromkeys(name for name, node in global_nodes(module) if binds(node)):
            shared = own[name] is not None and agreeing[name, own[name]] == users[name]
            clashes = name == _KERNEL or name in reserved or (users[name] > 1 and not shared)
            if clashes and name != "*" and not re.fullmatch(r"__\w+__", name):
                renames[name] = _unused(
                    f"{name}_{part.label.upper() if name.isupper() else part.label}", taken
                )
        text = apply_edits(module.text, _renaming(module, renames))
        sections.append(Renamed(text.strip("\n"), renames[_KERNEL]))
    return Merged(opening, sections)


def _trimmed(module: PythonText) -> PythonText:
    """Without what only a whole file may have. The judge runs a file once as `__main__`."""
    dropped = [*futures(module), *filter(is_main_guard, module.tree.body)]
    module = module.edited([removal(module, node) for node in dropped])
    comments = {token.end() for token in PYTHON_TOKEN.finditer(module.text) if token["comment"]}
    lines = (line for line in _DIRECTIVE.finditer(module.text) if {line.end(), line.end() - 1} & comments)
    return module.edited([Edit(*line.span(), "") for line in lines])


def _meanings(module: PythonText) -> dict[str, str | None]:
    """What each global is, where other parts could mean the same: an import, or a built-in."""
    origins, found = import_origins(module), dict[str, set[str | None]]()
    for name, node in global_nodes(module):
        found.setdefault(name, set()).update([origins.get(node)] if binds(node) else [])
    return {name: None if len(own) > 1 else next(iter(own), "built-in") for name, own in found.items()}


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _renaming(module: PythonText, renames: dict[str, str]) -> list[Edit]:
    edits = set(rename_globals(module, renames))
    for name, node in global_nodes(module):
        if isinstance(node, ast.alias) and name in renames:
            start = module.offset(node.lineno, node.col_offset)
            end = module.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
            # `import a.b` binds `a`, but `import a.b as c` would bind `a.b`.
            spelt = (
                node.name if node.asname or "." not in node.name else f"{node.name}, {imported_name(node)}"
            )
            edits.add(Edit(start, end, f"{spelt} as {renames[name]}"))
    for key in _keys_of_globals(module):
        if key.value in renames:
            edits.add(module.replace(key, repr(renames[str(key.value)])))
    return list(edits)


def _keys_of_globals(module: PythonText) -> Iterator[ast.Constant]:
    for node in ast.walk(module.tree) if "globals()" in module.text else ():
        match node:
            case (
                ast.Subscript(ast.Call(ast.Name("globals")), ast.Constant() as key)
                | ast.Call(ast.Attribute(ast.Call(ast.Name("globals"))), [ast.Constant() as key, *_])
                | ast.Compare(ast.Constant() as key, _, [ast.Call(ast.Name("globals"))])
            ):
                yield key
