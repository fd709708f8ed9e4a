"""Saying how far a check without the card got on each case."""

from collections.abc import Sequence
from typing import Protocol

_WORDS = {
    "ok": "Answer verified on the CPU",
    "compiled": "Compiled, but the answer was not checked",
    "not_emulated": "Could not check",
}


class Case(Protocol):
    @property
    def case(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def stood_in(self) -> Sequence[str]: ...


def coverage(cases: Sequence[Case]) -> list[str]:
    groups = {words: [one.case for one in cases if one.status == status] for status, words in _WORDS.items()}
    for one in cases:
        for call in one.stood_in:
            groups.setdefault(f"Plain torch stood in for {call}", []).append(one.case)
    return [f"{words}: {', '.join(dict.fromkeys(names))}." for words, names in groups.items() if names]
