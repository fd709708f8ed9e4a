"""Finding the variant that a `Base` header means. People write it as a name, a prefix or a path."""

import bisect
import re
from collections.abc import Sequence

from harness.variants.header import Header


def written_base(header: Header) -> str | None:
    """The name in the header, less any `.py` and remark."""
    written = re.sub(r"@[0-9a-f]{4,16}\b", "", _first(header).replace("\\", "/"))
    name = written.partition(".py")[0] if ".py" in written else written.partition(" (")[0]
    name = name.strip("`'\" ")
    return None if name.lower() in ("", "-", "none", "n/a") else name


def find_base(name: str, header: Header, sorted_names: Sequence[str]) -> str | None:
    """The base of the variant with this name and header, if it is among the names."""
    if (base := written_base(header)) is None:
        return None
    beside = name[: name.rfind("/") + 1]
    above, guesses = beside[: beside.rfind("/", 0, -1) + 1], []  # where each version has a folder
    for written in (_first(header), base, re.split(r"[\s,;:]", base)[0]):
        parts = written.split("/")[-20:]
        guesses += [beside + written, *("/".join(parts[start:]) for start in range(len(parts)))]
        guesses += [beside + parts[-1], above + written, f"{above}{written}/{name.removeprefix(beside)}"]
    for guess in (_first(header), *guesses, f"{base}.py"):  # a file outside the folder keeps its suffix
        index = bisect.bisect_left(sorted_names, guess)
        if guess in sorted_names[index : index + 1] and guess != name:
            return guess
    for guess in filter(None, guesses):
        # Names that share a prefix stand together.
        index = bisect.bisect(sorted_names, f"{guess}_")
        matches = [other for other in sorted_names[index : index + 3] if other.startswith(f"{guess}_")]
        if matches := [other for other in matches if other != name]:
            return matches[0] if len(matches) == 1 else None
    return None


def _first(header: Header) -> str:
    """A marked copy has its file's own line too, further down."""
    return next((field.value for field in header.all("base")), "")
