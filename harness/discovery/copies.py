"""The marked copy of a variant. It is written once, and from then on it is the user's to edit."""

import contextlib
import glob
import itertools
import re
from pathlib import Path

from harness.discovery.proposal import Proposal
from harness.errors import UserError
from harness.files import read_text, write_atomically
from harness.records import Problem
from harness.variants.copies import KEY, made_from
from harness.variants.header import parse_header
from harness.variants.registry import Registry
from harness.variants.scaffold import with_fields, with_own_sources
from harness.variants.sources import Sources
from harness.variants.variant import Variant, load_variant


def copies_of(variant: Variant, registry: Registry) -> dict[Path, bool]:
    """The copies that bear its name, each with whether it was made from today's code and marks."""
    first = _first_choice(variant, registry)
    return {
        path: made_from(parse_header(read_text(path))) == variant.fingerprint
        for path in sorted(first.parent.glob(f"{glob.escape(first.stem)}*.py"))
        if re.fullmatch(r"(?:_\d+)?", path.stem.removeprefix(first.stem))
    }


def write_copy(proposal: Proposal, registry: Registry) -> list[Path]:
    """Under the first name that is free. It returns the new files, the variant first."""
    first = _first_choice(proposal.original, registry)
    paths = itertools.chain(
        [first], (first.with_stem(f"{first.stem}_{number}") for number in itertools.count(2))
    )
    choices = (copy_files(proposal, registry.problem, path) for path in paths if not path.exists())
    files = next(files for files in choices if not any(path.exists() for path in files))
    for path, text in reversed(files.items()):  # the variant appears only once its sources have
        write_atomically(path, text.encode())
    return list(files)


def copy_files(proposal: Proposal, problem: Problem, path: Path) -> dict[Path, str]:
    """Kernel files are copied beside it if it can find the rest from there. Otherwise it is one flat file."""
    original = proposal.original
    fields = [
        (KEY, f"{original.fingerprint} (the base's code; delete this file to discover again)"),
        *(("Constraint", text) for text in proposal.constraints),
        ("Base", original.label),
    ]

    def text_of(file: Path) -> str:
        return proposal.texts.get(file) or read_text(file)

    choices = [{path: with_fields(proposal.marked.source, fields)}]
    if original.path.parent == path.parent and proposal.texts.keys() <= {original.path, *original.reads}:
        text = with_fields(text_of(original.path), fields)
        choices.insert(0, with_own_sources(original, path, text, text_of))
    for files in choices:
        with contextlib.suppress(UserError):
            copy = load_variant(path.stem, path, problem, Sources(files))
            if len(copy.knobs) == len(proposal.marked.knobs) and copy.text == original.text:
                return files
    raise UserError("could not be marked without changing its code; mark its knobs yourself", original.path)


def _first_choice(variant: Variant, registry: Registry) -> Path:
    """A prefix, since with a suffix `v003` would no longer be the start of one name alone."""
    is_ours = variant.path.is_relative_to(registry.folder)
    stem = re.sub(r"[^\w.-]+", "_", Path(variant.name).name.removesuffix(".py"))
    return (variant.path.parent if is_ours else registry.folder) / f"marked_{stem}.py"
