"""Saying how far a check without the card got on each case."""

from collections.abc import Sequence

from harness.checking.check import CheckedCase
from harness.cli.output import names_by
from harness.targets.emulated import CardlessResult

_WORDS = {
    "ok": "Answer verified on the CPU",
    "compiled": "Compiled, but the answer was not checked",
    "not_emulated": "Could not check",
}


def coverage(cases: Sequence[CheckedCase] | Sequence[CardlessResult]) -> list[str]:
    reached = [(words, tried.case) for key, words in _WORDS.items() for tried in cases if tried.status == key]
    calls = [(f"Plain torch stood in for {call}", tried.case) for tried in cases for call in tried.stood_in]
    unseen = {name: None for tried in cases if tried.status in _WORDS for name in tried.unseen}
    lines = [f"{words}: {names}." for words, names in names_by(reached + calls).items()]
    return lines + [f"Never compiled: {', '.join(unseen)}."] * bool(unseen)
