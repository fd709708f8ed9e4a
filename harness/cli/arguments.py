"""The arguments that several commands share, and their types."""

import argparse
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn

from harness.errors import UserError
from harness.records import CLUSTER, RENTAL_S

_SECONDS_PER_UNIT = {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "": 1}
_DURATION_PART = r"(\d+\.?\d*|\.\d+)\s*(ms|sec|min|s|m|h|$)\s*"
_LONGEST_S = 20 * 86_400
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def add_common_arguments(parser: argparse.ArgumentParser, inherited: bool = False) -> None:
    """They may come before the command or after it, so a command's copies must not reset them."""
    unset = argparse.SUPPRESS if inherited else None
    add = parser.add_argument
    add(
        "--workspace",
        type=Path,
        metavar="DIR",
        default=unset,
        help="default: the nearest folder with submissions/",
    )
    add("--problem", metavar="NAME|PATH", default=unset, help="default: the only one, or the configured one")
    add("--json", action="store_true", default=unset, help="print one JSON document on stdout")


def add_target_arguments(parser: argparse.ArgumentParser, targets: Sequence[str]) -> None:
    where = "where to run; auto is the local GPUs, else the CPU"
    parser.add_argument("--target", choices=targets, default="auto", help=where)
    add_limit_arguments(parser)
    add_devices_argument(parser)
    if CLUSTER in targets:
        parser.add_argument("--scheduler", metavar="ADDRESS", help="of the cluster, such as 127.0.0.1:8786")
        add_tls_argument(parser)
        add = parser.add_argument
        add("--host", metavar="H", help="for --target ssh: any name that `ssh` takes")
        add(
            "--python", metavar="PATH", help="that host's Python with torch; default: the first that is found"
        )
        add("--gpu", metavar="G", help="KernelBot's name for a GPU: the judge's, or the one to rent")
        add("--max-time", type=duration, default=RENTAL_S, metavar="30m", help="the most that is rented")
        add("--yes", "-y", action="store_true", help="spend quota or money without asking")


def add_devices_argument(parser: argparse.ArgumentParser) -> None:
    which = "GPUs by index or by a word of their name; default: all"
    parser.add_argument("--devices", type=words, default=(), metavar="0,2|NAME", help=which)


def add_tls_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tls", type=Path, metavar="FILE", help="the cluster's key and certificate")


def add_limit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--jobs",
        type=at_least(1),
        metavar="N",
        help="candidates to build at once; default: one for each core",
    )
    add("--timeout", type=duration, default=60.0, metavar="60s", help="limit on running one candidate")
    add(
        "--build-timeout", type=duration, default=900.0, metavar="15m", help="limit on building one candidate"
    )


def duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `5m` or `1h30m`."""
    text = text.strip().lower()
    parts = re.findall(_DURATION_PART, text) if re.fullmatch(f"(?:{_DURATION_PART}){{1,4}}", text) else []
    seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts)
    if not 0 < seconds <= _LONGEST_S:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 5m or 1h30m (up to 480h)")
    return seconds


def words(text: str) -> tuple[str, ...]:
    if not all(parts := tuple(part.strip() for part in text.split(","))):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0,2")
    return parts


def knob_setting(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not equals:
        raise UserError(f"--set takes KNOB=VALUE, not {written!r}")
    return name.strip(), value.strip()


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", metavar="NAME", help="any part of its name; default: this machine's, else the last used")
    add("--shape", action="append", metavar="S2,S5|all", help="default: all")
    add("--since", type=_start, metavar="WHEN", help="2026-03-01, 2026-03-01T14:00 (UTC), or an age: 12h, 3d")
    add("--until", type=_end, metavar="WHEN", help="likewise; a date includes its whole day")


def filters_of(args: argparse.Namespace) -> dict[str, Any]:
    return {"shapes": args.shape, "device": args.device, "since": args.since, "until": args.until}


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
