"""Starting the next numbered variant as a copy of its base."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text, write_atomically
from harness.variants.copies import INHERITED, KEY
from harness.variants.header import parse_header
from harness.variants.registry import Registry
from harness.variants.variant import Variant

_NUMBER = re.compile(r"[vV][0-9]+|[0-9]{1,3}(?![0-9])")  # a bare 2026 is a date
_REWRITTEN_KEYS = ("technique", "hypothesis", "base", "experiment", "variant", "discovered")


def create_variant(
    registry: Registry, name: str, base: Variant, technique: str, hypothesis: str
) -> list[Path]:
    """Writes the variant beside its base, and returns the new files, the variant first.

    The kernel files that the base reads are copied too: editing them in place would change the
    base, and void its history. Shared headers and `_modules` stay shared.
    """
    label = re.sub(r"^v\d+_", "", name.removesuffix(".py"))
    if not re.fullmatch(r"\w[\w.-]{0,100}", label):
        raise UserError(f"{name!r} cannot name a file; use letters, digits, `_`, `-` and `.`")
    numbers = [_NUMBER.match(part) for known in registry.names for part in known.split("/")]
    stem = f"v{max((int(number[0].lstrip('vV')) for number in numbers if number), default=0) + 1:03}_{label}"
    # A stored version, a problem's starter or any other file lies in a folder that is not ours to write.
    is_ours, is_starter = base.path.is_relative_to(registry.folder), base.path == registry.problem.starter
    text = read_text(base.path) if is_ours else base.source
    fields = [
        ("Technique", technique or label.replace("_", " ")),
        ("Hypothesis", hypothesis),
        *([(KEY, INHERITED)] if base.text != base.source else []),
        ("Base", base.label),
    ]
    text = with_fields(text, fields, _REWRITTEN_KEYS, registry.problem.leaderboard)
    if is_starter:  # some name a board that has since been renamed
        text = re.sub(r"(?m)^(#!POPCORN leaderboard) .*", rf"\1 {registry.problem.leaderboard}", text)
    path = (base.path.parent if is_ours else registry.folder) / f"{stem}.py"
    files = with_own_sources(base, path, text, read_text) if is_ours else {path: text}
    for path in files:
        if path.exists():
            raise UserError("already exists; choose another name", path)
    for path, content in reversed(files.items()):  # the variant appears only once its sources have
        write_atomically(path, content.encode())
    return list(files)


def with_own_sources(base: Variant, path: Path, text: str, read: Callable[[Path], str]) -> dict[Path, str]:
    """The files of a copy at this path, the variant first: it reads copies of what its base reads."""
    files = {}
    for original in base.reads:
        is_namesake = len(base.reads) == 1 or original.stem == base.path.stem
        copy = original.with_name(path.stem + (original.suffix if is_namesake else f"_{original.name}"))
        text = re.sub(rf"""(?<=["'/]){re.escape(original.name)}(?=["'])""", copy.name, text)
        files[copy] = read(original)
    return {path: text, **files}


def with_fields(
    text: str, fields: Sequence[tuple[str, str]], dropped: Collection[str] = (), leaderboard: str = ""
) -> str:
    """The text with these lines in its header, and without the old fields of the `dropped` keys."""
    lines, old = text.split("\n"), parse_header(text)
    for field in reversed(old.fields):
        if field.key.lower().split()[-1] in dropped:
            del lines[field.line - 1 : field.last_line]
    position = next(index for index, line in enumerate(lines) if not line.startswith("#!"))
    header = (
        [f"#!POPCORN leaderboard {leaderboard}"]
        if leaderboard and "leaderboard" not in old.directives
        else []
    )
    header += [" ".join([f"# {key}:", *value.split()]) for key, value in fields]
    return "\n".join([*lines[:position], *header, *lines[position:]])
