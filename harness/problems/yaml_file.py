"""Values of a YAML file that know their place, so that a complaint can point at its line."""

import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UserError
from harness.files import MAX_TEXT_BYTES, line_at, read_text

MAX_LENGTH = 256 * 2**10
MAX_DEPTH = 32
_TAB = 4
MAX_VALUES = 100_000
_KIND_NAMES = {str: "text", int: "a whole number", float: "a number", list: "a list", dict: "a mapping"}


@dataclass(frozen=True)
class YamlValue:
    """`file["timing"]["samples"].get(int, 100)`. A key that is not there gives a value of None."""

    path: Path
    root: yaml.Node | None
    value: Any
    keys: tuple[str | int, ...] = ()
    is_written: bool = True
    first_line: int = 1

    def __getitem__(self, key: str) -> "YamlValue":
        mapping = self.get(dict, {})
        return replace(self, value=mapping.get(key), keys=(*self.keys, key), is_written=key in mapping)

    def __str__(self) -> str:
        return "" if self.value is None else str(self.value)

    def get(self, kind: type, default: Any = None) -> Any:
        """Without a default, it must be there."""
        if self.value is None:
            # A key with nothing after it is a slip, not a wish for the default.
            if default is None or (kind in (str, int) and self.is_written):
                raise self.error(f"`{self._label}` is missing; it must be {_KIND_NAMES[kind]}")
            return default
        if type(self.value) not in ((int, float) if kind is float else (kind,)):
            raise self.must_be(_KIND_NAMES[kind])
        return self.value

    def at_least(self, least: int, default: int) -> int:
        if (number := int(self.get(int, default))) < least:
            raise self.must_be(f"at least {least}")
        return number

    def choice(self, *choices: str) -> Any:
        """In any case. The first is the default."""
        if (word := self.get(str, choices[0]).lower()) not in choices:
            raise self.must_be(f"one of {', '.join(choices[:-1])} or {choices[-1]}")
        return word

    def elements(self) -> list["YamlValue"]:
        listed = enumerate(self.get(list, []))
        return [replace(self, value=value, keys=(*self.keys, index)) for index, value in listed]

    def texts(self) -> tuple[str, ...]:
        return tuple(element.get(str) for element in self.elements())

    def entries(self) -> dict[str, "YamlValue"]:
        return {key: self[key] for key in self.get(dict, {})}

    def refuse_unknown(self, known: Collection[str]) -> dict[str, "YamlValue"]:
        """Returns its entries."""
        for key, entry in (entries := self.entries()).items():
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                remedy = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(known)}"
                raise entry.error(f"unknown key `{key}`; {remedy}")
        return entries

    def refuse_misspelt(self, wanted: str) -> None:
        """For a mapping that may hold keys we do not know, where a typo would pass for one."""
        if wanted not in self.value:
            keys = {str(key).lower(): str(key) for key in self.value}
            for close in difflib.get_close_matches(wanted, keys, n=1, cutoff=0.8):
                raise self[keys[close]].error(f"unknown key `{keys[close]}`; did you mean `{wanted}`?")

    def must_be(self, what: str) -> UserError:
        return self.error(f"`{self._label}` must be {what}, not {self.value!r:.60}")

    def error(self, cause: str) -> UserError:
        """At the line of the deepest of its keys that exists."""
        node, line = self.root, self.first_line
        for key in self.keys:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                node = node.value[key]
                line = node.start_mark.line + 1
            elif isinstance(node, yaml.MappingNode):
                for name, value in node.value:
                    if name.value == str(key):
                        node, line = value, name.start_mark.line + 1
                        break
        return UserError(cause, self.path, line)

    @property
    def _label(self) -> str:
        return ".".join(map(str, self.keys))


def read_yaml(path: Path, text: str | None = None) -> YamlValue:
    """The file's mapping."""
    text = read_text(path) if text is None else text
    if len(text) > MAX_LENGTH:
        raise UserError(f"is longer than the limit of {MAX_LENGTH // 2**10} KiB", path)
    # Editors and web pages bring in tabs and no-break spaces, which YAML refuses.
    spaced = re.sub("[\u00a0\u202f]", " ", text).expandtabs(_TAB)
    try:
        if root := yaml.compose(spaced, _ShallowLoader):
            _inspect(root)
        content = root and yaml.SafeLoader("").construct_document(root)
    except UserError as error:
        raise UserError(error.cause, path, error.line) from None
    except yaml.MarkedYAMLError as error:
        opened = error.context_mark
        context = f" ({error.context}, from line {opened.line + 1})" if opened and error.context else ""
        context += f"; a tab counts as {_TAB} columns, so indent with spaces" if "\t" in text else ""
        line = mark.line + 1 if (mark := error.problem_mark or opened) else None
        raise UserError(f"is not valid YAML: {error.problem}{context}", path, line) from None
    except yaml.reader.ReaderError as error:
        cause = "is not valid YAML: it holds a control character; remove it"
        raise UserError(cause, path, line_at(spaced, error.position)) from None
    except (ValueError, LookupError, AttributeError, OverflowError, TypeError) as error:
        # PyYAML lets these escape for values such as `2026-13-45` and `!!bool maybe`.
        raise UserError(f"is not valid YAML: cannot read a value ({error!s:.80}); quote it", path) from None
    if not isinstance(content, dict | None):
        raise UserError("must be a mapping of `key: value` lines", path, 1)
    return YamlValue(path, root, content or {})


def _inspect(root: yaml.Node) -> None:
    """Refuse a repeated key, which PyYAML would drop in silence, and aliases that explode."""
    pending, visited, characters = [(root, 0)], 0, 0
    while pending:
        node, depth = pending.pop()
        visited, line = visited + 1, node.start_mark.line + 1
        if depth > MAX_DEPTH or visited > MAX_VALUES:
            raise UserError(f"is past the limits of {MAX_DEPTH} levels and {MAX_VALUES:,} values", line=line)
        characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if characters > MAX_TEXT_BYTES:
            raise UserError(f"its aliases expand past the limit of {MAX_TEXT_BYTES // 2**20} MiB", line=line)
        if node.tag.endswith((":int", ":float")) and len(node.value) > 100:
            raise UserError("a number is too long; quote it", line=line)
        if isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, child in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        cause = f"`{key.value}` appears twice; keep one"
                        raise UserError(cause, line=key.start_mark.line + 1)
                    seen.add(key.value)
                pending += [(key, depth + 1), (child, depth + 1)]


class _ShallowLoader(yaml.SafeLoader):
    """Stops as it scans: PyYAML's time grows with the square of the depth, and then its stack runs out."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            raise UserError(f"is nested deeper than the limit of {MAX_DEPTH}", line=self.line + 1)
        super().fetch_more_tokens()
