"""Writing one submission from several: a header, an if-chain that picks a part, and the parts.

An if-chain, because KernelGuard takes a table of callables that is filled at run time for a cache of
outputs. The parts are code and not strings, so that people and KernelGuard can read them.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.assemble.extensions import BUILD_VARIABLES, separate_extensions
from harness.records import Entry
from harness.source.text import Edit, PythonText
from harness.variants.flatten import futures

# By their text, since this process must not import torch.
LOADER, TORCH_FLAGS = (
    Path(__file__).parents[1].joinpath(name).read_text(encoding="utf-8").partition('"""\n\n')[2].rstrip()
    for name in ("source/part_loader.py", "worker/verify/torch_flags.py")
)
_INDENT, _KERNELBOTS = "    ", Entry()
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.expr)
_MAY_SET_FLAGS = re.compile(r"\bbackends\b|matmul_precision|globalContext")
_NOBODY_SERVES = 'raise ValueError("no part of this file serves such an input")'
_IMPORT = 'run_{label} = import_part("{label}")'
_CONTAINED = f"""\
try:
    {_IMPORT}
except Exception as error:  # it fails when it is called, so that the other parts still run

    def run_{{label}}(data, error=error):
        raise error"""


_BY_POSITION = """\
def {name}(*data, **named):
    for name in {parameters}[len(data) :] if named else ():
        if name not in named:
            break
        data += (named.pop(name),)
    run = {other}
    if named:
        return run(*data, **named)"""
_BY_KEY = """\
    try:
        run = BEST_{number}.get({key}, run)
    except (AttributeError, LookupError, TypeError):  # an input of another form
        pass"""


@dataclass(frozen=True)
class Route:
    condition: str  # Python; `True` takes every input that is left
    label: str  # of its part: an identifier, such as `s1`
    source: str
    path: Path  # of its variant
    title: str  # of its part
    remark: str


def write_assembly(
    header: Sequence[str],
    routes: Sequence[Route],
    arguments: Mapping[str, str],
    contain: bool = False,
    with_gcc: bool = False,
    entry: Entry = _KERNELBOTS,
) -> str:
    """With `contain`, a part that cannot be built leaves the others working."""
    if entry.parameters is None:
        return "\n".join([*header, "", routes[0].source])
    first = {route.label: route for route in reversed(routes)}
    owners = [route for route in routes if first[route.label] is route]
    labels = [route.label for route in owners]
    modules = separate_extensions(
        [PythonText(route.source, route.path) for route in owners], labels, with_gcc
    )
    # The dispatcher comes first, so that no other comment passes for the file's header.
    dispatcher, tables = _look_up(routes, entry) if entry.adapter else (_dispatcher(routes, arguments), "")
    blocks = ["\n".join(header), dispatcher, LOADER, entry.returning]
    blocks += _settings([module.text for module in modules]) if len(modules) > 1 else []
    for route, module in zip(owners, modules, strict=True):
        importing = (_CONTAINED if contain else _IMPORT).format(label=route.label)
        if entry.adapter:
            importing = importing.replace('")', f'", "{entry.name}")')
            importing += f"\nrun_{route.label} = returning(run_{route.label})" * bool(entry.returning)
        opening = f'# ======== {route.title} ========\nif PART == "{route.label}":'
        blocks.append(f"{opening}\n{_indented(module)}\n{importing}")
    return PythonText("\n\n\n".join(filter(None, [*blocks, tables])) + "\n", Path("assembled.py")).text


def _settings(sources: Sequence[str]) -> Iterator[str]:
    if any(map(_MAY_SET_FLAGS.search, sources)):
        yield f"{TORCH_FLAGS}\nSETTINGS += TORCH_FLAGS"
    if names := sorted(BUILD_VARIABLES & {word for text in sources for word in re.findall(r"\w+", text)}):
        yield f"SETTINGS += map(variable, {names})"


def _dispatcher(routes: Sequence[Route], arguments: Mapping[str, str]) -> str:
    if (last := routes[-1]).condition == "True":  # a shape that the fallback serves needs no test
        routes = [*(route for route in routes if route.label != last.label), last]
    used = {word for route in routes for word in re.findall(r"(?<![\w.])\w+", route.condition)}
    lines = [f"{name} = {place}" for name, place in arguments.items() if name in used]
    for route in routes:
        call = f"return run_{route.label}(data)"
        if route.condition == "True":
            lines.append(call)
            break
        lines += [f"if {route.condition}:  # {route.remark}", _INDENT + call]
    else:
        lines.append(_NOBODY_SERVES)
    return "\n".join(["def custom_kernel(data):", *(_INDENT + line for line in lines)])


def _look_up(routes: Sequence[Route], entry: Entry) -> tuple[str, str]:
    """The function and its tables. No judge reads this file, and an if-chain is slow for many shapes."""
    tables: dict[str, list[str]] = {}
    for route in routes:
        key, found, values = route.condition.partition(" == ")
        if found:
            tables.setdefault(key, []).append(f"    {values}: run_{route.label},  # {route.remark}\n")
    other = f"run_{routes[-1].label}" if routes[-1].condition == "True" else "refuse"
    function = [_BY_POSITION.format(name=entry.name, parameters=entry.parameters, other=other)]
    function += [_BY_KEY.format(number=number, key=key) for number, key in enumerate(tables, 1)]
    filled = [f"BEST_{number} = {{\n{''.join(rows)}}}" for number, rows in enumerate(tables.values(), 1)]
    filled += [f"def refuse(*data, **named):\n    {_NOBODY_SERVES}"] if other == "refuse" else []
    return "\n".join([*function, "    return run(*data)"]), "\n\n".join(["import torch", *filled])


def _indented(module: PythonText) -> str:
    """Every line, within strings too, so that taking the margin off gives the text back."""
    needed = [node for node, block in _declarations(module.tree) if not _can_hide(node, block)]
    module = module.edited([*(module.replace(node, "pass") for node in needed), *_by_its_own_name(module)])
    only_at_top = [*futures(module), *(node for node, _ in _declarations(module.tree))]
    hidden = {line for node in only_at_top for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    return "\n".join(  # a form feed cancels the indentation before it
        line and re.sub(r"^\f*", r"\g<0>" + ("#   " if number in hidden else _INDENT), line)
        for number, line in enumerate(module.text.rstrip("\n").split("\n"), 1)
    )


def _by_its_own_name(module: PythonText) -> Iterator[Edit]:
    """A file may ask whether the judge has imported it as `submission`, and a part's name has a suffix."""
    for node in module.nodes if "__name__" in module.text else ():
        if isinstance(node, ast.Compare) and "'submission'" in ast.unparse(node):
            names = (side for side in (node.left, *node.comparators) if ast.unparse(side) == "__name__")
            yield from (module.replace(name, '(__name__.partition("_")[0] or __name__)') for name in names)


def _declarations(node: ast.AST) -> Iterator[tuple[ast.Global, list[ast.stmt]]]:
    """Outside a function, `global x` does nothing, but Python refuses it once an earlier part has used x."""
    for _, block in ast.iter_fields(node):
        for child in block if isinstance(block, list) else ():
            if isinstance(child, ast.Global):
                yield child, block
            elif isinstance(child, ast.AST) and not isinstance(child, _SCOPES):
                yield from _declarations(child)


def _can_hide(node: ast.Global, block: list[ast.stmt]) -> bool:
    """Whether the block stands without its line."""
    others = [other for other in block if not isinstance(other, ast.Global)]
    return bool(others) and all(node.lineno not in (other.lineno, other.end_lineno) for other in others)
