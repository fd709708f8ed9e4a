"""Writing the sibling `_modules` that a variant imports into its text, as flat Python.

Each module is pasted once, above the statement that first imports it. All then share one
namespace, so a module's global is renamed wherever another file uses its name for something else.
"""

import ast
import builtins
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.source.scopes import binds, global_nodes, import_origins, imported_name, rename_globals
from harness.source.text import Edit, Inlining, PythonText, SourceText, imports, skeleton, statements_within
from harness.variants.sources import Sources

_Import = ast.Import | ast.ImportFrom


@dataclass(eq=False)
class _Unit:
    """One file, and its imports of siblings."""

    module: PythonText
    imports: list[tuple[ast.stmt, _Import, "_Unit"]] = field(default_factory=list)  # under which statement
    renames: dict[str, str] = field(default_factory=dict)

    @cached_property
    def globals(self) -> tuple[tuple[str, ast.AST], ...]:
        return global_nodes(self.module)

    @cached_property
    def bound(self) -> dict[str, list[ast.AST]]:
        """Its globals, with the nodes that bind them. A sibling module's own name is inlined away."""
        names: dict[str, list[ast.AST]] = {}
        modules = {
            statement.names[0] for _, statement, _ in self.imports if isinstance(statement, ast.Import)
        }
        for name, node in self.globals:
            if binds(node) and name != "*" and node not in modules:
                names.setdefault(name, []).append(node)
        for _, statement, sibling in self.imports:
            if statement.names[0].name == "*":
                for name in sibling.exports():
                    names.setdefault(name, []).append(statement.names[0])
        return names

    @cached_property
    def borrowed(self) -> dict[tuple[str, ast.AST], tuple["_Unit", str]]:
        """For each (name, binding node) of a `from` import: the sibling, and the name there."""
        found: dict[tuple[str, ast.AST], tuple[_Unit, str]] = {}
        for _, statement, sibling in self.imports:
            for index, (here, there) in enumerate(self.taken_from(statement, sibling)):
                found[here, statement.names[min(index, len(statement.names) - 1)]] = sibling, there
        return found

    @cached_property
    def claimed(self) -> set[str]:
        """The names that another file's global must not take."""
        names = {name for name, _ in self.globals} | set(self.bound)
        if any(isinstance(statement, ast.Import) for _, statement, _ in self.imports):
            names |= self._words  # a local would capture the `build` that `_helpers.build` becomes
        return names | (
            self._words & {there for (here, _), (_, there) in self.borrowed.items() if here != there}
        )

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"(?<![\w.])\w+", skeleton(self.module)))

    def exports(self) -> list[str]:
        for statement in self.module.tree.body:
            match statement:
                case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):
                    return [str(item.value) for item in items if isinstance(item, ast.Constant)]
        return [name for name in self.bound if not name.startswith("_")]

    def taken_from(self, statement: _Import, sibling: "_Unit") -> list[tuple[str, str]]:
        """Pairs of (name here, name there) for a `from` import."""
        if isinstance(statement, ast.Import):
            return []
        if statement.names[0].name == "*":
            return [(name, name) for name in sibling.exports()]
        return [(imported_name(alias), alias.name) for alias in statement.names]

    def lender(self, name: str) -> "_Unit | None":
        """The sibling whose global of this name it can share, because it only ever imports it."""
        origins = {self.borrowed.get((name, node)) for node in self.bound.get(name, [])}
        if len(origins) != 1 or not (origin := origins.pop()) or origin[1] != name:
            return None
        sibling = origin[0]
        rebound = any(isinstance(node, ast.Global) and name in node.names for _, node in sibling.globals)
        qualified = any(isinstance(node, ast.Import) and other is sibling for _, node, other in self.imports)
        external = any(isinstance(node, ast.alias) for node in sibling.bound.get(name, []))
        return sibling if external or not (rebound or qualified) else None


def flatten(path: Path, sources: Sources) -> PythonText:
    units: dict[Path, _Unit] = {}
    main = _load(path, sources, units, ())
    if not main.imports:
        return main.module
    for unit in units.values():
        if unit is not main:
            _choose_names(unit, [other for other in units.values() if other is not unit])
    _refuse_clashing_imports(list(units.values()))
    flat = _paste(main, set(), is_main=True)
    opening = sorted({ast.unparse(node) for unit in units.values() for node in futures(unit.module)})
    if not opening:
        return flat
    start = next((flat.offset(_first_line(node)) for node in flat.tree.body if not _is_docstring(node)), 0)
    return flat.edited([Edit(start, start, "".join(f"{line}\n" for line in opening))])


def _load(path: Path, sources: Sources, units: dict[Path, _Unit], importers: tuple[Path, ...]) -> _Unit:
    unit = _Unit(sources.module(path))
    private = [name for name, _ in imports(unit.module) if name.startswith("_") and name != "__future__"]
    for top in unit.module.tree.body if private else ():  # most files need no syntax tree
        for node in (top, *statements_within(top)):
            if isinstance(node, _Import) and (sibling := _sibling(node, unit.module, sources)):
                if sibling in (path, *importers):
                    raise unit.module.error(f"importing {sibling.stem} forms a cycle; break it", node)
                loaded = units.get(sibling) or _load(sibling, sources, units, (*importers, path))
                for _, name in unit.taken_from(node, loaded):
                    _require(name, loaded, unit.module, node)
                unit.imports.append((top, node, loaded))
    units[path] = unit
    return unit


def _sibling(node: _Import, importer: PythonText, sources: Sources) -> Path | None:
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
    folders = importer.path.parent, importer.path.parent.parent / "_shared"
    for name in (name for name in names if name.startswith("_")):
        if path := next(filter(sources.exists, (folder / f"{name}.py" for folder in folders)), None):
            if len(names) > 1:
                raise importer.error(f"import {name} on a line of its own", node)
            return path
    return None


def _require(name: str, sibling: _Unit, user: PythonText, node: ast.AST) -> None:
    """Once the files share a namespace, a missing name might quietly find the importer's own."""
    if name not in sibling.bound and not any(known == "*" for known, _ in sibling.globals):
        raise user.error(f"{sibling.module.path.name} defines no `{name}`; define it, or fix the name", node)


def _choose_names(unit: _Unit, others: list[_Unit]) -> None:
    """Units come here after the siblings that they import."""
    for name, nodes in unit.bound.items():
        if any(isinstance(node, ast.alias) and (name, node) not in unit.borrowed for node in nodes):
            continue  # an outside import keeps its name
        if (lender := unit.lender(name)) and name not in lender.renames:
            continue
        if any(
            name in other.renames.values() or (name in other.claimed and other.lender(name) is not unit)
            for other in others
        ):
            renamed = f"{unit.module.path.stem.lstrip('_0123456789')}_{name}"
            while any(
                renamed in other.module.text or renamed in other.renames.values() for other in (unit, *others)
            ):
                renamed += "_"
            unit.renames[name] = renamed


def _refuse_clashing_imports(units: list[_Unit]) -> None:
    """Two files may both `import torch`, but one imported name cannot mean two things."""
    meanings: dict[tuple[_Unit, str], set[object]] = {}
    first_user: dict[str, _Unit] = {}
    for unit in units:
        origins = import_origins(unit.module)
        used_builtins = {name: [node] for name, node in unit.globals if name in vars(builtins)}
        for name, nodes in (used_builtins | unit.bound).items():
            meaning = meanings[unit, name] = set()
            for node in nodes:
                if origin := unit.borrowed.get((name, node)):
                    meaning |= meanings.get(origin, {origin})
                elif isinstance(node, ast.alias):
                    meaning.add(origins[node])
                else:
                    meaning.add((unit, name) if name in unit.bound else "built-in")
            if name not in unit.renames:
                earlier = first_user.setdefault(name, unit)
                if not meaning & meanings[earlier, name]:
                    where = earlier.module.path.name
                    cause = f"`{name}` means something else in {where}; import it under another name"
                    raise unit.module.error(cause, nodes[0])


def _paste(unit: _Unit, pasted: set[_Unit], is_main: bool = False) -> PythonText:
    module = unit.module
    dropped: list[ast.stmt] = list(futures(module))
    if not is_main:
        dropped += [node for node in module.tree.body if _is_docstring(node) or is_main_guard(node)]
    edits: list[Edit | Inlining] = [_removal(module, node) for node in dropped]
    inner = rename_globals(module, unit.renames)
    for top, statement, sibling in unit.imports:
        if top in dropped:
            continue
        if sibling not in pasted:
            pasted.add(sibling)
            start = module.offset(_first_line(top))
            text = _labelled(_paste(sibling, pasted))
            edits.append(Inlining(start, start, text.text, text))
        pairs = unit.taken_from(statement, sibling)
        pairs = [(unit.renames.get(here, here), sibling.renames.get(there, there)) for here, there in pairs]
        aliases = "; ".join(f"{here} = {there}" for here, there in pairs if here != there)
        if aliases or statement is not top:
            edits.append(module.replace(statement, aliases or "pass"))
        else:
            edits.append(_removal(module, statement))
        if isinstance(statement, ast.Import):
            inner += _unqualify(unit, top, statement.names[0], sibling)
    kept = [edit for edit in set(inner) if not any(outer.start <= edit.start < outer.end for outer in edits)]
    return module.edited([*edits, *kept])


def _labelled(module: SourceText) -> SourceText:
    text, name = module.text, module.path.name
    start = len(text) - len(text.lstrip("\n"))
    closing = Edit(start + len(text.strip("\n")), len(text), f"\n# ---- end of {name} ----\n")
    return module.edited([Edit(0, start, f"\n# ---- {name} ----\n"), closing])


def _removal(module: PythonText, node: ast.stmt) -> Edit:
    edit = module.replace(node, "")
    return edit._replace(text="pass") if re.compile(r"[ \t]*;").match(module.text, edit.end) else edit


def _unqualify(unit: _Unit, top: ast.stmt, imported: ast.alias, sibling: _Unit) -> list[Edit]:
    """Turn `_helpers.build` into `build`."""
    module, alias = unit.module, imported_name(imported)
    is_global = any(node is imported for _, node in unit.globals)
    nodes = list(ast.walk(module.tree if is_global else top))
    candidates = [node for _, node in unit.globals] if is_global else nodes
    uses = {node for node in candidates if isinstance(node, ast.Name) and node.id == alias}
    edits = []
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.value in uses:
            uses.remove(node.value)
            _require(node.attr, sibling, module, node)
            if "".join(module.segment(node).split()) != f"{alias}.{node.attr}":  # as in 3.11's f-strings
                cause = f"`{alias}.{node.attr}` cannot be inlined here; assign it to a name first"
                raise module.error(cause, node)
            name = sibling.renames.get(node.attr, node.attr)
            # Inside a function, assigning to the bare name would make a local.
            edits.append(
                module.replace(node, name if isinstance(node.ctx, ast.Load) else f"globals()[{name!r}]")
            )
    if uses:
        cause = f"a sibling module can only be used as `{alias}.name`, since it is inlined"
        raise module.error(cause, min(uses, key=lambda node: node.lineno))
    return edits


def futures(module: PythonText) -> list[ast.ImportFrom]:
    return [
        node for node in module.tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"
    ]


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"
