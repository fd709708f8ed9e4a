"""Knob values that a user names, as in `--set TILE=64`."""

from collections.abc import Mapping

from harness.errors import UserError
from harness.records import Config, Value
from harness.variants.knobs import Knob
from harness.variants.literals import as_setting, as_value
from harness.variants.variant import Variant


def read_config(variant: Variant, given: Mapping[str, object]) -> Config:
    """A value may be given as text. It need not be in the knob's list, so a new one can be tried first."""
    knobs = {knob.name: knob for knob in variant.knobs}
    if unknown := [name for name in given if name not in knobs]:
        raise UserError(f"has no knob {unknown[0]!r}; it has {', '.join(knobs) or 'none'}", variant.path)
    return {name: _value(knobs[name], str(value)) for name, value in given.items()}


def _value(knob: Knob, text: str) -> Value:
    for listed in () if isinstance(knob.values, range) else knob.values:
        if str(listed) == text or (isinstance(listed, bool) and str(listed).lower() == text.lower()):
            return listed
    try:
        if knob.unquoted:
            return _like_listed(knob, text)
        if not isinstance(knob.default, bool):
            return type(knob.default)(text)
    except ValueError:
        pass
    cause = f"the knob {knob.name} takes values like {knob.written or knob.values[0]}, not {text!r}"
    raise UserError(cause, knob.path, knob.line)


def _like_listed(knob: Knob, text: str) -> Value:
    """None and tuples must be in the list, or they would be written as strings."""
    if not isinstance(setting := as_setting(text), str):
        if as_value(setting) in knob.unquoted:
            return as_value(setting)
        raise UserError(f"add {text} to the mark of {knob.name} first", knob.path, knob.line)
    for listed in knob.values:
        if listed not in knob.unquoted and not isinstance(listed, bool):
            return type(listed)(text)
    raise ValueError(text)
