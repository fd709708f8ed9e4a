"""The arguments that narrow a history."""

import argparse
import re
from datetime import UTC, date, datetime, timedelta

from harness.api.history import Filters
from harness.cli.arguments import shapes_of
from harness.history.period import Period

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", metavar="NAME", help="any part of its name; default: this machine's, else the last used")
    add("--shape", action="append", metavar="S2,S5|all", help="default: all")
    add("--since", type=_start, metavar="WHEN", help="2026-03-01, 2026-03-01T14:00 (UTC), or an age: 12h, 3d")
    add("--until", type=_end, metavar="WHEN", help="likewise; a date includes its whole day")


def filters_of(args: argparse.Namespace) -> Filters:
    return Filters(args.device, shapes_of(args), Period(args.since, args.until))


def _start(text: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+\.?\d*)\s*([mhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        forms = "2026-03-01, 2026-03-01T14:00 or an age such as 12h or 3d"
        raise argparse.ArgumentTypeError(f"{text!r} is not a time; write {forms}") from None


def _end(text: str) -> datetime:
    try:
        date.fromisoformat(text.strip())
        return _start(text) + timedelta(days=1)
    except (ValueError, OverflowError):
        return _start(text)
