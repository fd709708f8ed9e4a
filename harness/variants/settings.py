"""What the parts of a merged file set for the whole process: environment variables, library flags."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.source_text import PythonText
from harness.variants.merge import Part

_HARMLESS = ("PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST")  # all the parts are for one card


class Clashes(NamedTuple):
    variables: list[str]  # of the environment, which parts give different values
    warnings: list[str]


def clashing_settings(parts: Sequence[Part]) -> Clashes:
    settings: dict[str, dict[Part, str]] = defaultdict(dict)
    for part in parts:
        for name, value in _settings(PythonText(part.source, part.path)):
            # Equal text need not be an equal value: it may name a knob.
            constant = isinstance(value, ast.Constant)
            settings[name][part] = ast.unparse(value) if constant else f"a computed value in {part.label}"
    variables, warnings = [], []
    for name, values in sorted(settings.items()):
        setters = " and ".join(dict.fromkeys(part.path.name for part in values))
        is_flag = name.startswith("torch.")
        if len(set(values.values())) == 1:
            if len(values) < len(parts) and not is_flag and name not in _HARMLESS:
                warnings.append(f"{name}, set by {setters}, now applies to the other parts too")
        elif is_flag:
            warnings.append(f"{name} is set differently by {setters}; the last in the file holds for all")
        else:
            variables.append(name)
            warnings.append(
                f"{name} is set differently by {setters}. Each part is built and called under its own "
                "value, but a runtime that reads it only once keeps the first"
            )
    return Clashes(variables, warnings)


def _settings(module: PythonText) -> Iterator[tuple[str, ast.expr]]:
    for statement in module.statements():
        match statement:
            case ast.Assign([ast.Subscript(owner, ast.Constant(str(name)))], value) if _is_environ(owner):
                yield name, value
            case ast.Assign([ast.Attribute() as flag], value) if ast.unparse(flag).startswith("torch."):
                yield ast.unparse(flag), value
            case ast.Expr(ast.Call(ast.Attribute(owner, method), args, keywords)) if _is_environ(owner):
                yield from ((keyword.arg, keyword.value) for keyword in keywords if keyword.arg)
                match method, args:
                    case "setdefault", [ast.Constant(str(name)), value]:
                        yield name, value
                    case "update", [ast.Dict(keys, values)]:
                        pairs = zip(keys, values, strict=True)
                        yield from ((str(k.value), v) for k, v in pairs if isinstance(k, ast.Constant))


def _is_environ(node: ast.expr) -> bool:
    return ast.unparse(node).rpartition(".")[2] == "environ"
