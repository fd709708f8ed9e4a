"""What each column of a user's table holds, by its heading."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from harness.importer.durations import UNIT, power_of
from harness.importer.outcomes import Kind, kind_of
from harness.records import Problem, Shape
from harness.results.rows import WHOLE

_ROLES = {
    "variant": "variant|variant name|file|file name|filename|submission|kernel|name|version|experiment|id",
    "shape": "shape|case|spec|size",
    "device": "device|gpu",
    "date": "date|timestamp",
    **{name: name for name in ("mode", "config", "code", "current", "evidence", "stage", "protocol")},
}
_TIME = re.compile(r"\b(?:time|latency|runtime|duration|mean|avg|average|median|bench(?:mark)?|ranked)\b")
_SCORE = re.compile(r"\b(?:score|geomean|geom? mean|geometric mean)\b")
_RANKED = re.compile(r"\b(?:ranked|leaderboard)\b")
OTHER_FIGURES = r"speed.?ups?|ratios?|[gtp]flops?|[kmgt]i?b.s|bandwidth|throughput|delta|saved|savings?"
_NO_TIME = re.compile(
    rf"\b(?:vs|err|error|std|stdev|change|diff|gain|build|compile|reference|ref|target|{OTHER_FIGURES})\b"
)
_UNIT = re.compile(rf"(?<![^\W_])(?:in )?({UNIT})(?![^\W_])")
_ARGUMENT = re.compile(r"([a-z_]\w*+)\s*+[=:]\s*+([\w.+-]++)")
_SIZES = re.compile(r"\(?[0-9]++(?:\s*+[x×,]\s*+[0-9]++)*+\)?")


class TimeColumn(NamedTuple):
    number: int
    heading: str
    shape: Shape | None  # None if each row names its own
    power: int | None  # of ten, from its unit to µs; None if the heading has no unit
    is_ranked: bool


class Layout(NamedTuple):
    roles: dict[str, list[int]]
    arguments: dict[str, int]  # the columns that are named after the shape's arguments
    times: list[TimeColumn]
    others: dict[int, Kind]  # any of which may say that a row failed
    doubts: list[str]

    @property
    def recognised(self) -> int:
        return len(self.roles) + len(self.arguments) + len(self.times) + len(self.doubts)


def layout_of(headings: Sequence[str], problem: Problem, usual_power: int | None = None) -> Layout:
    layout, arguments = Layout({}, {}, [], {}, []), {name.lower(): name for name in problem.shapes[0].args}
    for number, heading in enumerate(headings):
        lowered = heading.lower()
        words = " ".join(re.findall(r"[^\W_]+", lowered))
        unit = _UNIT.search(lowered)
        power, is_ranked = power_of(unit[1]) if unit else usual_power, bool(_RANKED.search(words))
        subject = _TIME.sub("", _UNIT.sub("", lowered).replace("_", " ")).strip(" ()[]/,")
        if lowered in arguments:
            layout.arguments[arguments[lowered]] = number
        elif role := next((role for role, names in _ROLES.items() if re.fullmatch(names, words)), None):
            layout.roles.setdefault(role, []).append(number)
        elif _NO_TIME.search(words) or (not unit and kind_of(heading) in ("passed", "failed", "status")):
            layout.others[number] = kind_of(heading)
        elif _SCORE.search(words):
            layout.times.append(TimeColumn(number, heading, WHOLE, power, is_ranked))
        elif not subject.isdecimal() and (shapes := shapes_called(subject, problem)):
            if len(shapes) == 1:
                layout.times.append(TimeColumn(number, heading, shapes[0], power, is_ranked))
            else:
                layout.doubts.append(f"`{heading}` could be {' or '.join(map(str, shapes))}; write its name")
        elif unit or _TIME.search(words):
            layout.times.append(TimeColumn(number, heading, None, power, is_ranked))
        else:
            layout.others[number] = kind_of(heading)
    return layout


def shapes_called(text: str, problem: Problem) -> list[Shape]:
    """Those that fit `S2`, `score`, some arguments such as `M=16, K=7168`, or `16x2112x7168`."""
    text = text.lower().strip()
    if _SCORE.fullmatch(text):
        return [WHOLE]
    if named := [shape for shape in problem.shapes if shape.name.lower() == text.partition(" (")[0]]:
        return named
    given = dict(_ARGUMENT.findall(text))
    written = Counter(re.findall(r"[0-9]+", text) if _SIZES.fullmatch(text) else ())
    fitting: dict[str, Shape] = {}
    partly: dict[str, Shape] = {}
    for shape in problem.shapes:
        args = {name.lower(): str(value).lower() for name, value in shape.args.items()}
        # The judge, task.yml and people each order the arguments in their own way.
        sizes = Counter(value for name, value in args.items() if name != "seed")
        if (written and written == sizes) or (given and given.items() <= args.items()):
            fitting.setdefault(shape.key, shape)
        elif written.total() > 1 and written < sizes:
            partly.setdefault(shape.key, shape)
    # Sizes alone mean the plain case, and not those with a further argument, such as `case: mixed`.
    fewest = min((len(shape.args) for shape in partly.values()), default=0)
    return list(fitting.values()) or [shape for shape in partly.values() if len(shape.args) == fewest]
