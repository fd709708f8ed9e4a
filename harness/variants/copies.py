"""What discovery adds to a marked copy. None of it is run or sent, since a program can read its own text."""

import re

from harness.source.text import Edit
from harness.variants.header import Header, parse_header, preamble_of
from harness.variants.marks import written_marks

KEY = "Discovered"
ADDED = "  # added"  # ends each new mark, if the file has marks of its own
INHERITED = "these marks are left out of what runs"  # says a variant that was started from a copy
_FINGERPRINT = r"[0-9a-f]{16}\b"
_ADDED_HEADER = re.compile(rf"(?m)^# {KEY}: {_FINGERPRINT}.*\n(?:# Constraint:.*\n)*(?:# Base:.*\n)?")


def made_from(header: Header) -> str:
    """The fingerprint of the text that this is a marked copy of. Any other variant has none."""
    return found[0] if (found := re.match(_FINGERPRINT, header.get(KEY.lower()))) else ""


def original_name(header: Header) -> str:
    """Of the variant that this is a marked copy of, if it is one."""
    bases = header.all("base") if made_from(header) else []
    return re.sub(r"@[0-9a-f]{16}$", "", bases[0].value) if bases else ""


def unmarking(source: str) -> list[Edit]:
    """What turns a marked copy back into the user's text. Marks that the user wrote are part of that."""
    if not made_from(fields := parse_header(source)) and INHERITED not in fields.get(KEY.lower()):
        return []
    edits = []
    for comment, [first, *_] in written_marks(source):
        start = comment.start() + first.start()
        while source[start - 1] in " \t":
            start -= 1
        edits.append(Edit(start, comment.start() + len(comment[0].rstrip()), ""))
    added = [edit for edit in edits if source.endswith(ADDED, 0, edit.end)]
    header = _ADDED_HEADER.search(preamble_of(source) + "\n")
    return [*([Edit(*header.span(), "")] if header else []), *(added or edits)]
