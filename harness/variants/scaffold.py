"""Starting the next numbered variant as a copy of its base."""

import re
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text, write_atomically
from harness.variants.registry import Registry
from harness.variants.variant import Variant

_NUMBER = re.compile(r"[vV][0-9]+|[0-9]{1,3}(?![0-9])")  # a bare 2026 is a date
_REWRITTEN_KEYS = ("technique", "hypothesis", "base", "experiment", "variant")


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
    text = _with_header(base, registry.problem.leaderboard, technique or label.replace("_", " "), hypothesis)
    # A problem's own starter lies in a folder that is not ours to write.
    is_starter = base.path == registry.problem.starter
    home, files = registry.folder if is_starter else base.path.parent, {}
    if is_starter:  # some name a board that has since been renamed
        text = re.sub(r"(?m)^(#!POPCORN leaderboard) .*", rf"\1 {registry.problem.leaderboard}", text)
    for original in base.reads:
        suffix = (
            original.suffix
            if len(base.reads) == 1 or original.stem == base.path.stem
            else f"_{original.name}"
        )
        copy = home / (stem + suffix) if is_starter else original.with_name(stem + suffix)
        text = re.sub(rf"""(?<=["'/]){re.escape(original.name)}(?=["'])""", copy.name, text)
        files[copy] = read_text(original)
    files = {home / f"{stem}.py": text, **files}
    for path in files:
        if path.exists():
            raise UserError("already exists; choose another name", path)
    for path, content in reversed(files.items()):  # the variant appears only once its sources have
        write_atomically(path, content.encode())
    return list(files)


def _with_header(base: Variant, leaderboard: str, technique: str, hypothesis: str) -> str:
    lines = read_text(base.path).split("\n")
    for field in reversed(base.header.fields):
        if field.key.lower().split()[-1] in _REWRITTEN_KEYS:
            del lines[field.line - 1 : field.last_line]
    position = next(index for index, line in enumerate(lines) if not line.startswith("#!"))
    header = [] if "leaderboard" in base.header.directives else [f"#!POPCORN leaderboard {leaderboard}"]
    for key, value in (("Technique", technique), ("Hypothesis", hypothesis), ("Base", base.name)):
        header.append(" ".join([f"# {key}:", *value.split()]))
    return "\n".join([*lines[:position], *header, *lines[position:]])
