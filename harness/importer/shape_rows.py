"""The figures in a printed shape row: `⏱ 10.2 ± 0.01 µs`, then `⚡ 10.0 µs 🐌 10.6 µs`."""

import re
from decimal import Decimal

from harness.kernelbot.log import CaseResult, Spec

_NUMBER = r"([0-9]{1,12}+(?:\.[0-9]{1,20}+)?(?:e-[0-9]{1,2})?)"
_UNIT = r" ?((?i:[n\u00b5\u03bcum]s))\b"
_MEAN = re.compile(rf"⏱ ?{_NUMBER}(?: ?(?:±|\+/?-) ?{_NUMBER})?{_UNIT}")
_EXTREMES = re.compile(rf"⚡ ?{_NUMBER}{_UNIT} ?🐌 ?{_NUMBER}{_UNIT}")
_POWER = {"ns": -3, "ms": 3}


def read_mean(spec: Spec, text: str) -> CaseResult | None:
    if not (found := _MEAN.match(text)) or not Decimal(found[1]):
        return None
    mean, err, unit = found.groups()
    half_step = Decimal(5).scaleb(int(Decimal(mean).as_tuple().exponent) - 1)
    return CaseResult(
        spec,
        "ok",
        mean_us=_microseconds(mean, unit),
        err_us=_microseconds(err or "0", unit),  # the judge leaves out an error of zero
        rounding_us=_microseconds(half_step, unit),
    )


def read_extremes(text: str) -> tuple[float, float] | None:
    """The best and the worst. Each has a unit of its own."""
    found = _EXTREMES.search(text)
    return (_microseconds(found[1], found[2]), _microseconds(found[3], found[4])) if found else None


def _microseconds(figure: str | Decimal, unit: str) -> float:
    return float(Decimal(figure).scaleb(_POWER.get(unit.lower(), 0)))
