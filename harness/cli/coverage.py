"""Saying how far a check without the card got on each case."""

from collections.abc import Sequence

from harness.checking.check import CheckedCase
from harness.submit.without_card import CardlessResult

_WORDS = {
    "ok": "Answer verified on the CPU",
    "compiled": "Compiled, but the answer was not checked",
    "not_emulated": "Could not check",
}


def coverage(cases: Sequence[CheckedCase] | Sequence[CardlessResult]) -> list[str]:
    groups = {words: [tried.case for tried in cases if tried.status == key] for key, words in _WORDS.items()}
    for tried in cases:
        for call in tried.stood_in:
            groups.setdefault(f"Plain torch stood in for {call}", []).append(tried.case)
    return [f"{words}: {', '.join(dict.fromkeys(names))}." for words, names in groups.items() if names]
