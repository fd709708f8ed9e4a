"""Logging in, and joining a closed board. An id becomes valid once its link is followed in a browser."""

import base64
import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from harness.errors import UserError
from harness.kernelbot.account import Account, load_account, login_file, read_id, save_id, server_url
from harness.kernelbot.client import Client
from harness.kernelbot.faults import JudgeError, RefusedError, ReplyLostError, UnreachableError
from harness.public import Record

# KernelBot's applications at each provider. A client id is public.
_AUTHORIZE = {
    "discord": (
        "https://discord.com/oauth2/authorize",
        {"client_id": "1361364685491802243", "response_type": "code", "scope": "identify"},
    ),
    "github": ("https://github.com/login/oauth/authorize", {"client_id": "Ov23lieFd2onYk4OnKIR"}),
}
PROVIDERS = tuple(_AUTHORIZE)
LINK_S = 600.0  # then the server may forget an id that nobody has claimed
_PAUSE_S = 2.0


@dataclass(frozen=True)
class Login(Record):
    server: str
    file: Path
    changed: bool  # false if the login that was there still works


@dataclass(frozen=True)
class JoinResult(Record):
    leaderboards: list[str]


def join(code: str) -> JoinResult:
    if not (code := code.strip()) or not code.isprintable():
        raise UserError("the invite code is empty or not text; copy it from your invitation")
    with Client(load_account()) as client:
        return JoinResult(client.join(code))


def log_in(provider: str, is_reset: bool, show_link: Callable[[str], None], wait_s: float) -> Login:
    """The saved login is replaced only by an id that the server has accepted.

    Until then the new id is kept beside it, since following the link of a reset revokes the old one
    even if this process has gone.
    """
    url, saved = server_url(), login_file()
    pending = saved.with_name(f"{saved.name}.pending")
    if not (cli_id := _accepted_id(url, pending)):
        if not is_reset and (current := _accepted_id(url, saved)):
            save_id(saved, current)  # popcorn-cli leaves it readable by everyone
            return Login(url, saved, changed=False)
        with Client(Account(url)) as client:
            cli_id = client.new_id(provider)
        save_id(pending, cli_id)
        show_link(_link(url, provider, cli_id, is_reset))
        if not _becomes_valid(Account(url, cli_id), wait_s):
            raise JudgeError(_unfinished(provider, is_reset, wait_s))
    save_id(saved, cli_id)
    pending.unlink(missing_ok=True)
    return Login(url, saved, changed=True)


def _link(url: str, provider: str, cli_id: str, is_reset: bool) -> str:
    """It leads back to the server that issued the id, or one server could choose our id on another."""
    address, query = _AUTHORIZE[provider]
    state = base64.urlsafe_b64encode(json.dumps({"cli_id": cli_id, "is_reset": is_reset}).encode())
    back = {"redirect_uri": f"{url}/auth/cli/{provider}", "state": state.decode().rstrip("=")}
    return f"{address}?{urlencode(query | back)}"


def _accepted_id(url: str, path: Path) -> str | None:
    try:
        cli_id = read_id(path)
    except UserError:
        return None
    return cli_id if _is_valid(Account(url, cli_id)) else None


def _is_valid(account: Account) -> bool:
    """The server has no route for asking, so this makes the cheapest request that needs a login."""
    with Client(account) as client:
        try:
            client.submissions(None, limit=1)
        except RefusedError as refusal:
            if refusal.status == 401:
                return False
            raise
    return True


def _becomes_valid(account: Account, wait_s: float) -> bool:
    give_up_at = time.time() + wait_s
    while (left_s := give_up_at - time.time()) > 0:
        time.sleep(min(_PAUSE_S, left_s))
        with contextlib.suppress(UnreachableError, ReplyLostError):  # the link outlasts a short outage
            if _is_valid(account):
                return True
    return False


def _unfinished(provider: str, is_reset: bool, wait_s: float) -> str:
    other = (
        f"that it found no such user, run `harness register {provider}`"
        if is_reset
        else f"that you already have an account, run `harness reregister {provider}`"
    )
    return (
        f"KernelBot did not confirm the login within {wait_s:.0f} s, so {login_file()} is unchanged. "
        f"If you finish in the browser later, run this command again. If the browser said {other}"
    )
