"""Times that an author quotes in a header or a note. They are shown and searched, and are never evidence."""

import re
from dataclasses import dataclass

_TIME = re.compile(
    r"(?<![\w.,])(?:[0-9]{1,9}[.,]){0,3}[0-9]{1,9}[ \u00a0]?(?:[\u00b5\u03bcunm]s(?:ec)?|microseconds?)\b"
)
_MOST_CLAIMS, _WIDTH = 40, 200


@dataclass(frozen=True)
class Claim:
    times: list[str]  # as written, since nothing says what they measure
    text: str  # the line that holds them
    source: str  # `header` or `note`


def claims_in(text: str, source: str) -> list[Claim]:
    claims = []
    for line in text.split("\n") if _TIME.search(text) else ():
        if first := _TIME.search(line):
            start = max(first.start() - _WIDTH // 2, 0) if len(line) > _WIDTH else 0
            shown = line[start : start + _WIDTH]
            claims.append(Claim(_TIME.findall(shown), " ".join(shown.split()).strip("#/ "), source))
    return claims[:_MOST_CLAIMS]


def with_plain_units(text: str) -> str:
    """For searching, in which `9.7 µs`, `9.7μs` and `9.7us` are one word."""
    text = text.lower().replace("\u00b5", "u").replace("\u03bc", "u")
    return re.sub(r"(?<=[0-9])[ \u00a0](?=[unm]s\b)", "", text)
