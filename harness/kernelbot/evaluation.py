"""What passes between the judge and a problem's evaluator: the cases file in, and the log out."""

from collections.abc import Iterable
from typing import Any

from harness.records import Shape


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
