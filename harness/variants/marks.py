"""The grammar of a `tune` mark: one clause for each knob, with its shapes, name and values."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.records import Value
from harness.source.text import C_TOKEN, PYTHON_TOKEN, holds_c
from harness.variants.literals import BOOLEAN, NUMBER, STRING, TUPLE, Language, Setting, parse_literal

MAX_RANGE = 2**62
MAX_LISTED = 100_000  # of one knob; a range that stands alone is never listed
MAX_CLAUSES = 500  # on one line

HEX = re.compile(r"-?0[xX]")
_INTEGER = r"[+-]?\d[\d_]*+"
_TIGHT_DIGITS = re.compile(r"(?<![\w.])(?<!\d,)\d++(?:,\d++)++(?![\w.])")
_ITEM = re.compile(
    rf"""\s*+(?: (?P<low>{_INTEGER})\s*+\.\.\s*+(?P<high>{_INTEGER})
               | (?P<text>{STRING}|{BOOLEAN}|None\b|{TUPLE}) | (?P<number>[+-]?(?:{NUMBER}))[uUlLfF]{{0,3}} )
         \s*+(?:,|$|(?=\#|//|;))""",
    re.VERBOSE,
)
_END_OF_LIST = re.compile(r"\s*+(?=$|#|//|;)")
_FORMULA = re.compile(r"\s*+=(?P<formula>[^;#]*+)")
_LABEL = (
    r"(?:\s*+(?P<shapes>[Ss]\d++\b(?:[\s,]++[Ss]\d++\b)*+))?"
    r"(?:\s*+(?P<adds>\+)?(?P<name>[^\W\d]\w*+)(?:@(?P<nth>[1-9]\d{0,3}))?)?\s*+:"
)
_MARK = re.compile(rf"(?:#|//)\s*+(?P<word>(?i:tune))\b{_LABEL}")
_NEXT_CLAUSE = re.compile(rf";(?:\s*+(?P<word>(?i:tune))\b)?{_LABEL}")
_PROSE = re.compile(r"\s*+(?![Tt]rue\b|[Ff]alse\b)[^\W\d]\w*+\s++\w")  # as in `tune later: try 128`
_NEAR_MISSES = {
    re.compile(r"(?:#|//)\s*+tune(?:\s++S\d++)?[\s=]++-?\d++\s*+(?:,|\.\.)"): (
        "a colon must follow `tune`, as in `tune: 16, 32`"
    ),
    re.compile(r"(?:#|//)\s*+tune\s++S\d++\s*+[/+.-]++\s*+S\d"): (
        "list the shapes with commas, as in `tune S3,S4: 1, 2`"
    ),
    re.compile(r"^/\*\s*+tune\b[\w\s]{0,80}:"): "write the mark as a line comment, as in `// tune: 16, 32`",
}


@dataclass
class Clause:
    shapes: tuple[str, ...]
    name: str | None
    nth: int | None  # which of the literals that it could mean
    adds: bool  # it means an argument that the call leaves out
    text: str = ""  # of its values
    items: list[Setting | range] = field(default_factory=list)
    in_hex: list[str] = field(default_factory=list)
    formula: str = ""  # in place of values


def comments_on_tuning(text: str, language: Language) -> Iterator[tuple[re.Match[str], Language, int]]:
    """Each comment that holds "tune", its language, and the earliest place its code can start."""
    # Knobs tend to stand at the top, so the rest of a file need not be read.
    last = text.encode("ascii", "replace").lower().rfind(b"tune")

    def scan(inner: Language, start: int, end: int) -> Iterator[tuple[re.Match[str], Language, int]]:
        for token in (PYTHON_TOKEN if inner == "python" else C_TOKEN).finditer(text, start, end):
            if token.start() > last:
                return
            if "tune" not in token[0].lower():
                continue
            if token["comment"]:
                yield token, inner, start
                start = token.end()
            elif inner == "python" and holds_c(token):
                yield from scan("c", *token.span("body"))

    return scan(language, 0, len(text)) if last >= 0 else iter(())


def written_marks(text: str) -> Iterator[tuple[re.Match[str], list[re.Match[str]]]]:
    """Each comment of a Python text that holds marks, with where they stand in it."""
    for token, _, _ in comments_on_tuning(text, "python"):
        marks = [
            mark
            for mark in _MARK.finditer(token[0])
            if _ITEM.match(token[0], mark.end()) or _FORMULA.match(token[0], mark.end())
        ]
        yield from [(token, marks)] if marks else []


def clauses(code: str, comment: str) -> list[Clause]:
    """Of the comment that follows this code. A clause that names no shape has those of the one before."""
    found: list[Clause] = []
    label = _first_mark(code, comment)
    while label:
        if len(found) >= MAX_CLAUSES:
            raise ValueError(f"the line has more than the limit of {MAX_CLAUSES} knobs; break it up")
        shapes = tuple(dict.fromkeys(re.findall(r"S\d+", (label["shapes"] or "").upper())))
        shapes = shapes if shapes or label["word"] else found[-1].shapes
        clause = Clause(shapes, label["name"], int(label["nth"] or 0) or None, bool(label["adds"]))
        end = _read_values(clause, comment, label.end())
        found.append(clause)
        label = _next_label(comment, end)
    return found


def _first_mark(code: str, comment: str) -> re.Match[str] | None:
    mark = None if comment.startswith("/*") else _MARK.search(comment)
    if not code.strip():
        if mark and mark.start() == 0 and _ITEM.match(comment, mark.end()):
            raise ValueError("the mark must stand on the same line as its literal")
        return None  # prose, or a knob that was commented out
    for pattern, remedy in _NEAR_MISSES.items():
        if pattern.search(comment, 0, mark.end() if mark else len(comment)):
            raise ValueError(remedy)
    is_prose = mark and mark["name"] and not mark["shapes"] and _PROSE.match(comment, mark.end())
    return None if is_prose else mark


def _next_label(comment: str, position: int) -> re.Match[str] | None:
    if label := _NEXT_CLAUSE.match(comment, position):
        return label
    if comment.startswith(";", position) and not _END_OF_LIST.match(comment, position + 1):
        rest = comment[position + 1 :].strip()
        raise ValueError(f"cannot read `{rest:.80}`; name the next knob, as in `tune BM: 16, 32; BN: 32, 64`")
    mark = _MARK.search(comment, position)
    return mark if mark and mark["name"] and _ITEM.match(comment, mark.end()) else None


def _read_values(clause: Clause, comment: str, start: int) -> int:
    """Fills in the clause, and returns where its values end."""
    if formula := _FORMULA.match(comment, start):
        clause.formula = formula["formula"].strip()
        if not clause.formula:
            raise ValueError("nothing follows `=`; name the knob to follow, as in `tune: = BLOCK`")
        return formula.end()
    position = start
    while not (end := _END_OF_LIST.match(comment, position)):
        item = _ITEM.match(comment, position)
        if not item:
            raise ValueError(
                f"cannot read `{comment[position:].strip():.80}`; list numbers, booleans, quoted strings, "
                "None or tuples with commas (`16, 32`), or give a range of integers (`1..8`)"
            )
        if len(clause.items) >= MAX_LISTED:
            raise ValueError(f"it lists more than the limit of {MAX_LISTED:,} values; give a range instead")
        position = item.end()
        if item["low"] is None:
            number = item["number"] or ""
            # `1,000` is refused later, once the written value can say what was meant.
            is_padded = comment[item.start() - 1] == "," and re.fullmatch(r"0\d\d", number)
            clause.items.append(int(number) if is_padded else parse_literal(item["text"] or number))
            clause.in_hex += [number] if HEX.match(number) else []
            continue
        low, high = parse_literal(item["low"]), parse_literal(item["high"])
        assert isinstance(low, int) and isinstance(high, int)
        if not 0 <= high - low < MAX_RANGE:
            raise ValueError(f"the range {low}..{high} is empty or too long; write low..high")
        clause.items.append(range(low, high + 1))
    if not clause.items:
        raise ValueError("no values follow `tune:`; list some, as in `tune: 16, 32`")
    clause.text = comment[start:position]
    return end.end()


def refuse_lost_sign(before: str, written: str, listed: str) -> None:
    """In `(int)-16` or `n -16`, the minus may be the value's own, as a mark of negative values suggests."""
    items = listed.strip(", \t").split(",")
    if before.rstrip().endswith("-") and written[0] != "-" and all(item.strip()[:1] == "-" for item in items):
        cause = f"the minus before {written:.80} may be a sign or a subtraction"
        raise ValueError(f"{cause}; write `(-{written:.80})` for a sign, or list {written:.80} too")


def refuse_commas_in_numbers(listed: str, default: Value) -> None:
    """`1,000` and `0,5` are how many people write one number, while `64,128` is two."""
    if isinstance(default, str):
        return
    is_spaced = bool(re.search(r",\s+\S", listed))
    for run in _TIGHT_DIGITS.finditer(listed):
        parts = run[0].split(",")
        if len(run[0]) > 30:
            continue
        is_thousands = len(parts[0]) <= 3 and all(len(part) == 3 for part in parts[1:])
        may_be_decimal = isinstance(default, float) and len(parts) == 2
        joined = float(("" if is_thousands else ".").join(parts)) if is_thousands or may_be_decimal else 0

        def distance(number: float) -> float:
            return abs(math.log((number + 0.1) / (abs(default) + 0.1)))

        is_nearer = distance(joined) < max(distance(int(part)) for part in parts) and default not in [
            *map(int, parts)
        ]
        if joined and (is_spaced or is_nearer or any(len(part) > 1 and part[0] == "0" for part in parts)):
            raise ValueError(
                f"`{run[0]}` may be one number or several; write `{joined:.15g}` or `{', '.join(parts)}`"
            )
