"""The arguments that several commands share, and their types."""

import argparse
import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from harness.errors import UserError
from harness.records import CLUSTER

_SECONDS_PER_UNIT = {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "": 1}
_DURATION_PART = r"(\d+\.?\d*|\.\d+)\s*(ms|sec|min|s|m|h|$)\s*"
_LONGEST_S = 20 * 86_400
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _declare(group: argparse._ActionsContainer, usage: str, summary: str, **settings: Any) -> None:
    """`usage` reads as in the help: `--yes -y` is a switch, and `--gpu G` or `variant V` takes a value."""
    names = usage.split()
    if len(names) > 1 and not names[-1].startswith("-"):
        settings["metavar"] = names.pop()
    elif "choices" not in settings:
        settings.setdefault("action", "store_true")
    group.add_argument(*names, help=summary, **settings)


class Parser(argparse.ArgumentParser):
    """An option is stored under the name of the API's argument, and if left out gets the API's default."""

    add = _declare

    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def section(self, title: str) -> Callable[..., None]:
        """An `add` for options that the help lists under this title."""
        return partial(_declare, self.add_argument_group(title))

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def add_common_arguments(parser: Parser, inherited: bool = False) -> None:
    """They may come before the command or after it, so a command's copies must not reset them."""
    add = partial(parser.add, default=argparse.SUPPRESS if inherited else None)
    add("--workspace DIR", "default: the nearest folder with submissions/", type=Path)
    add("--problem NAME|PATH", "default: the file's, else the configured or only one")
    add("--json", "print one JSON document on stdout")


def add_target_arguments(parser: Parser, targets: Sequence[str]) -> None:
    add = parser.add
    add("--target", "where to run; auto is the local GPUs, else the CPU", choices=targets, default="auto")
    add_limit_arguments(parser)
    add_devices_argument(parser)
    if CLUSTER in targets:
        add("--scheduler ADDRESS", "of the cluster, such as 127.0.0.1:8786")
        add_tls_argument(parser)
        add("--host H", "for --target ssh: any name that `ssh` takes")
        add("--python PATH", "that host's Python with torch; default: the first that is found")
        add("--gpu G", "KernelBot's name for a GPU: the judge's, or the one to rent")
        add("--max-time 30m", "the most that is rented", type=duration)
        add("--yes -y", "spend quota or money without asking")


def add_devices_argument(parser: Parser) -> None:
    which = "GPUs by index or by a word of their name; default: all"
    parser.add("--devices 0,2|NAME", which, type=words, default=())


def add_tls_argument(parser: Parser) -> None:
    parser.add("--tls FILE", "the cluster's key and certificate", type=Path)


def add_limit_arguments(parser: Parser) -> None:
    parser.add("--jobs N", "candidates to build at once; default: about one a core", type=at_least(1))
    parser.add("--timeout 60s", "limit on running one candidate", type=duration)
    parser.add("--build-timeout 15m", "limit on building one candidate", type=duration)


def add_shapes_argument(parser: Parser, default: str) -> None:
    parser.add("--shape S2,S5|all", f"default: {default}", dest="shapes", action="append")


def add_filter_arguments(parser: Parser) -> None:
    parser.add("--device NAME", "any part of its name; default: the one that you last worked on")
    add_shapes_argument(parser, "all")
    parser.add("--since WHEN", "2026-03-01, 2026-03-01T14:00 (UTC), or an age: 12h, 3d", type=_start)
    parser.add("--until WHEN", "likewise; a date includes its whole day", type=_end)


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


class KnobSettings(argparse.Action):
    """Gathers each `KNOB=VALUE` in one mapping."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, written: Any, flag: object = None
    ) -> None:
        name, equals, value = written.partition("=")
        if not equals:
            raise UserError(f"--set takes KNOB=VALUE, not {written!r}")
        namespace.config = {**(namespace.config or {}), name.strip(): value.strip()}


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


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
