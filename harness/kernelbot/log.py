"""What passes between the judge and a problem's evaluator: the cases file in, and the log out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from harness.errors import UserError
from harness.records import Shape, Status

Spec = tuple[tuple[str, str], ...]  # a case's arguments as sorted (name, value) text

MAX_MESSAGE = 2_000
_LARGEST_FIGURE = 1e30  # so that it stays finite in any unit, and when squared
_ARGUMENT = re.compile(r"\s*+([A-Za-z_]\w*+)\s*+:\s*+([\w.+-]++|[\[(][\w\s,.+-]*+[\])])\s*+")
_SPEC_KEY = re.compile(r"(test|benchmark)\.([0-9]{1,6})\.spec")


@dataclass(frozen=True)
class CaseResult:
    spec: Spec
    status: Status
    mean_us: float | None = None
    err_us: float | None = None
    best_us: float | None = None
    worst_us: float | None = None
    rounding_us: float = 0.0  # half the step that the mean was printed to; the log itself is exact
    message: str = ""

    @property
    def statistics(self) -> dict[str, float]:
        """What a row keeps in `extra`."""
        names = ("err_us", "best_us", "worst_us", "rounding_us") if self.mean_us else ()
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclass(frozen=True)
class JudgedCase:
    """A case as users see it."""

    case: str | None  # such as S1, if it is one of the problem's
    spec: str
    status: str
    message: str
    latency_us: float | None
    err_us: float | None
    best_us: float | None
    worst_us: float | None

    @classmethod
    def of(cls, case: CaseResult, known: Iterable[Shape] = ()) -> "JudgedCase":
        shape = match_shape(case.spec, known)
        figures = case.mean_us, case.err_us, case.best_us, case.worst_us
        return cls(shape.name if shape else None, spec_text(case.spec), case.status, case.message, *figures)


def parse_spec(text: str) -> Spec | None:
    """From `k: 512; m: 4`. None if the text is anything else."""
    arguments = {}
    for part in text.strip().removesuffix(";").split(";"):
        if not (found := _ARGUMENT.fullmatch(part)) or found[1] in arguments:
            return None
        arguments[found[1]] = _plain(found[2])
    return tuple(sorted(arguments.items()))


def spec_of(args: Mapping[str, object]) -> Spec:
    return tuple(sorted((name, _plain(value)) for name, value in args.items()))


def spec_text(spec: Spec) -> str:
    return "; ".join(f"{name}: {value}" for name, value in spec)


def match_shape(spec: Spec, shapes: Iterable[Shape]) -> Shape | None:
    """By arguments, never by position. Notes often drop the seed, which is fine if one shape fits."""
    given = dict(spec)
    matches: dict[str, Shape] = {}
    for shape in shapes:
        args = {name: _plain(value) for name, value in shape.args.items() if name != "seed" or name in given}
        if args == given:
            matches.setdefault(shape.key, shape)
    return next(iter(matches.values())) if len(matches) == 1 else None


def case_results(log: Mapping[str, object], kind: Literal["test", "benchmark"]) -> list[CaseResult]:
    """In the order they ran. A ranked run logs its cases as `benchmark` too."""
    keys = filter(None, map(_SPEC_KEY.fullmatch, log))
    return [_case(log, f"{kind}.{index}") for index in sorted((k[2] for k in keys if k[1] == kind), key=int)]


def number(value: object) -> float | None:
    """A finite figure that is not negative, sent as a string or as a number. Otherwise None."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        figure = float(value)
    except (ValueError, OverflowError):
        return None
    return figure if 0 <= figure < _LARGEST_FIGURE else None


def _case(log: Mapping[str, object], key: str) -> CaseResult:
    def microseconds(name: str) -> float | None:
        value = log.get(f"{key}.{name}")
        if value is None:
            return None
        nanoseconds = number(value)
        if nanoseconds is None or (name == "mean" and nanoseconds < 1):
            raise UserError(f"`{key}.{name}` must be a number of nanoseconds, not {value!r:.40}")
        return nanoseconds / 1000

    written = log[f"{key}.spec"]
    if not isinstance(written, str) or not (spec := parse_spec(written)):
        raise UserError(f"`{key}.spec` must read like `m: 4; n: 2880`, not {written!r:.60}")
    status = str(log.get(f"{key}.status")).strip()
    if status == "fail":
        return CaseResult(spec, "wrong", message=str(log.get(f"{key}.error") or "")[:MAX_MESSAGE])
    if mean_us := microseconds("mean"):
        err_us, best_us, worst_us = map(microseconds, ("err", "best", "worst"))
        return CaseResult(spec, "ok", mean_us, err_us, best_us, worst_us)
    if status == "pass" and key.startswith("test"):
        return CaseResult(spec, "ok")
    return CaseResult(spec, "runtime_error", message="the evaluator stopped during this case")


def _plain(value: object) -> str:
    """task.yml and the judge spell a value differently: `[1, 2]` and `(1,2)`, `true` and `True`."""
    return "".join(str(value).split()).lower().replace("(", "[").replace(")", "]").replace(",]", "]")


def cases_text(cases: Iterable[Shape]) -> str:
    return "".join(
        "; ".join(f"{name}: {value}" for name, value in case.args.items()) + "\n" for case in cases
    )


def as_passed(value: object) -> Any:
    """An argument after its trip through the cases file. `False` arrives as a word, and so is true."""
    if isinstance(value, list):
        return tuple(value)
    return str(value) if isinstance(value, bool) else value


def parse_log(text: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip() for key, colon, value in pairs if colon}
