"""Which library's object an expression stands for, however the file has named it."""

import ast
import builtins

from harness.source.scopes import binds, global_nodes, import_origins, imported_name
from harness.source.text import PythonText
from harness.variants.requirements import is_third_party

_PASSES = 3  # through the aliases, each of which may rest on another


def package_of(origin: str) -> str:
    return origin.partition(".")[0].partition("[")[0].partition("(")[0]


class Origins:
    """It ignores scopes and the order of statements, so it errs towards finding a library."""

    def __init__(self, module: PythonText) -> None:
        imported = import_origins(module)
        self._names = {imported_name(alias): origin for alias, origin in imported.items()}
        # What the file never binds may have come with `import *`.
        if stars := [origin[:-2] for alias, origin in imported.items() if alias.name == "*"]:
            star = min(stars, key=lambda name: name in ("math", "typing"))
            found = global_nodes(module)
            free = {name for name, _ in found} - {name for name, node in found if binds(node)}
            self._names |= {name: f"{star}.{name}" for name in free.difference(dir(builtins))}
        functions = {node.name: node for node in module.nodes if isinstance(node, ast.FunctionDef)}
        for _ in range(_PASSES):
            for node in module.nodes:
                self._learn(node, functions)
        self.packages = set(map(package_of, (*imported.values(), *self._names.values())))

    def of(self, node: ast.AST) -> str | None:
        """Such as `os.environ`, `aiter.CONFIGS[]`, or `aiter.get_config()` for what a call gave back."""
        match node:
            case ast.Name(name):
                return self._names.get(name)
            case ast.Attribute(owner, name):
                return (origin := self.of(owner)) and f"{origin}.{name}"
            case ast.Subscript(owner, key) if (origin := self.of(owner)) not in (
                None,
                "os.environ",
                "sys.argv",
            ):
                return _module(key) if origin == "sys.modules" else f"{origin}[]"
            case ast.Call(ast.Name("getattr" | "vars"), [owner, *rest]):
                return (origin := self.of(owner)) and f"{origin}.{_text(rest[0]) if rest else '__dict__'}"
            case ast.Call(ast.Name("__import__"), [name, *_]):
                return _module(name)
            case ast.Call(function, [name, *_]) if self.of(function) == "importlib.import_module":
                return _module(name)
            case ast.Call(ast.Attribute(owner, "get"), [key, *_]) if self.of(owner) == "sys.modules":
                return _module(key)
            case ast.Call(function) if (origin := self.of(function)) and is_third_party(package_of(origin)):
                return f"{origin}()"
        return None

    def _learn(self, node: ast.AST, functions: dict[str, ast.FunctionDef]) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._bind(target, value)
            case ast.AnnAssign(target, value=ast.expr() as value) | ast.NamedExpr(target, value):
                self._bind(target, value)
            case ast.For(target, ast.Tuple(values) | ast.List(values)):
                for value in values:
                    self._bind(target, value)
            case ast.For(target, value):
                for name in (child for child in ast.walk(target) if isinstance(child, ast.Name)):
                    self._bind(name, value)
            case ast.Call(ast.Name(name), values) if name in functions:
                for parameter, value in zip(functions[name].args.args, values, strict=False):
                    self._bind(ast.Name(parameter.arg), value)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self._bind(*pair)
        elif isinstance(target, ast.Name) and (origin := self.of(value)):
            self._names.setdefault(target.id, origin)


def _module(name: ast.expr) -> str | None:
    """A file's own module is no library."""
    return None if ast.unparse(name) == "__name__" else _text(name)


def _text(node: ast.expr) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else "?"
