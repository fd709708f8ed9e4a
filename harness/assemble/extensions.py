"""Giving each part of a merged file its own extension names and operator namespaces.

Torch keeps one build folder for each name, so parts that shared one would rebuild each other in
every process. It refuses a second library in one namespace, or lets it replace the first.
"""

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.assemble.origins import Origins
from harness.source.c_tree import CTree, embedded_trees, text_of
from harness.source.scopes import calls_by_origin
from harness.source.slices import Slices, fingerprint
from harness.source.text import PYTHON_TOKEN, Edit, PythonText, skeleton

# Only a build reads these, so the merged file can give each part its own.
BUILD_VARIABLES = frozenset(
    {"CC", "CXX", "MAX_JOBS", "PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST", "TORCH_EXTENSIONS_DIR"}
    | {"NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND"}
)
# g++ gives the statics of templates and inline functions one copy for the whole process, unless told not to.
_OWN_STATICS = {"extra_cflags": "-fno-gnu-unique", "extra_cuda_cflags": "-Xcompiler=-fno-gnu-unique"}
_MAY_HAVE_STATICS = re.compile(r"\bstatic\b|\binline\b[^(;]*+(?:;|=)|\btemplate\b")
_STATIC_VARIABLE = re.compile(r"\b(?:static|thread_local)\s++(?!constexpr)[^(;={]*+[;={]")
_HOLDS_NOTHING = re.compile(r"[^=]*?\bconstexpr\b|[^=*(]*\bconst\b[^=*(]*=[^(]*$|extern\b[^=]*$")
_REGISTERS = re.compile(
    r"\bTORCH_LIBRARY(?:_FRAGMENT)?\(|\bLibrary\(|\b(?:custom_op|triton_op|library\.define)\("
)
_NAMESPACE = re.compile(
    r"""\bTORCH_LIBRARY(?:_FRAGMENT)?\(\s*(\w+)|\bLibrary\(\s*["'](\w+)["'],\s*["'](?:DEF|FRAGMENT)"""
    r"""|\b(?:custom_op|triton_op|define)\(\s*["'](\w+)::"""
)
_HIDES_EXTENSION = re.compile(r"(?:=|(?<!import)\()[\w.]*\bload_inline\b(?![(.])|_get_build_directory")
_HIDES_BINDING = re.compile(r"PYBIND11_MODULE\((?!\s*(?:\w+|\{\w+\})\s*,)")
_BEFORE_NAMESPACE = r"""\bTORCH_LIBRARY\w*\(\s*|\bLibrary\(\s*["']|\bops\s*\.\s*|["'](?=\w+::)"""


def separate_extensions(
    modules: Sequence[PythonText], labels: Sequence[str], with_gcc: bool
) -> list[PythonText]:
    """Parts with the same build get the same names, so torch builds it once."""
    keys = [build_key(module.text) or label for module, label in zip(modules, labels, strict=True)]
    owners = [labels[keys.index(key)] for key in keys]
    calls = list(map(_builds, modules))
    builders = {owner for owner, own_calls in zip(owners, calls, strict=True) if own_calls}
    namespaces = [{"".join(found) for found in _NAMESPACE.findall(module.text)} for module in modules]
    names = {owner: [_known_name(call) for call in own] for owner, own in zip(owners, calls, strict=True)}
    separate = []
    for module, owner, own_calls, own_namespaces in zip(modules, owners, calls, namespaces, strict=True):
        edits: set[Edit] = set()
        for call in own_calls if len(builders) > 1 else ():
            others = {name for other, own in names.items() if other != owner for name in own}
            known = _known_name(call)
            if (name := _name_of(call)) and (known is None or others & {known, None}):
                edits.update(_renamed(module, name, owner))
            if with_gcc and "clang" not in module.text and _MAY_HAVE_STATICS.search(module.text):
                edits.update(_with_own_statics(module, call))
        for namespace in own_namespaces:
            if len({other for other, own in zip(owners, namespaces, strict=True) if namespace in own}) > 1:
                edits.update(_suffixed(module, rf"(?:{_BEFORE_NAMESPACE}){namespace}\b", owner))
        separate.append(module.edited(list(edits)))
    return separate


@functools.lru_cache(1024)
def build_key(source: str) -> str | None:
    """Equal for parts that can share one library: the same build, with no state of its own to share."""
    if "cpp_extension" not in source:
        return None
    module = PythonText(source, Path())
    registers_in_python = re.search(r"\bLibrary\(|custom_op|triton_op", source)
    if registers_in_python or any(map(_keeps_state, embedded_trees(source, Path()))):
        return None
    slices = Slices(module)
    seeds = [slices.statement_of[call] for call in _builds(module)]
    seeds += [
        top
        for top in slices.statements
        if any(name in module.segment(top) for name in BUILD_VARIABLES - {"CC"})
    ]
    return fingerprint(slices.of(seeds, every_caller=False))


def _keeps_state(tree: CTree) -> bool:
    """Whether it has a variable that outlives a call."""
    bodies = tree.find("function_definition")
    local = {node for body in bodies for node in tree.find("declaration", within=body)}
    return bool(_STATIC_VARIABLE.search(text_of(tree.root))) or any(
        not tree.find("function_declarator", within=node) and not _HOLDS_NOTHING.match(text_of(node))
        for node in tree.find("declaration")
        if node not in local
    )


def build_hazards(module: PythonText) -> Iterator[str]:
    """What keeps this part's builds or operators from being told apart from another's."""
    for call in _builds(module):
        keywords = [keyword.arg for keyword in call.keywords]
        if "build_directory" in keywords:
            yield "chooses its own `build_directory`"
        if (
            None in keywords
            or len(call.args) > 4
            or any(isinstance(argument, ast.Starred) for argument in call.args)
        ):
            yield "hides the arguments of its build"
    if len(_REGISTERS.findall(module.text)) > len(_NAMESPACE.findall(module.text)):
        yield "computes the namespace of its operators"
    if _NAMESPACE.search(module.text) and _escapes_renaming(module):
        yield "reaches its operators by a computed name"
    if _HIDES_EXTENSION.search(skeleton(module)) or _HIDES_BINDING.search(module.text):
        yield "reaches its extension by a computed name"


def _escapes_renaming(module: PythonText) -> bool:
    """Whether `torch.ops` is used other than as `ops.name`, which alone gets the suffix."""
    origins, nodes = Origins(module), module.nodes
    plain = {
        node.value
        for node in nodes
        if isinstance(node, ast.Attribute) and not node.attr.startswith("__")
        if "ops" in (getattr(node.value, "id", ""), getattr(node.value, "attr", ""))
    }
    return any(origins.of(node) == "torch.ops" and node not in plain for node in nodes)


def _known_name(call: ast.Call) -> str | None:
    name = _name_of(call)
    return str(name.value) if isinstance(name, ast.Constant) else None


def _name_of(call: ast.Call) -> ast.expr | None:
    given = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "name")]
    return given[0] if given and not isinstance(given[0], ast.Starred) else None


def _with_own_statics(module: PythonText, call: ast.Call) -> Iterator[Edit]:
    given, added = {keyword.arg: keyword.value for keyword in call.keywords}, ""
    for name, flag in _OWN_STATICS.items():
        if name not in given:
            added += f'{name}=["{flag}"], '
        else:
            start, end, _ = module.replace(given[name], "")
            is_list = isinstance(given[name], ast.List)
            yield Edit(start + is_list, start + is_list, f'"{flag}", ' if is_list else f'["{flag}", *((')
            yield from [] if is_list else [Edit(end, end, ") or ())]")]
    if added and call.keywords:
        start = module.offset(call.keywords[0].lineno, call.keywords[0].col_offset)
        yield Edit(start, start, added)
    elif added:
        end = module.replace(call, "").end - 1
        tail = PYTHON_TOKEN.sub("", module.text[module.replace(call.args[-1], "").end : end])
        yield Edit(end, end, f"{'' if ',' in tail else ', '}{added[:-2]}")


def _builds(module: PythonText) -> list[ast.Call]:
    calls = calls_by_origin(module) if "cpp_extension" in module.text else ()
    return [call for call, origin in calls if f".{origin}".endswith((".load_inline", "cpp_extension.load"))]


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
