"""Logging in to KernelBot, and joining a closed board. Neither needs a workspace."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError
from harness.kernelbot.account import load_account, login_file, server_url
from harness.kernelbot.client import Client
from harness.kernelbot.login import log_in
from harness.public import Record


@dataclass(frozen=True)
class RegisterResult(Record):
    server: str
    file: Path
    changed: bool  # false if the login that was there still works


@dataclass(frozen=True)
class JoinResult(Record):
    leaderboards: list[str]


def register(
    provider: str, is_reset: bool, show_link: Callable[[str], None], wait_s: float
) -> RegisterResult:
    return RegisterResult(server_url(), login_file(), log_in(provider, is_reset, show_link, wait_s))


def join(code: str) -> JoinResult:
    if not (code := code.strip()) or not code.isprintable():
        raise UserError("the invite code is empty or not text; copy it from your invitation")
    with Client(load_account()) as client:
        return JoinResult(client.join(code))
