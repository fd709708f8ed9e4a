"""What a result rests on beyond its variant's text: files, and environment variables.

A dependency is named by its path, or as `$VARIABLE`. Its fingerprint is a hash, so no value is ever stored.
"""

import hashlib
import os
from pathlib import Path

from harness.records import digest

ABSENT = ""  # the fingerprint of a missing file, or an unset variable


def fingerprint(name: str) -> str:
    """As it is on this machine now."""
    if name.startswith("$"):
        return of_variable(name[1:], os.environ.get(name[1:]))
    try:
        if not os.path.isfile(name):  # reading a pipe might never end
            return ABSENT
        with open(name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ABSENT


def of_variable(name: str, value: str | None) -> str:
    return ABSENT if value is None else digest(ascii((name, value)))


def portable(name: str, workspace: Path) -> str:
    """The name as it is stored, which holds in a clone and does not give away the user's home folder."""
    for folder, prefix in ((workspace, ""), (Path.home(), "~/")):
        if os.path.isabs(name) and Path(name).is_relative_to(folder) and folder.name:
            return prefix + Path(name).relative_to(folder).as_posix()
    return name


def located(name: str, workspace: Path) -> str:
    """The reverse of `portable`."""
    return name if name.startswith("$") else str(workspace / os.path.expanduser(name))
