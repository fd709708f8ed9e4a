"""Where a cluster listens or is reached, and the rules that keep strangers out of it."""

import importlib.util
import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError
from harness.public import Record
from harness.shipped import manual_page

_MANUAL = manual_page("machines.md")

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8786
_ADDRESS = re.compile(r"(?:(tcp|tls)://)?([A-Za-z0-9][\w.-]*)(?::([0-9]{1,5}))?/?")


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    tls: Path | None = None  # a key and its certificate. Whoever holds the file belongs to the cluster

    @classmethod
    def to_reach(cls, address: str, tls: Path | None) -> "Endpoint":
        match = _ADDRESS.fullmatch(address.strip())
        if not match or not 0 < (port := int(match[3] or DEFAULT_PORT)) < 2**16 or match[2] == "0.0.0.0":
            raise UserError(
                f"{address!r:.80} is not a scheduler's address, such as {LOOPBACK}:{DEFAULT_PORT}"
            )
        if match[1] == "tls" and not tls:
            raise UserError(f"{address} needs the cluster's key; pass --tls FILE")
        if match[1] == "tcp" and tls:
            raise UserError(f"{address} is not encrypted; write tls://, or leave out --tls")
        return cls(match[2], port, _checked(tls))

    @classmethod
    def to_listen(cls, host: str, port: int, tls: Path | None) -> "Endpoint":
        """Workers run whatever they are sent, so only loopback may go without a key."""
        try:
            address = ipaddress.IPv4Address(LOOPBACK if host == "localhost" else host)
        except ValueError:
            raise UserError(
                f"--host must be one of this machine's IPv4 addresses, not {host!r:.80}"
            ) from None
        if address.is_unspecified:
            raise UserError(f"--host {host} would listen on every network; give the address on one of them")
        if not address.is_loopback and not tls:
            remedy = f"pass --tls FILE, or stay on loopback and use an SSH tunnel (see {_MANUAL})"
            raise UserError(f"anyone who can reach {host} could run code here; {remedy}")
        if port >= 2**16:
            raise UserError(f"--port must be below {2**16}")
        return cls(str(address), port, _checked(tls))

    @property
    def protocol(self) -> str:
        return "tls" if self.tls else "tcp"

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or self.host.startswith("127.")

    def __str__(self) -> str:
        return f"{self.protocol}://{self.host}:{self.port}"


@dataclass(frozen=True)
class Cluster(Record):
    scheduler: str
    workers: list[dict[str, str]]  # the names of each `card` and its `device`


def require_dask() -> None:
    if importlib.util.find_spec("distributed") is None:
        raise UserError("a cluster needs Dask; install it with `pip install 'kernel-harness[cluster]'`")


def _checked(tls: Path | None) -> Path | None:
    if tls is None:
        return None
    import ssl  # every command imports this module, and few need it

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(tls, password=b"")
    except ssl.SSLError:
        cause = f"must hold a certificate and its unencrypted key, as PEM; {_MANUAL} shows how to make one"
        raise UserError(cause, tls) from None
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}", tls) from None
    return tls.resolve()
