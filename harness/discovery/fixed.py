"""Block sizes that look like knobs, but belong to the number format or to the problem."""

import ast
import contextlib
import functools
import re
from pathlib import Path

from harness.discovery import roles
from harness.discovery.shapes import plain
from harness.discovery.sites import Site
from harness.errors import UserError
from harness.records import Problem
from harness.source.text import PythonText

# How many values share a scale in these formats. Files often call that just `BLOCK`.
_SCALE_BLOCKS = {"mxfp": 32, "e8m0": 32, "nvfp4": 16}
_BARE_BLOCK = re.compile(r"(?:block|blk|blocksize)(?: (?:size|values|elem\w*|len\w*))?")


def is_fixed(site: Site, problem: Problem, source: str) -> bool:
    if site.role is not roles.TILE:
        return False
    defined = _blocks_of(problem.files.get("reference.py", ""))
    if not _BARE_BLOCK.fullmatch(roles.words_of(site.name)):
        return (plain(site.name), site.default) in defined
    return site.default in (*_scale_blocks(problem.name, source), *(size for _, size in defined))


@functools.lru_cache(8)
def _scale_blocks(*texts: str) -> list[int]:
    return [size for word, size in _SCALE_BLOCKS.items() if word in " ".join(texts).lower()]


@functools.lru_cache(8)
def _blocks_of(reference: str) -> frozenset[tuple[str, object]]:
    found = set()
    with contextlib.suppress(UserError):
        for statement in PythonText(reference, Path()).tree.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) if roles.role_of(name) is roles.TILE:
                    parts = value.elts if isinstance(value, ast.Tuple) else [value]
                    found |= {(plain(name), part.value) for part in parts if isinstance(part, ast.Constant)}
    return frozenset(found)
