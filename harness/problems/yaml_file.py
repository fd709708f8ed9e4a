"""A YAML mapping that remembers its lines, so that a complaint can point at one."""

import difflib
import re
from collections.abc import Collection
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


class YamlFile:
    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        text = read_text(path) if text is None else text
        if len(text) > MAX_LENGTH:
            raise UserError(f"is longer than the limit of {MAX_LENGTH // 2**10} KiB", path)
        try:
            # Editors and web pages bring in tabs and no-break spaces, which YAML refuses.
            spaced = re.sub("[\u00a0\u202f]", " ", text).expandtabs(_TAB)
            self._root: yaml.Node | None = yaml.compose(spaced, _ShallowLoader)
            self._inspect()
            content: Any = yaml.SafeLoader("").construct_document(self._root) if self._root else None
        except _TooDeepError as error:
            raise UserError(f"is nested deeper than the limit of {MAX_DEPTH}", path, error.args[0]) from None
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            opened = error.context_mark
            context = f" ({error.context}, from line {opened.line + 1})" if opened and error.context else ""
            context += f"; a tab counts as {_TAB} columns, so indent with spaces" if "\t" in text else ""
            raise UserError(
                f"is not valid YAML: {error.problem}{context}", path, mark.line + 1 if mark else None
            ) from None
        except yaml.reader.ReaderError as error:
            cause = "is not valid YAML: it holds a control character; remove it"
            raise UserError(cause, path, line_at(spaced, error.position)) from None
        except (ValueError, LookupError, AttributeError, OverflowError, TypeError) as error:
            # PyYAML lets these escape for values such as `2026-13-45` and `!!bool maybe`.
            raise UserError(
                f"is not valid YAML: cannot read a value ({error!s:.80}); quote it", path
            ) from None
        self._content: Any = {} if content is None else content
        if not isinstance(self._content, dict):
            raise UserError("must be a mapping of `key: value` lines", path, 1)

    def get(self, *keys: str | int, kind: type, default: Any = None) -> Any:
        """The value under the keys. Without a default, it must be there."""
        value = self._content
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else value[key] if value is not None else None
        label = ".".join(map(str, keys))
        if value is None:
            if default is None or (kind in (str, int) and self._is_blank(keys)):
                raise self.error(f"`{label}` is missing; it must be {_KIND_NAMES[kind]}", *keys)
            return default
        if isinstance(value, bool) or not isinstance(value, (int, float) if kind is float else kind):
            raise self.error(f"`{label}` must be {_KIND_NAMES[kind]}, not {value!r:.60}", *keys)
        return value

    def has(self, key: str, kind: type) -> bool:
        return isinstance(self._content.get(key), kind)

    def is_true(self, key: str) -> bool:
        return bool(self._content.get(key))

    def refuse_misspelt(self, wanted: str) -> None:
        """For a mapping that may hold keys we do not know, where a typo would pass for one."""
        if wanted not in self._content:
            keys = {str(key).lower(): str(key) for key in self._content}
            for close in difflib.get_close_matches(wanted, keys, n=1, cutoff=0.8):
                raise self.error(f"unknown key `{keys[close]}`; did you mean `{wanted}`?", keys[close])

    def refuse_unknown(self, known: Collection[str], *keys: str) -> None:
        for key in self.get(*keys, kind=dict, default={}):
            if key not in known:
                close = difflib.get_close_matches(str(key), known, n=1)
                remedy = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(known)}"
                raise self.error(f"unknown key `{key}`; {remedy}", *keys, key)

    def error(self, cause: str, *keys: str | int) -> UserError:
        """An error at the line of the deepest of the keys that exists."""
        node, line = self._root, 1
        for key in keys:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                node = node.value[key]
                line = node.start_mark.line + 1
            elif isinstance(node, yaml.MappingNode):
                for name, value in node.value:
                    if name.value == str(key):
                        node, line = value, name.start_mark.line + 1
                        break
        return UserError(cause, self.path, line)

    def _is_blank(self, keys: tuple[str | int, ...]) -> bool:
        """Whether the key is written with nothing after it, which is a slip, not a wish for the default."""
        parent = self.get(*keys[:-1], kind=object, default={})
        return isinstance(parent, dict) and keys[-1] in parent

    def _inspect(self) -> None:
        """Refuse a repeated key, which PyYAML would drop in silence, and aliases that explode."""
        pending, visited, characters = [(self._root, 0)] if self._root else [], 0, 0
        while pending:
            node, depth = pending.pop()
            visited += 1
            if depth > MAX_DEPTH or visited > MAX_VALUES:
                cause = f"is past the limits of {MAX_DEPTH} levels and {MAX_VALUES:,} values"
                raise UserError(cause, self.path, node.start_mark.line + 1)
            characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
            if characters > MAX_TEXT_BYTES:
                cause = f"its aliases expand past the limit of {MAX_TEXT_BYTES // 2**20} MiB"
                raise UserError(cause, self.path, node.start_mark.line + 1)
            if node.tag.endswith((":int", ":float")) and len(node.value) > 100:
                raise UserError("a number is too long; quote it", self.path, node.start_mark.line + 1)
            if isinstance(node, yaml.SequenceNode):
                pending += [(child, depth + 1) for child in node.value]
            elif isinstance(node, yaml.MappingNode):
                seen = set()
                for key, child in node.value:
                    if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                        if key.value in seen:
                            cause = f"`{key.value}` appears twice; keep one"
                            raise UserError(cause, self.path, key.start_mark.line + 1)
                        seen.add(key.value)
                    pending += [(key, depth + 1), (child, depth + 1)]


class _TooDeepError(Exception):
    """Its argument is the line."""


class _ShallowLoader(yaml.SafeLoader):
    """Stops as it scans: PyYAML's time grows with the square of the depth, and then its stack runs out."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            raise _TooDeepError(self.line + 1)
        super().fetch_more_tokens()
