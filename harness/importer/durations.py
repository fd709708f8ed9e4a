"""Times as people write them: `12.5`, `12,5 µs`, `1,204.5 ns`. A doubt is never guessed away."""

import re
from collections.abc import Iterable
from decimal import Decimal

from harness.errors import UserError

_POWERS = {"n": -3, "u": 0, "\u03bc": 0, "m": 3, "nano": -3, "micro": 0, "milli": 3, "": 6}
UNIT = r"(?:nano|micro|milli|[nu\u00b5\u03bcm])?s(?:ec(?:ond)?s?)?"
_GAP = r"[ \u00a0\u202f'\u2019]"
_DURATION = re.compile(
    rf"\+?(?P<number>(?:[0-9]{{1,3}}(?:{_GAP}[0-9]{{3}})++)?[0-9.,]{{0,40}})(?:e(?P<exponent>[-+]?[0-9]{{1,2}}))?"
    rf"\s*+(?:(?:±|\+/-)\s*+[0-9.,]++\s*+)?(?P<unit>{UNIT})?"
)
_MAY_BE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_STATED = re.compile(
    rf"\b(?:tim(?:e|ing)s|latenc(?:y|ies)|results|numbers|values|figures|units?)"
    rf"\W{{0,3}}(?:are )?(?:in |\(|: )({UNIT})\b"
)
_OTHER = {".": ",", ",": "."}


def power_of(unit: str) -> int:
    """Of ten, from that unit to microseconds."""
    return _POWERS[re.sub(r"s(?:ec(?:ond)?s?)?$", "", unit.casefold())]


def stated_power(text: str) -> int | None:
    """Of the unit that it gives for all its times, as in `All timings in µs`, if it gives just one."""
    powers = set(map(power_of, _STATED.findall(text.lower())))
    return powers.pop() if len(powers) == 1 else None


def looks_like_duration(cell: str) -> bool:
    return bool((found := _DURATION.fullmatch(cell.lower())) and re.search("[0-9]", found["number"]))


def has_unit(cell: str) -> bool:
    return bool((found := _DURATION.fullmatch(cell.lower())) and found["unit"])


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that some cell shows to be one. `12,5` does, and `1,250` does not."""
    durations = filter(None, (_DURATION.fullmatch(cell.lower()) for cell in cells))
    return set(filter(None, map(_certain_mark, durations)))


def read_duration(cell: str, power: int | None, marks: set[str], dot_is_decimal: bool) -> tuple[float, float]:
    """As `in_microseconds` gives it. `power` is that of the heading's unit."""
    if not (found := _DURATION.fullmatch(cell.lower())) or not looks_like_duration(cell):
        raise UserError(f"{cell[:40]!r} is not a time; write it like 12.5 µs")
    if (power := power_of(found["unit"]) if found["unit"] else power) is None:
        raise UserError(f"{cell!r} has no unit; add one to it or to its heading, as in `time (µs)`")
    number, mark = re.sub(_GAP, "", found["number"]), _certain_mark(found)
    if not mark and _MAY_BE_THOUSANDS.fullmatch(number):
        mark = min(marks) if len(marks) == 1 else "." if "." in number and dot_is_decimal else ""
        if not mark:
            whole = number.replace(".", "").replace(",", "")
            raise UserError(f"{cell!r} could be {whole} or a fraction; write {whole} or {number}0")
    mark = mark or "."
    grouped = rf"[0-9]{{1,3}}(?:[{_OTHER[mark]}][0-9]{{3}})+"
    if not re.fullmatch(rf"(?:{grouped}|[0-9]*)(?:[{mark}][0-9]*)?", number):
        raise UserError(f"{cell!r} is not a number")
    plain = number.replace(_OTHER[mark], "").replace(mark, ".")
    time_us, rounding_us = in_microseconds(plain, power + int(found["exponent"] or 0))
    if not 0.001 <= time_us < 1e12:
        raise UserError(f"{cell!r} is {time_us:g} µs, which cannot be a kernel's time; check its unit")
    return time_us, rounding_us


def in_microseconds(number: str, power: int) -> tuple[float, float]:
    """And half the step that it was written to."""
    value = Decimal(number).scaleb(power)
    return float(value), float(Decimal(5).scaleb(int(value.as_tuple().exponent) - 1))


def _certain_mark(found: re.Match[str]) -> str:
    number = found["number"]
    marks = re.findall("[.,]", number)
    if not marks or (_MAY_BE_THOUSANDS.fullmatch(number) and not found["exponent"]):
        return ""
    return str(marks[-1] if marks.count(marks[-1]) == 1 else _OTHER[marks[-1]])
