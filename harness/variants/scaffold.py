"""Starting the next numbered variant as a copy of its base."""

import re
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text, write_atomically
from harness.variants.header import parse_header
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
    # A stored version, a problem's starter or any other file lies in a folder that is not ours to write.
    is_ours, is_starter = base.path.is_relative_to(registry.folder), base.path == registry.problem.starter
    original_text = read_text(base.path) if is_ours else base.source
    text = _with_header(
        original_text,
        base.label,
        registry.problem.leaderboard,
        technique or label.replace("_", " "),
        hypothesis,
    )
    home, files = base.path.parent if is_ours else registry.folder, {}
    if is_starter:  # some name a board that has since been renamed
        text = re.sub(r"(?m)^(#!POPCORN leaderboard) .*", rf"\1 {registry.problem.leaderboard}", text)
    for original in base.reads if is_ours else ():
        suffix = (
            original.suffix
            if len(base.reads) == 1 or original.stem == base.path.stem
            else f"_{original.name}"
        )
        copy = original.with_name(stem + suffix)
        text = re.sub(rf"""(?<=["'/]){re.escape(original.name)}(?=["'])""", copy.name, text)
        files[copy] = read_text(original)
    files = {home / f"{stem}.py": text, **files}
    for path in files:
        if path.exists():
            raise UserError("already exists; choose another name", path)
    for path, content in reversed(files.items()):  # the variant appears only once its sources have
        write_atomically(path, content.encode())
    return list(files)


def _with_header(text: str, base: str, leaderboard: str, technique: str, hypothesis: str) -> str:
    lines, old = text.split("\n"), parse_header(text)
    for field in reversed(old.fields):
        if field.key.lower().split()[-1] in _REWRITTEN_KEYS:
            del lines[field.line - 1 : field.last_line]
    position = next(index for index, line in enumerate(lines) if not line.startswith("#!"))
    header = [] if "leaderboard" in old.directives else [f"#!POPCORN leaderboard {leaderboard}"]
    for key, value in (("Technique", technique), ("Hypothesis", hypothesis), ("Base", base)):
        header.append(" ".join([f"# {key}:", *value.split()]))
    return "\n".join([*lines[:position], *header, *lines[position:]])
