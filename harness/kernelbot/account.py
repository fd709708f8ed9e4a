"""Where KernelBot is and who we are there, as popcorn-cli keeps them."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.problems.yaml_file import YamlFile

DEFAULT_URL = "https://site--bot--dxfjds728w5v.code.run"
HOW_TO_LOG_IN = (
    "install popcorn-cli (https://github.com/gpu-mode/popcorn-cli), run `popcorn register discord` "
    "or `popcorn register github`, and finish in the browser"
)
_URL = re.compile(
    r"https?://(?:[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?(?:/[\w./~%-]*)?", re.ASCII
)


@dataclass(frozen=True)
class Account:
    url: str
    cli_id: str | None = field(default=None, repr=False)  # the only credential


def load_account(login_needed: bool = True) -> Account:
    url = os.environ.get("POPCORN_API_URL", "").strip().rstrip("/") or DEFAULT_URL
    if not _URL.fullmatch(url):
        raise UserError("POPCORN_API_URL must read like https://HOST[:PORT][/PATH]; correct it or unset it")
    path = Path.home() / ".popcorn.yaml"
    if os.path.exists(path):
        return Account(url, _read_id(path))
    if login_needed:
        raise UserError(f"does not exist, so you are not logged in to KernelBot; {HOW_TO_LOG_IN}", path)
    return Account(url)


def _read_id(path: Path) -> str:
    """A parser's complaint may quote the id, so only its line is passed on."""
    line = None
    try:
        cli_id: str = YamlFile(path).get("cli_id", kind=str).strip()
        if re.fullmatch(r"[!-~]+", cli_id):
            return cli_id
    except UserError as error:
        line = error.line
    raise UserError(
        f"must hold one readable line, `cli_id: YOUR-ID`; to get one, {HOW_TO_LOG_IN}", path, line
    )
