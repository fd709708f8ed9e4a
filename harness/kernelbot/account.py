"""Where KernelBot is and who we are there, as popcorn-cli keeps them."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from harness.errors import UserError
from harness.files import write_atomically
from harness.problems.yaml_file import read_yaml

DEFAULT_URL = "https://site--bot--dxfjds728w5v.code.run"
HOW_TO_LOG_IN = (
    "run `harness register discord` or `harness register github`, "
    "with `reregister` in place of `register` if you already have an account"
)
_URL = re.compile(
    r"https?://(?:[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?(?:/[\w./~%-]*)?", re.ASCII
)


@dataclass(frozen=True)
class Account:
    url: str
    cli_id: str | None = field(default=None, repr=False)  # the only credential


def server_url() -> str:
    url = os.environ.get("POPCORN_API_URL", "").strip().rstrip("/") or DEFAULT_URL
    if not _URL.fullmatch(url):
        raise UserError("POPCORN_API_URL must read like https://HOST[:PORT][/PATH]; correct it or unset it")
    return url


def login_file() -> Path:
    return Path.home() / ".popcorn.yaml"


def load_account(login_needed: bool = True) -> Account:
    url, path = server_url(), login_file()
    if os.path.exists(path):
        return Account(url, read_id(path))
    if login_needed:
        raise UserError(f"does not exist, so you are not logged in to KernelBot; {HOW_TO_LOG_IN}", path)
    return Account(url)


def read_id(path: Path) -> str:
    """A parser's complaint may quote the id, so only its line is passed on."""
    line = None
    try:
        cli_id: str = read_yaml(path)["cli_id"].get(str).strip()
        if re.fullmatch(r"[!-~]+", cli_id):
            return cli_id
    except UserError as error:
        line = error.line
    raise UserError(
        f"must hold one readable line, `cli_id: YOUR-ID`; to get one, {HOW_TO_LOG_IN}", path, line
    )


def save_id(path: Path, cli_id: str) -> None:
    """A link into someone's dotfiles stays a link."""
    write_atomically(Path(os.path.realpath(path)), yaml.safe_dump({"cli_id": cli_id}).encode(), mode=0o600)
