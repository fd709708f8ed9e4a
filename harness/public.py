"""What a command returns: the engine's own record, from which both the text and the JSON are printed."""

import dataclasses
import functools
import inspect
import json
from typing import Any, TypeVar

T = TypeVar("T")


class Record:
    """A dataclass. Its JSON has its fields, except those with `repr=False`, and its `computed` properties."""

    def __init_subclass__(cls) -> None:
        for name in ("__repr__", "__eq__"):  # or `dataclass` would write its own, from the fields alone
            setattr(cls, name, getattr(Record, name))

    def __repr__(self) -> str:
        keys = ", ".join(f"{key}={value!r}" for key, value in _plain(self).items())
        return f"{type(self).__name__}({keys})"

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and bool(_plain(self) == _plain(other))

    def to_json(self) -> dict[str, Any]:
        """The document that the command prints with `--json`."""
        document: dict[str, Any] = json.loads(json.dumps(self, default=_plain))
        return document


class computed(functools.cached_property[T]):
    """A property that is also a key of the JSON."""


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(kind := type(value)):
        return {key: getattr(value, key) for key in _keys(kind)}
    return str(value)  # a path or a time


@functools.cache
def _keys(kind: type) -> list[str]:
    properties = inspect.getmembers(kind, lambda member: isinstance(member, computed))
    return [*(field.name for field in dataclasses.fields(kind) if field.repr), *dict(properties)]
