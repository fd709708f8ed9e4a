"""What a submission does to its process and machine, found by reading it.

Two submissions can share a file only if neither notices what the other does. Where the reading is unsure,
it reports an effect, since a needless one costs a little speed and a missed one costs a wrong answer.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness.assemble.extensions import BUILD_VARIABLES, build_hazards
from harness.assemble.origins import Origins, package_of
from harness.source.slices import Slices, changed_object, fingerprint
from harness.source.text import PythonText
from harness.variants.requirements import KERNEL_LANGUAGES, is_opaque_library, is_third_party

Kind = Literal["process", "variable", "library", "file", "builds"]

_SCOPED = (ast.FunctionDef, ast.ClassDef, ast.With)
_SETTER = re.compile(
    r"_*(?:set|use|enable|disable|register|patch|config(?:ure)?|override|reset|install|preferred)(?:_\w+)?"
    r"|cache_clear|chdir|putenv|unsetenv|set(?:profile|trace|switchinterval|rlimit|dlopenflags)"
)
_HARMLESS = re.compile(
    r"(?:warnings|logging|random|atexit|faulthandler|ctypes|re|sys\.std\w+|triton\.language|torch\.cuda\.set_device"
    r"|torch\.library\.register_\w+|torch\.cuda\.reset_\w+|torch\.set_printoptions|torch\.add|numpy\.\w+$)\b"
)
# The flags of which the assembled file gives each part its own value.
_OWN_FLAGS = re.compile(
    r"torch\.(?:set_float32_matmul_precision|backends\.(?:(?:\w+\.)*fp32_precision|mkldnn\.enabled"
    r"|cuda\.(?:matmul\.allow_\w+|preferred_(?:blas|linalg)_library|enable_\w+_sdp)"
    r"|cudnn\.(?:allow_tf32|benchmark|deterministic|enabled)))"
)
_WRITERS = re.compile(
    r"subprocess\.\w+|shutil\.(?:copy\w*|move|rmtree)|torch\.save|numpy\.save\w*"
    r"|os\.(?:system|popen|open|rename|replace|remove|unlink|symlink|link|truncate)"
)
_WRITING_METHODS = (
    "write_text",
    "write_bytes",
    "to_csv",
    "to_json",
    "touch",
    "symlink_to",
    "unlink",
    "tofile",
)
_READS_FILES = re.compile(
    r"\.read\w*\(|\.load\w*\((?<!tl\.load\()(?<!load_inline\()|CDLL\((?!\s*load_inline)|exists\(|is_?file\("
    r"|fopen|fstream|subprocess|listdir|glob\("
)
_NATIVE_SETTINGS = re.compile(
    r"\b(?:(?:cuda|hip)(?:DeviceSet(?:Limit|CacheConfig|SharedMemConfig)|SetDeviceFlags)|cuCtxSet\w+|setenv"
    r"|omp_set_\w+|fesetround|_mm_setcsr|_MM_SET_\w+|RTLD_GLOBAL|globalContext\(\)\s*\.\s*set(?!AllowTF32|Float32)\w+)\b"
)
_REPLACES_OPERATOR = re.compile(
    r"""\b(?:Library|TORCH_LIBRARY_IMPL)\(\s*["']?(?:aten|prims|_)\b|\b(?:impl|register_\w+)\(\s*["']aten::"""
)


class Effect(NamedTuple):
    kind: Kind
    subject: str  # the variable, or the library's object
    value: str | None  # parts with equal values do the same thing. None equals nothing
    words: str  # such as "sets torch.backends.cudnn.benchmark"


@dataclass(frozen=True)
class Footprint:
    effects: frozenset[Effect]
    libraries: frozenset[str]
    reads_files: bool
    reads_variables: bool
    builds: bool
    called_on_import: frozenset[str]  # libraries, whose calls may do anything
    guesses: frozenset[Effect]  # of those calls, for when they cannot be watched

    def notices(self, effect: Effect, is_timed: bool = True) -> bool:
        """A part that is not timed need only stay right."""
        if effect.value is not None and effect[:3] in {own[:3] for own in self.effects}:
            return False
        others = any(map(is_third_party, self.libraries))  # which may use any library, file or variable
        match effect.kind:
            case "variable":
                return is_timed or others or self.reads_variables
            case "library":
                package = package_of(effect.subject)
                return package in self.libraries or (others and package not in KERNEL_LANGUAGES)
            case "file":
                return others or self.reads_files
            case "builds":
                return self.builds
        return True


def read_footprint(module: PythonText) -> Footprint:
    reader, nodes = _Reader(module), module.nodes
    effects = {effect for node in nodes for effect in reader.effects_of(node)}
    effects |= {Effect("builds", "", None, words) for words in build_hazards(module)}
    for name in _NATIVE_SETTINGS.findall(module.text):
        effects.add(Effect("process", name, None, f"uses {name}"))
    if _REPLACES_OPERATOR.search(module.text):
        effects.add(Effect("process", "aten", None, "replaces one of torch's operators"))
    calls = dict(reader.library_calls_on_import(nodes))
    discarded = {node.value for node in nodes if isinstance(node, ast.Expr)}
    guesses = {
        Effect("library", origin, reader.cause(call, origin), f"calls {origin} as it is imported")
        for call, origin in calls.items()
        if call in discarded
    }
    if runs_text := any(getattr(node, "id", "") in ("eval", "exec") for node in nodes):
        guesses.add(Effect("process", "", None, "runs code with `exec` or `eval` that could not be watched"))
    changed = {package_of(effect.subject) for effect in effects if effect.kind == "library"}
    return Footprint(
        effects=reader.valued(effects),
        libraries=frozenset((reader.origins.packages | changed) - sys.stdlib_module_names),
        reads_files=bool(_READS_FILES.search(module.text)) or "r" in map(_mode_of, nodes),
        reads_variables="environ" in module.text or "getenv" in module.text,
        builds=bool(re.search(r"cpp_extension|torch\.library|\blibrary\.\w", module.text)),
        called_on_import=frozenset(map(package_of, calls.values())) | ({"torch"} if runs_text else set()),
        guesses=reader.valued(guesses),
    )


def variable_effect(name: str, value: str | None) -> Iterator[Effect]:
    if name not in BUILD_VARIABLES:  # the merged file keeps those apart
        library = name.partition("_")[0].lower()
        is_librarys = library in ("aiter", "triton", *KERNEL_LANGUAGES)
        words = f"sets {'environment variables' if name == '?' else name}"
        yield (
            Effect("library", f"{library}.${name}", value, words)
            if is_librarys
            else Effect("variable", name, value, words)
        )


class _Reader:
    def __init__(self, module: PythonText) -> None:
        self.origins, self._slices = Origins(module), Slices(module)
        self._causes: dict[str, set[ast.stmt]] = defaultdict(set)
        self._patched: set[str] = set()  # the attributes that it assigns
        self._parents = module.parents

    def effects_of(self, node: ast.AST) -> Iterator[Effect]:
        if (owner := changed_object(node)) is not None and (origin := self.origins.of(owner)):
            yield from self._of_change(node, origin)
        if isinstance(node, ast.Call):
            yield from self._of_call(node)

    def library_calls_on_import(self, nodes: list[ast.AST]) -> Iterator[tuple[ast.Call, str]]:
        on_import = self._slices.on_import()
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            origin = self.origins.of(call.func) or "torch"
            if is_opaque_library(package_of(origin)) and self._slices.statement_of[call] in on_import:
                yield call, origin

    def cause(self, node: ast.AST, subject: str) -> str:
        """A stand-in for the effect's value, which `valued` works out once for all that touch the subject."""
        self._causes[f"<{subject}>"].add(self._slices.statement_of[node])
        return f"<{subject}>"

    def valued(self, effects: Iterable[Effect]) -> frozenset[Effect]:
        values = {key: self._value(key[1:-1], seeds) for key, seeds in self._causes.items()}
        return frozenset(
            effect._replace(value=values.get(effect.value or "", effect.value)) for effect in effects
        )

    def _value(self, subject: str, seeds: set[ast.stmt]) -> str | None:
        """None if doing it twice may differ from doing it once, as when a patch wraps what it replaces."""
        statements = self._slices.of(seeds)
        nodes = (node for top in statements for node in ast.walk(top) if subject in self._patched)
        loads = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
        wraps = any(self.origins.of(load) == subject for load in loads)
        return None if wraps or self._slices.keeps_state(statements) else fingerprint(statements)

    def _of_change(self, node: ast.AST, origin: str) -> Iterator[Effect]:
        method = node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""
        if origin == "os.environ":
            for name, value in self._variables_set(node, method):
                yield from variable_effect(name, value)
            return
        is_setting = isinstance(node, ast.Subscript) and isinstance(getattr(node.slice, "value", None), str)
        if origin.endswith("()") and not (is_setting or method in ("update", "setdefault", "clear", "pop")):
            return  # writing into a tensor that a library has made
        target = (
            f"{origin}.{node.attr}" if isinstance(node, ast.Attribute) else f"{origin}.{method}".rstrip(".")
        )
        repeats = method in ("append", "extend") or isinstance(self._parents[node], ast.AugAssign)
        if isinstance(node, ast.Attribute):
            self._patched.add(target)
        value = self.cause(node, target)
        yield from self._on(target, None if repeats and origin != "sys.path" else value, f"changes {target}")

    def _of_call(self, call: ast.Call) -> Iterator[Effect]:
        origin, parent = self.origins.of(call.func) or "", self._parents[call]
        name = getattr(call.func, "id", "") or getattr(call.func, "attr", "")
        is_builtin = isinstance(call.func, ast.Name) and not origin
        if is_builtin and name in ("setattr", "delattr") and call.args:
            if owner := self.origins.of(call.args[0]):
                yield from self._on(owner, None, f"changes {owner}")
        elif name == "enter_context" and not isinstance(self._slices.statement_of[call], _SCOPED):
            yield Effect("process", "", None, "enters a context and stays within it")
        elif name == "__enter__" and isinstance(parent, ast.Expr):
            yield Effect(
                "process", "", None, f"enters {ast.unparse(call.func)[:-10]:.60} and stays within it"
            )
        elif _WRITERS.fullmatch(origin) or name in _WRITING_METHODS or _mode_of(call) not in (None, "r"):
            value = None if _mode_of(call) == "a" else self.cause(call, "files")
            yield Effect("file", "", value, "runs programs" if "subprocess" in origin else "writes files")
        elif origin and _SETTER.fullmatch(origin.rpartition(".")[2]):
            is_scoped = isinstance(parent, ast.withitem) or call in getattr(parent, "decorator_list", ())
            if (not is_scoped or "register" in origin) and package_of(origin) not in KERNEL_LANGUAGES:
                yield from self._on(origin, self.cause(call, origin), f"calls {origin}")

    def _on(self, target: str, value: str | None, words: str) -> Iterator[Effect]:
        package = package_of(target)
        if not _HARMLESS.match(target) and not _OWN_FLAGS.fullmatch(target):
            is_everyones = package in ("torch", "?", *sys.stdlib_module_names) and not target.startswith(
                "sys.path"
            )
            yield Effect("process" if is_everyones else "library", target, value, words)

    def _variables_set(self, node: ast.AST, method: str) -> Iterator[tuple[str, str | None]]:
        pairs: list[tuple[ast.expr | None, ast.expr | None]]
        match node, self._parents[node]:
            case ast.Subscript(slice=key), ast.Assign(value=value):
                pairs = [(key, value)]
            case ast.Call(args=[ast.Dict(keys, values)], keywords=[]), _:
                pairs = list(zip(keys, values, strict=True))
            case ast.Call(args=[], keywords=keywords), _ if keywords:
                pairs = [(ast.Constant(keyword.arg), keyword.value) for keyword in keywords]
            case ast.Call(args=[key, *rest]), _:
                pairs = [(key, rest[0] if rest and method == "setdefault" else None)]
            case _:
                pairs = [(getattr(node, "slice", None), None)]
        is_certain = isinstance(self._slices.statement_of[node], ast.Assign | ast.Expr)
        for name, given in pairs:
            text = name.value if isinstance(name, ast.Constant) and isinstance(name.value, str) else "?"
            is_constant = is_certain and text != "?" and isinstance(given, ast.Constant)
            yield text, ast.unparse(given) if given and is_constant else self.cause(node, f"${text}")


def _mode_of(node: ast.AST) -> str | None:
    """`r`, `w` or `a` for a call that opens a file."""
    match node:
        case ast.Call(ast.Name("open") | ast.Attribute(ast.Name("io"), "open"), [_, *modes], keywords):
            pass
        case ast.Call(ast.Attribute(attr="open"), modes, keywords):
            pass
        case _:
            return None
    for mode in [*modes[:1], *(keyword.value for keyword in keywords if keyword.arg == "mode")]:
        text = str(mode.value) if isinstance(mode, ast.Constant) else "w"
        return "a" if "a" in text else "w" if set(text) & set("wx+") else "r"
    return "r"
