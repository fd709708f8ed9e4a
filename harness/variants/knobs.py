"""Knobs: literals marked `# tune:` in Python, or `// tune:` in C-family text."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import UserError
from harness.records import Config, Value
from harness.source.text import PythonText, without_c_comments
from harness.variants.additions import SLICE, find_addition
from harness.variants.constraints import Constraint
from harness.variants.literals import (
    NONE,
    Language,
    Setting,
    as_setting,
    as_value,
    marked_literal,
    parse_literal,
)
from harness.variants.marks import (
    HEX,
    MAX_LISTED,
    Clause,
    clauses,
    comments_on_tuning,
    refuse_commas_in_numbers,
    refuse_lost_sign,
)

MAX_LISTED_IN_VARIANT = 1_000_000
MAX_MARKS = 10_000
_MOST_SHOWN_VALUES = 1_000


@dataclass(frozen=True)
class Knob:
    """A mark that names several shapes gives one of these for each, all at the same place."""

    name: str
    values: Sequence[Value]  # the default among them
    default: Value
    shape: str | None  # the one shape it applies to, if it is tied
    language: Language
    path: Path
    line: int
    start: int  # where its literal stands in the file's text
    written: str
    in_hex: Sequence[str] = ()  # the values that the mark writes so
    needs_brackets: bool = False  # around a negative value, as in `n - (-1)` or `(-2) ** n`
    lists_default: bool = True  # or else the default is a value only because it is written
    unquoted: Sequence[str] = ()  # the values that are the text of None or of a tuple, and no string
    frame: str = ""  # the text around the value, if it is an argument that None leaves out
    formula: str = ""  # of other knobs, if it only follows them

    @property
    def place(self) -> tuple[Path, int, str]:
        return self.path, self.start, self.frame

    @property
    def spelled(self) -> str:
        values = self.values
        return f"{values[0]}..{values[-1]}" if isinstance(values, range) else ",".join(map(str, values))

    @property
    def listed(self) -> list[Setting] | str:
        """Its values as Python has them, or as text if they are very many."""
        return (
            list(map(self.setting, self.values)) if len(self.values) <= _MOST_SHOWN_VALUES else self.spelled
        )

    def value_in(self, config: Config) -> Value:
        if not self.formula:
            return config.get(self.name, self.default)
        return Constraint.parse(self.formula, self.path, self.line).value(config)

    def setting(self, value: Value) -> Setting:
        """The value as Python has it."""
        return as_setting(value) if isinstance(value, str) and value in self.unquoted else value

    def spell(self, value: Value) -> str:
        """The value as a literal of the knob's language."""
        text = self._plain(value)
        if type(value) is int and (self.in_hex or HEX.match(self.written)) and not self.frame:
            listed = filter(HEX.match, (self.written, *self.in_hex))
            text = next((spelt for spelt in listed if int(spelt, 16) == value), text)
        return f"({text})" if self.needs_brackets and text.startswith("-") else text

    def meaning(self, value: Value) -> str:
        """The same text for every spelling that means the same. In C, a large hex literal is unsigned."""
        if self.language == "c" and type(value) is int and abs(value) >= 2**31:
            return self.spell(value).lower()
        return self._plain(value)

    def _plain(self, value: Value) -> str:
        if not self.frame:
            return self._literal(value)
        if self.setting(value) is None:
            return ""
        return (
            SLICE.format(value, int(value) + 1)
            if self.frame == SLICE
            else self.frame.format(self._literal(value))
        )

    def _literal(self, value: Value) -> str:
        if value in self.unquoted:
            if value == NONE or not self.written.startswith(("[", "{")):
                return str(value)
            return f"{self.written[0]}{str(value)[1:-1]}{self.written[-1]}"
        if self.language == "c" and self.written.startswith("'"):
            return f"'{value}'"
        if type(value) is type(self.default) is int:  # the usual case, at a fraction of the cost
            return repr(value)
        if isinstance(value, str) or (isinstance(value, bool) and self.language == "c"):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(self.default, float) and not isinstance(value, bool):
            return repr(float(value))  # in C, `2f` would not compile
        return repr(value)


def find_knobs(text: str, path: Path, language: Language, earlier: Sequence[Knob] = ()) -> list[Knob]:
    """The knobs of one file, in the order of their marks. Those of Python text include its embedded C.

    `earlier` are the knobs of the variant's other files, which count towards the limits.
    """
    knobs: list[Knob] = []
    line, counted, listed = 1, 0, sum(_listed(knob.values) for knob in earlier)
    module = functools.cache(lambda: PythonText(text, path))
    for token, inner, start in comments_on_tuning(text, language):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        line_start = max(text.rfind("\n", start, token.start()) + 1, start)
        code = text[line_start : token.start()]
        code = without_c_comments(code) if inner == "c" else code
        place = Knob("", (), 0, None, inner, path, line, line_start, "")
        try:
            found = [
                replace(knob, shape=shape)
                for clause in clauses(code, token["comment"])
                for knob in [_added(clause, module, place) if clause.adds else _written(clause, code, place)]
                for shape in clause.shapes or [None]
            ]
            _refuse_overlaps(found)
        except ValueError as error:
            raise UserError(f"malformed knob: {error}", path, line) from None
        knobs += found
        listed += sum(_listed(knob.values) for knob in found)
        if listed > MAX_LISTED_IN_VARIANT:
            cause = f"lists more than the limit of {MAX_LISTED_IN_VARIANT:,} values; shorten the lists"
            raise UserError(cause, path, line)
        if len(earlier) + len(knobs) > MAX_MARKS:
            raise UserError(f"has more than the limit of {MAX_MARKS:,} knobs; tune fewer at once", path, line)
    return knobs


def _listed(values: Sequence[Value]) -> int:
    return 0 if isinstance(values, range) else len(values)


def _written(clause: Clause, code: str, place: Knob) -> Knob:
    listed = [item for item in clause.items if not isinstance(item, range)]
    (start, end), name = marked_literal(code, clause.name, clause.nth, listed, place.language)
    written, after = code[start:end], code[end:].lstrip()
    needs_brackets = code[:start].endswith("-") or (after.startswith("**") and written[0] != "-")
    knob = replace(
        place, name=name, start=place.start + start, written=written, needs_brackets=needs_brackets
    )
    knob = _with_values(knob, clause, parse_literal(written))
    refuse_lost_sign(code[:start], written, clause.text)
    return knob


def _added(clause: Clause, module: Callable[[], PythonText], place: Knob) -> Knob:
    if place.language != "python" or clause.formula or not clause.name:
        raise ValueError("`+` adds a keyword argument to a Python call, as in `tune +num_warps: 2, 8`")
    start, frame, written, default = find_addition(module(), place.line, clause.name)
    knob = replace(place, name=clause.name, start=start, written=written, frame=frame)
    knob = _with_values(knob, clause, parse_literal(default))
    listed = knob.values[:1] if isinstance(knob.values, range) else knob.values
    if frame == SLICE and not all(value == NONE or (type(value) is int and value >= 0) for value in listed):
        raise ValueError(f"the values of {knob.name} are places in the list, as in `0..3`")
    return knob


def _refuse_overlaps(knobs: list[Knob]) -> None:
    """One literal may have a list for each shape, but no shape may have two."""
    seen: dict[int, list[Knob]] = {}
    for knob in filter(lambda knob: knob.written, knobs):
        for other in seen.setdefault(knob.start, []):
            if None in (knob.shape, other.shape) or knob.shape == other.shape:
                raise ValueError(
                    f"{other.name} and {knob.name} both mean `{knob.written:.80}`; "
                    f"say which literal each is, as in `{other.name}@1` and `{knob.name}@2`"
                )
        seen[knob.start].append(knob)
    spans = sorted({(knob.start, knob.start + len(knob.written)) for knob in knobs if knob.written})
    if any(start < end for (_, end), (start, _) in itertools.pairwise(spans)):
        raise ValueError("one knob is a part of another's tuple; tune the tuple or its parts")


def _with_values(knob: Knob, clause: Clause, written: Setting) -> Knob:
    default, items = as_value(written), clause.items
    if clause.formula:
        if type(written) not in (int, float):
            raise ValueError(f"only a number can follow other knobs, and `{knob.written:.80}` is not one")
        return replace(knob, values=(default,), default=default, formula=clause.formula)
    if not any(isinstance(item, str | tuple) for item in items):
        refuse_commas_in_numbers(clause.text, default)
    if len(items) == 1 and isinstance(items[0], range) and type(default) is int and default in items[0]:
        return replace(knob, values=items[0], default=default)
    if sum(len(item) if isinstance(item, range) else 1 for item in items) > MAX_LISTED:
        raise ValueError(f"a range of over {MAX_LISTED:,} values must stand alone and hold the written value")
    settings = [setting for item in items for setting in (item if isinstance(item, range) else [item])]
    unquoted = dict.fromkeys(
        repr(setting) for setting in (*settings, written) if setting is None or isinstance(setting, tuple)
    )
    _refuse_unwritable(settings, written, knob.language)
    if twice := unquoted.keys() & {setting for setting in (*settings, written) if isinstance(setting, str)}:
        raise ValueError(f"{min(twice):.80} is a value both with quotes and without; keep one")
    values = list(map(as_value, settings))
    if isinstance(default, float):  # or a value's spelling, and so its hash, would move with the default
        values = [float(value) if type(value) is int else value for value in values]
    # `1`, `1.0` and `True` are one value to Python, and the written spelling stands for them all.
    distinct = dict.fromkeys(default if value == default else value for value in [*values, default])
    return replace(
        knob,
        values=tuple(distinct),
        default=default,
        in_hex=tuple(clause.in_hex),
        lists_default=default in values,
        unquoted=tuple(unquoted),
    )


def _refuse_unwritable(settings: Sequence[Setting], written: Setting, language: Language) -> None:
    strings = [setting for setting in settings if isinstance(setting, str)]
    if isinstance(written, str) and not strings and None not in settings:
        raise ValueError(
            f"the last literal on the line is {written!r:.80}, but no value is a string; quote them"
        )
    if language != "c":
        return
    if any(re.search(r"""["'\\{}\x00-\x1f]""", value) for value in strings):
        raise ValueError("a string value in C-family text cannot hold quotes, braces or backslashes")
    parts = [part for setting in settings if isinstance(setting, tuple) for part in setting]
    if None in settings or not all(type(part) in (int, float) for part in parts):
        raise ValueError("C-family text has no None, and its tuples hold only numbers")
