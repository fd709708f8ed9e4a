"""What people write above rows that they paste: a heading, a remark, or the command that they ran."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.kernelbot.report import Mode

_FLAG = re.compile(r"--(gpu|leaderboard|mode)[ =]([\w.-]++)")
_FILE = re.compile(r"(?<![\w./\\-])[\w./\\-]+\.py\b")
_RANKED = re.compile(
    r"(?<!not )(?<!non-)\branked\b|\bleaderboard(?: (?:run|mode|benchmark|results?)\b|\W*+$)", re.IGNORECASE
)


class Hints(NamedTuple):
    mode: Mode = "benchmark"
    mode_is_stated: bool = False
    gpu: str = ""
    leaderboard: str = ""
    file_name: str = ""


def read_labels(lines: Sequence[str], heading: str) -> Hints:
    """Prose further up may speak of anything, so only a command, the last line and the heading count."""
    command = next((line for line in reversed(lines) if "popcorn" in line and " submit " in line), "")
    flags = dict(_FLAG.findall(command))
    nearest = [command, *lines[-1:], heading]
    named = next(filter(None, (set(_FILE.findall(line)) for line in nearest)), set())
    stated = flags.get("mode", "").lower()
    ranked = stated == "leaderboard" if stated else any(map(_RANKED.search, nearest[1:]))
    return Hints(
        mode="leaderboard" if ranked else "benchmark",
        mode_is_stated=stated == "benchmark",
        gpu=flags.get("gpu", ""),
        leaderboard=flags.get("leaderboard", ""),
        file_name=named.pop() if len(named) == 1 else "",
    )
