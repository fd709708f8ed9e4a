"""The cases and knob values that a user names on the command line."""

from collections.abc import Sequence

from harness.errors import UserError
from harness.records import Config, Problem, Shape, Value
from harness.variants.knobs import Knob
from harness.variants.variant import Variant


def select_cases(problem: Problem, wanted: str | None) -> list[Shape]:
    """The tests and benchmarks in a list such as `T1,S2`, or all of them."""
    cases = {case.name: case for case in (*problem.tests, *problem.shapes)}
    if wanted is None or wanted.strip().lower() == "all":
        return list(cases.values())
    names = dict.fromkeys(name.strip() for name in wanted.upper().strip(", ").split(","))
    if unknown := [name for name in names if name not in cases]:
        known = ", ".join(map(str, cases.values()))
        raise UserError(f"{problem.name} has no shape {unknown[0]!r}; choose `all` or from: {known}")
    return [cases[name] for name in names]


def read_settings(variant: Variant, settings: Sequence[str]) -> Config:
    """From `KNOB=VALUE`. A value need not be in the knob's list, so a new one can be tried first."""
    knobs = {knob.name: knob for knob in variant.knobs}
    config = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise UserError(f"--set takes KNOB=VALUE, not {setting!r}")
        if name not in knobs:
            raise UserError(f"has no knob {name!r}; it has {', '.join(knobs) or 'none'}", variant.path)
        config[name] = _value(knobs[name], text)
    return config


def _value(knob: Knob, text: str) -> Value:
    for listed in () if isinstance(knob.values, range) else knob.values:
        if str(listed) == text or (isinstance(listed, bool) and str(listed).lower() == text.lower()):
            return listed
    try:
        if not isinstance(knob.default, bool):
            return type(knob.default)(text)
    except ValueError:
        pass
    cause = f"the knob {knob.name} takes values like {knob.written}, not {text!r}"
    raise UserError(cause, knob.path, knob.line)


def breach(variant: Variant, case: Shape, config: Config) -> UserError | None:
    """The first constraint that the configuration breaks on this case."""
    for constraint in variant.constraints_for(case):
        if not constraint.holds({**case.args, **config}):
            cause = f"these knobs break the constraint `{constraint.text}` on {case}"
            return UserError(cause, constraint.path, constraint.line)
    return None
