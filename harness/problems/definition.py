"""A definition and its workloads, as SOL-ExecBench and FlashInfer-Bench write them."""

import ast
import contextlib
import json
import keyword
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UserError
from harness.files import read_text
from harness.problems.standalone import standalone, write_starter
from harness.problems.yaml_file import YamlValue
from harness.records import PLAIN_NAME, Arguments, Entry, Problem, canonical_json
from harness.source.expressions import Expression
from harness.source.text import PythonText, normalised_source

_FLOATS = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
_DTYPES = (*_FLOATS, "float4_e2m1", "float4_e2m1fn_x2", "int64", "int32", "int16", "int8", "bool")
# For a solution that writes into its last arguments.
_RETURNING = """\
def returning(run):
    import inspect

    import torch

    if sum(given.default is given.empty for given in inspect.signature(run).parameters.values()) != {count}:
        return run

    def allocating({inputs}):
        {sizes}
        {outputs} = {allocations}
        run({inputs}, {outputs})
        return {outputs}

    return allocating"""


def read_json(path: Path, text: str, line: int = 1) -> YamlValue:
    """`text` starts on that line of the file."""
    try:
        value = YamlValue(path, None, json.loads(text), first_line=line)
    except (ValueError, RecursionError) as error:
        cause = f"is not valid JSON: {getattr(error, 'msg', error)}"
        raise UserError(cause, path, line - 1 + getattr(error, "lineno", 1)) from None
    if not isinstance(value.value, dict):
        raise value.error("must hold a JSON object")
    with contextlib.suppress(yaml.YAMLError):  # JSON is YAML, whose parser knows the line of each key
        return replace(value, root=yaml.compose(text.replace("\t", " "))) if "\n" in text else value
    return value


def load_definition(path: Path, cache: Callable[[], Path]) -> Problem:
    definition = read_json(path, read_text(path))
    if not PLAIN_NAME.fullmatch(name := definition["name"].get(str)):
        raise definition["name"].must_be("a plain file name")
    if definition["op_type"].value == "sampling" or name.startswith(("dsa_topk_indexer", "dsa_sparse_")):
        raise definition["name"].error(f"{name} is not supported: it needs an evaluator of its own")
    starter = write_starter(cache, name, text := definition["reference"].get(str))
    reference = PythonText(text, starter)
    inputs, outputs = (_tensors(definition, key) for key in ("inputs", "outputs"))
    _check_parameters(reference, list(inputs), definition)
    formulas = _formulas(definition["axes"])
    variables = [axis for axis in definition["axes"].entries() if axis not in formulas]
    cases = [_case(definition, variables, line) for line in _workloads(path)]
    settings = {
        "axes": formulas,
        "inputs": inputs,
        "outputs": outputs,
        "maker": definition["custom_inputs_entrypoint"].value,
    }
    code = canonical_json(
        [normalised_source(reference), settings, sorted({canonical_json(rules) for _, rules in cases})]
    )
    entry = Entry("run", "Definition", tuple(inputs), {**settings, "cases": cases}, _returning(settings))
    return standalone(name, reference, {}, code, [args for args, _ in cases], entry, starter)


def _check_parameters(reference: PythonText, inputs: list[str], definition: YamlValue) -> None:
    """Inputs are passed by position, so a tool that sorts the keys would swap them."""
    for top in reference.tree.body:
        if isinstance(top, ast.FunctionDef) and top.name == "run":
            names = [argument.arg for argument in top.args.args]
            if names != inputs and sorted(names) == sorted(inputs):
                raise definition["inputs"].error(f"`inputs` must be in the order of run({', '.join(names)})")
            return
    raise definition["reference"].error("`reference` defines no function `run`")


def _workloads(definition: Path) -> Iterator[YamlValue]:
    """Beside it, or else where a FlashInfer trace set keeps them."""
    path = definition.with_name("workload.jsonl")
    root, found, below = definition.as_posix().rpartition("/definitions/")
    if found and not path.exists():
        path = Path(root, "workloads", below).with_suffix(".jsonl")
    if not (text := read_text(path)).strip():
        raise UserError("holds no workload", path)
    return (read_json(path, line, number) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _named(mapping: YamlValue) -> dict[str, YamlValue]:
    for name, entry in (entries := mapping.entries()).items():
        if not name.isidentifier() or keyword.iskeyword(name):
            raise entry.error(f"{name!r:.60} must be a name that Python allows")
    return entries


def _formulas(axes: YamlValue) -> dict[str, str]:
    """Of the axes that no workload sets, the constants first."""
    kinds = {name: axis["type"].choice("const", "var", "expr") for name, axis in _named(axes).items()}
    formulas = {name: str(axes[name]["value"].get(int)) for name in kinds if kinds[name] == "const"}
    for name in (name for name in kinds if kinds[name] == "expr"):
        try:
            expression = Expression(axes[name]["expression"].get(str))
        except ValueError as error:
            raise axes[name].error(f"the axis {name} cannot be worked out: {error}") from None
        if unknown := [used for used in expression.names - formulas.keys() if kinds.get(used) != "var"]:
            raise axes[name].error(f"the axis {name} uses {min(unknown)}, which is no earlier axis")
        formulas[name] = ast.unparse(expression.given({}))
    return formulas


def _tensors(definition: YamlValue, key: str) -> dict[str, dict[str, Any]]:
    found = {}
    for name, spec in _named(definition[key]).items():
        shape = None if spec["shape"].value is None else spec["shape"].texts()
        if unknown := [
            axis for axis in shape or () if not axis.isdecimal() and axis not in definition["axes"].entries()
        ]:
            raise spec["shape"].error(f"{name} has the axis {unknown[0]!r:.60}, which `axes` lacks")
        spec["dtype"].get(str)
        dtype = spec["dtype"].choice(*_DTYPES).replace("e2m1fn_x2", "e2m1").replace("e2m1", "e2m1fn_x2")
        found[name] = {"shape": shape, "dtype": dtype, "description": str(spec["description"])}
    if not found:
        raise definition[key].error(f"`{key}` must name at least one tensor")
    return found


def _case(definition: YamlValue, variables: list[str], line: YamlValue) -> tuple[Arguments, dict[str, Any]]:
    """A shape's arguments, and the rules by which its inputs are made and its outputs judged."""
    is_trace = "workload" in line.value  # FlashInfer-Bench wraps each workload in one
    workload = line["workload"] if is_trace else line
    args = {name: workload["axes"][name].get(int) for name in variables}
    custom = []
    for name, spec in definition["inputs"].entries().items():
        given = workload["inputs"][name]
        kind = given["type"].choice("random", "scalar", "custom", "safetensors")
        if kind == "safetensors" or (kind == "random" and "float4" in str(spec["dtype"])):
            what = "safetensors" if kind == "safetensors" else "random FP4"
            raise given.error(f"{what} inputs are not supported, and {name} is one")
        if kind == "scalar":
            value = given["value"]
            args[name] = value.value if isinstance(value.value, bool) else value.get(float)
        elif kind == "custom":
            definition["custom_inputs_entrypoint"].get(str)
            custom.append(name)
    is_moe = definition["op_type"].value == "moe" or "moe_fp8_block_scale" in str(definition["name"])
    usual_share, stated = 0.99 if not is_trace else 0.95 if is_moe else 1.0, workload["tolerance"]
    tolerance = {
        "rtol": stated["max_rtol"].get(float, 0.01),
        "atol": stated["max_atol"].get(float, 0.01),
        "share": stated["required_matched_ratio"].get(float, usual_share),
        "cap": stated["max_error_cap"].get(float, math.inf),
        "adds": not is_trace,
    }
    return args, {"custom": custom, "by_name": not is_trace, "tolerance": tolerance}


def _returning(settings: Mapping[str, Any]) -> str:
    inputs, outputs, formulas = settings["inputs"], settings["outputs"], settings["axes"]
    shown = {
        axis: f"{name}.shape[{place}]"
        for name, spec in inputs.items()
        for place, axis in enumerate(spec["shape"] or ())
        if axis.isidentifier()
    }
    sizes = shown | {axis: f"int({formula})" for axis, formula in formulas.items() if axis not in shown}
    device = next((f"{name}.device" for name, spec in inputs.items() if spec["shape"] is not None), '"cuda"')
    return _RETURNING.format(
        count=len(inputs) + len(outputs),
        inputs=", ".join(inputs),
        sizes="\n        ".join(f"{axis} = {size}" for axis, size in sizes.items()),
        outputs=", ".join(outputs),
        allocations=", ".join(
            f"torch.empty([{', '.join(spec['shape'] or ())}], dtype=torch.{spec['dtype']}, device={device})"
            for spec in outputs.values()
        ),
    )
