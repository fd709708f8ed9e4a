"""The `#!POPCORN` lines of a submission."""

import re

_DIRECTIVE = re.compile(r"^[^\S\n]*+(?:#|//)[^\S\n]*+!POPCORN[^\S\n]++(\w++)(.*)", re.MULTILINE)


def client_directives(text: str) -> dict[str, list[str]]:
    """As popcorn-cli reads them, which is what chose a file's board: on any line, and the last wins."""
    found = ((key.lower(), value.split()) for key, value in _DIRECTIVE.findall(text))
    return {"gpu" if key == "gpus" else key: words for key, words in found if words}
