"""Reading the manual's reference, to hold a command's real output to it."""

import re

from toy import REPOSITORY


def documented_keys(command, *parts):
    """Of the command's JSON, and of the records under those keys of it."""
    page = (REPOSITORY / "docs" / "reference.md").read_text(encoding="utf-8")
    section = page.partition("<!-- generated:json_keys -->")[2].replace("\n    ", " ")
    keys = set()
    for path in (command, *(rf"{command}\.{part}(?:\[\])?" for part in parts)):
        (listed,) = re.findall(rf"^{path}: (.*)", section, re.MULTILINE)
        keys |= set(re.findall(r"(?:^|, )(\w+)", listed))
    return keys
