"""Writing the sibling `_modules` that a variant imports into its text, as flat Python.

Each module is pasted once, above the statement that first imports it. All then share one
namespace, so a module's global is renamed wherever another file uses its name for something else.
"""

import ast
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.source_text import Edit, PythonText, apply_edits, statements_within
from harness.variants.scopes import binds, global_nodes, imported_name, rename_globals
from harness.variants.sources import Sources

_Import = ast.Import | ast.ImportFrom


@dataclass(eq=False)
class _Unit:
    """One file, and its imports of siblings."""

    module: PythonText
    imports: list[tuple[ast.stmt, _Import, "_Unit"]] = field(default_factory=list)  # under which statement
    renames: dict[str, str] = field(default_factory=dict)

    def bound(self) -> dict[str, list[ast.AST]]:
        names: dict[str, list[ast.AST]] = {}
        for name, node in global_nodes(self.module):
            if binds(node) and name != "*":
                names.setdefault(name, []).append(node)
        return names

    def taken_from(self, statement: _Import, sibling: "_Unit") -> list[tuple[str, str]]:
        """Pairs of (name here, name there) for a `from` import."""
        if isinstance(statement, ast.Import):
            return []
        if statement.names[0].name == "*":
            return [(name, name) for name in sibling.bound() if not name.startswith("_")]
        return [(imported_name(alias), alias.name) for alias in statement.names]


def flatten(path: Path, sources: Sources) -> PythonText:
    units: dict[Path, _Unit] = {}
    main = _load(path, sources, units, ())
    if not main.imports:
        return main.module
    for unit in units.values():
        if unit is not main:
            _choose_names(unit, [other for other in units.values() if other is not unit])
    _refuse_clashing_imports(list(units.values()))
    flat = PythonText(_paste(main, set(), is_main=True), path)
    futures = sorted({ast.unparse(node) for unit in units.values() for node in _futures(unit.module)})
    start = flat.offset(_first_line(next(node for node in flat.tree.body if not _is_docstring(node))))
    return PythonText(apply_edits(flat.text, [Edit(start, start, f"{line}\n") for line in futures]), path)


def _load(path: Path, sources: Sources, units: dict[Path, _Unit], importers: tuple[Path, ...]) -> _Unit:
    unit = _Unit(sources.module(path))
    for top in unit.module.tree.body:
        for node in (top, *statements_within(top)):
            if isinstance(node, _Import) and (sibling := _sibling(node, path)):
                if sibling in (path, *importers):
                    raise UserError(f"importing {sibling.stem} forms a cycle; break it", path, node.lineno)
                loaded = units.get(sibling) or _load(sibling, sources, units, (*importers, path))
                unit.imports.append((top, node, loaded))
    units[path] = unit
    return unit


def _sibling(node: _Import, importer: Path) -> Path | None:
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
    for name in names:
        if name.startswith("_") and (path := importer.with_name(f"{name}.py")).is_file():
            if len(names) > 1:
                raise UserError(f"import {name} on a line of its own", importer, node.lineno)
            return path
    return None


def _choose_names(unit: _Unit, others: list[_Unit]) -> None:
    in_use: set[str] = set()
    for other in others:
        bound = other.bound()
        mentioned = set(bound)
        for node in ast.walk(other.module.tree):
            if isinstance(node, ast.Name | ast.arg):
                mentioned.add(node.id if isinstance(node, ast.Name) else node.arg)
        for _, statement, sibling in other.imports:
            if sibling is unit:
                for here, there in other.taken_from(statement, sibling):
                    if here == there and all(node in statement.names for node in bound.get(here, [])):
                        mentioned.discard(here)
        in_use |= mentioned | set(other.renames.values())
    bound = unit.bound()
    for name, nodes in bound.items():
        if name in in_use and not any(isinstance(node, ast.alias) for node in nodes):
            renamed = f"{unit.module.path.stem.lstrip('_')}_{name}"
            while renamed in in_use or renamed in bound:
                renamed += "_"
            unit.renames[name] = renamed


def _refuse_clashing_imports(units: list[_Unit]) -> None:
    """Two files may both `import torch`, but one imported name cannot mean two things."""
    meanings: dict[str, tuple[set[object], Path]] = {}
    for unit in units:
        origins: dict[ast.AST, object] = {}
        for node in unit.module.statements():
            if isinstance(node, ast.Import):
                origins |= {
                    alias: alias.name if alias.asname else imported_name(alias) for alias in node.names
                }
            elif isinstance(node, ast.ImportFrom):
                origins |= {alias: f"{node.module}.{alias.name}" for alias in node.names}
        of_siblings = {alias for _, statement, _ in unit.imports for alias in statement.names}
        for name, nodes in unit.bound().items():
            own = [node for node in nodes if node not in of_siblings]
            if own and name not in unit.renames:
                meaning = {origins.get(node, unit) for node in own}
                earlier, where = meanings.setdefault(name, (meaning, unit.module.path))
                if not meaning & earlier:
                    cause = f"`{name}` means something else in {where.name}; import it under another name"
                    raise UserError(cause, unit.module.path, getattr(own[0], "lineno", None))


def _paste(unit: _Unit, pasted: set[_Unit], is_main: bool = False) -> str:
    module = unit.module
    dropped: list[ast.stmt] = list(_futures(module))
    if not is_main:
        dropped += [node for node in module.tree.body if _is_docstring(node) or _is_main_guard(node)]
    edits = [module.replace(node, "") for node in dropped]
    inner = rename_globals(module, unit.renames)
    for top, statement, sibling in unit.imports:
        if top in dropped:
            continue
        if sibling not in pasted:
            pasted.add(sibling)
            start, name = module.offset(_first_line(top)), sibling.module.path.name
            text = _paste(sibling, pasted).strip("\n")
            edits.append(Edit(start, start, f"\n# ---- {name} ----\n{text}\n# ---- end of {name} ----\n"))
        pairs = unit.taken_from(statement, sibling)
        pairs = [(unit.renames.get(here, here), sibling.renames.get(there, there)) for here, there in pairs]
        aliases = "; ".join(f"{here} = {there}" for here, there in pairs if here != there)
        edits.append(module.replace(statement, aliases or ("" if statement is top else "pass")))
        if isinstance(statement, ast.Import):
            inner += _unqualify(module, imported_name(statement.names[0]), sibling)
    kept = [edit for edit in inner if not any(outer.start <= edit.start < outer.end for outer in edits)]
    return apply_edits(module.text, edits + kept)


def _unqualify(module: PythonText, alias: str, sibling: _Unit) -> list[Edit]:
    """Turn `_helpers.build` into `build`."""
    uses = {node for node in ast.walk(module.tree) if isinstance(node, ast.Name) and node.id == alias}
    edits = []
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Attribute) and node.value in uses:
            uses.remove(node.value)
            edits.append(module.replace(node, sibling.renames.get(node.attr, node.attr)))
    if uses:
        cause = f"a sibling module can only be used as `{alias}.name`, since it is inlined"
        raise UserError(cause, module.path, min(node.lineno for node in uses))
    return edits


def _futures(module: PythonText) -> list[ast.ImportFrom]:
    return [
        node for node in module.tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"
    ]


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"
