"""A problem folder in KernelBot's form (task.yml), with our optional harness.yml beside it."""

import json
import math
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.files import read_text
from harness.problems.definition import load_definition
from harness.problems.floor_settings import floor_settings
from harness.problems.judging import (
    find_evaluator,
    find_starter,
    judge_settings,
    refuse_unsupported,
    timeouts_s,
)
from harness.problems.problem_set import find_listing
from harness.problems.python_file import load_python_file
from harness.problems.yaml_file import YamlValue, read_yaml
from harness.records import (
    DRAW,
    PLAIN_NAME,
    SCALE,
    STARTER,
    Arguments,
    Problem,
    Shape,
    Timing,
    canonical_json,
    digest,
)
from harness.source.text import PythonText, normalised_source
from harness.workspace import Workspace

_READERS = {".py": load_python_file, ".json": load_definition}
_ITEM = re.compile(r'(?:"(?:\\.|[^"\\])*"|\[[^]]*\]|[^,])+')  # a comma in a list or in quotes ends none
_SETTINGS = (
    "leaderboard",
    "gpus",
    "deadline",
    "timing",
    "baseline",
    "cpu_tolerance",
    "published_us",
    "dispatch",
    "judge",
    "floor",
)
_PLACE = re.compile(r"""(len\()?data(?:\[(?:-?[0-9]+|'\w+'|"\w+")\]|\.[A-Za-z]\w*)*(?(1)\))""")


def find_problem(workspace: Workspace, wanted: str | None) -> Problem:
    """By name or path; else the one that the workspace's harness.yml names; else the only one."""
    names = sorted(task.parent.name for task in workspace.configs.glob("*/task.yml"))
    base = Path.cwd()
    if wanted is None and (workspace.configs / "harness.yml").exists():
        settings = read_yaml(workspace.configs / "harness.yml")
        settings.refuse_unknown(["problem"])
        wanted, base = settings["problem"].get(str, "") or None, workspace.root
    if wanted is None:
        base, files = workspace.root, (f"{path.name}.py" for path in workspace.root.glob("submissions/*"))
        if not (names := names or sorted(name for name in files if (base / name).is_file())):
            raise UserError("holds no problem; pass --problem with the path of one", base)
        if len(names) > 1:
            remedy = "pass --problem NAME, or write `problem: NAME` in configs/harness.yml"
            raise UserError(f"there are several problems ({', '.join(names)}); {remedy}")
        wanted = names[0]
    for place in (workspace.configs / wanted, base / wanted):
        if os.path.isfile(place / "task.yml"):
            return load_problem(place)
        for path in (Path(os.path.abspath(place)), Path(os.path.abspath(place / "definition.json"))):
            if path.suffix in _READERS and os.path.isfile(path):
                return _READERS[path.suffix](path, workspace.cache)
    others = f"one of: {', '.join(names)}" if names else "add a board with `harness pull`"
    raise UserError(
        f"no problem {wanted!r}; name a .py file, a folder with a task.yml or definition.json, or {others}"
    )


def load_problem(folder: Path) -> Problem:
    folder = Path(os.path.abspath(folder))  # a link keeps its own name, which submissions/ shares
    task = read_yaml(folder / "task.yml")
    for key in ("tests", "benchmarks"):
        task.refuse_misspelt(key)
    refuse_unsupported(task)
    if (folder / "harness.yaml").exists():
        raise UserError("would be ignored; name it harness.yml", folder / "harness.yaml")
    settings_path = folder / "harness.yml"
    settings = read_yaml(settings_path, None if settings_path.exists() else "")
    settings.refuse_unknown(_SETTINGS)
    sources = _source_paths(task["files"])
    files = {name: read_text(path) for name, path in sources.items()}
    if not (shapes := _cases(task["benchmarks"], "S")):
        cause = "`benchmarks` must list at least one case, such as `- {n: 1024, seed: 1}`"
        raise task["benchmarks"].error(cause)
    deciding = {
        name: normalised_source(PythonText(files[name], path)) if name.endswith(".py") else files[name]
        for name, path in sources.items()
        if name != "eval.py"
    }
    evaluator = find_evaluator(task, files, sources)
    starter = find_starter(task) if evaluator else None
    if not 0 <= (cpu_tolerance := settings["cpu_tolerance"].get(float, 0.0)) < 1:
        raise settings["cpu_tolerance"].must_be("a fraction, such as 0.001")
    usual_baseline = STARTER if starter and starter.name == "submission.py" else ""
    listing = find_listing(folder)
    board = listing["name"].get(str) if listing else folder.name
    if listing and not PLAIN_NAME.fullmatch(board):
        raise listing["name"].error(f"the board {board!r:.60} cannot name a folder")

    def stated(key: str) -> YamlValue:
        return listing[key] if listing and not settings[key].value else settings[key]

    return Problem(
        # Upstream has two folders named matmul_py, for two boards.
        name=folder.name if folder.is_symlink() else board,
        files=files,
        reference=digest(canonical_json(deciding)),
        tests=_cases(task["tests"], "T"),
        shapes=shapes,
        leaderboard=settings["leaderboard"].get(str, board),
        gpus=_gpus(stated("gpus")),
        timing=_timing(settings["timing"]),
        baseline=settings["baseline"].get(str, usual_baseline) or None,
        published_us=_published(settings["published_us"], shapes),
        ranking_by=task["ranking_by"].choice("last", "mean", "geom"),
        paths=sources,
        deadline=_deadline(stated("deadline")),
        evaluator=evaluator,
        starter=starter,
        dispatch=_dispatch(settings["dispatch"], shapes),
        timeouts_s=timeouts_s(task),
        judge=judge_settings(settings["judge"]),
        cpu_tolerance=cpu_tolerance,
        floor=floor_settings(settings["floor"], shapes),
    )


def select_shapes(problem: Problem, wanted: str | None) -> list[Shape]:
    """The shapes in a list such as `S2,S5`, or all of them."""
    return _select(problem, problem.shapes, wanted)


def select_cases(problem: Problem, wanted: str | None) -> list[Shape]:
    """Likewise, of the tests and the shapes: `T1,S2`. `S2,n=33` changes arguments, by default S1's."""
    names, given = [], {}
    for item in _ITEM.findall(wanted or ""):
        name, is_argument, value = map(str.strip, item.partition("="))
        if not is_argument:
            names.append(name)
        elif name and value:
            given[name] = _argument(value)
        else:
            raise UserError(f"--shape cannot read `{item}`; write `name=value`, as in `batch=3,n=33`")
    draw, factor = given.get(DRAW, 0), given.get(SCALE, 1)
    if type(draw) is not int or not 0 <= draw < 2**31:
        raise UserError(f"--shape needs a whole number from 0 to {2**31 - 1} for {DRAW}, not {draw!r}")
    if type(factor) not in (int, float) or not abs(factor) < math.inf:
        raise UserError(f"--shape needs a finite number for {SCALE}, not {factor!r}")
    named = ",".join(filter(None, names)) or problem.shapes[0].name if given else wanted
    return [case.with_args(given) for case in _select(problem, (*problem.tests, *problem.shapes), named)]


def spell_case(shape: Shape, args: Arguments) -> str:
    """What `select_cases` reads as these arguments."""
    changed = shape.changes(args)
    plain = (name for name, value in changed.items() if str(value).isidentifier())
    spelt = {name: json.dumps(value, separators=(",", ":")) for name, value in changed.items()}
    spelt |= {name: changed[name] for name in plain if _argument(str(changed[name])) == changed[name]}
    return ",".join([shape.name, *(f"{name}={value}" for name, value in spelt.items())])


def _argument(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _select(problem: Problem, cases: tuple[Shape, ...], wanted: str | None) -> list[Shape]:
    if wanted is None or wanted.strip().lower() == "all":
        return list(cases)
    if "=" in wanted:
        raise UserError("only `harness check` takes arguments in --shape; name a shape, such as S1")
    by_name = {case.name: case for case in cases}
    names = dict.fromkeys(name.strip() for name in wanted.upper().strip(", ").split(","))
    if unknown := [name for name in names if name not in by_name]:
        known = ", ".join(map(str, cases))
        raise UserError(f"{problem.name} has no shape {unknown[0]!r}; choose `all` or from: {known}")
    return [by_name[name] for name in names]


def _source_paths(files: YamlValue) -> dict[str, Path]:
    folder, paths = files.path.parent, {}
    for file in files.elements():
        name, source = file["name"].get(str), file["source"].get(str)
        if source == "@SUBMISSION@":
            continue
        if not PLAIN_NAME.fullmatch(name):
            raise file.error(f"{name!r} must be a plain file name")
        if not os.path.isfile(folder / source):
            raise file.error(f"the source {source!r} does not exist")
        paths[name] = folder / source
    if not paths:
        paths = {path.name: path for path in sorted(folder.glob("*.py")) if path.name != "submission.py"}
    if "reference.py" not in paths:
        raise files.error("the problem needs a reference.py with `generate_input` and `check_implementation`")
    return paths


def _cases(listed: YamlValue, letter: str) -> tuple[Shape, ...]:
    for case in (cases := listed.elements()):
        for name, value in case.get(dict).items():
            items = value if isinstance(value, list) else [value]
            if not isinstance(name, str) or not all(isinstance(item, int | float | str) for item in items):
                remedy = "write `name: value` with a number, word or list"
                raise case[name].error(f"`{name}: {value}` is not an argument; {remedy}")
    return tuple(Shape(f"{letter}{number}", case.value) for number, case in enumerate(cases, 1))


def _gpus(gpus: YamlValue) -> tuple[str, ...]:
    return tuple(gpus.value.replace(",", " ").split()) if isinstance(gpus.value, str) else gpus.texts()


def _deadline(stated: YamlValue) -> datetime | None:
    """In UTC unless it says otherwise. As on KernelBot, a bare date means its 00:00."""
    if not (written := str(stated)):
        return None
    try:
        deadline = datetime.fromisoformat(re.sub(r" (?=[0-9]:)", " 0", written.removesuffix(" UTC")))
        return deadline.replace(tzinfo=deadline.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise stated.error(f"`deadline` must read like 2026-04-07 07:59, not {written!r:.60}") from None


def _dispatch(dispatch: YamlValue, shapes: tuple[Shape, ...]) -> Mapping[str, str]:
    arguments = dict.fromkeys(name for shape in shapes for name in shape.args if name != "seed")
    for name, place in dispatch.refuse_unknown(arguments).items():
        if not _PLACE.fullmatch(place.get(str)):
            cause = f"`{name}` must be a place in the input, such as data[0].shape[1] or len(data[2])"
            raise place.error(cause)
    return dict(dispatch.get(dict, {}))


def _timing(timing: YamlValue) -> Timing:
    is_stated = bool(timing.refuse_unknown(("flush", "flush_mib", "samples")).keys() - {"samples"})
    flush_mib = timing["flush_mib"].at_least(0, default=Timing.flush_mib)
    samples = timing["samples"].at_least(3, default=Timing.samples)
    return Timing(timing["flush"].choice("fill", "random"), flush_mib, samples, is_stated=is_stated)


def _published(published: YamlValue, shapes: tuple[Shape, ...]) -> Mapping[str, Mapping[str, float]]:
    for figures in published.entries().values():
        for latency in figures.refuse_unknown([shape.name for shape in shapes]).values():
            if not 0 < latency.get(float) < math.inf:
                raise latency.must_be("a positive number of microseconds")
    return {str(label): figures.get(dict) for label, figures in published.entries().items()}
