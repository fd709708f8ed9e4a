"""Reading a variant's files, with each knob's literal swapped for a placeholder, and inlining
the text files that they read or `#include`."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from harness.errors import UserError
from harness.files import MAX_TEXT_BYTES, line_at, read_text
from harness.records import digest
from harness.source.text import (
    C_TOKEN,
    Edit,
    Inlining,
    PythonText,
    SourceText,
    apply_edits,
    embedded_c,
    string_prefix,
    without_c_comments,
)
from harness.variants.additions import SLICE
from harness.variants.file_reads import file_reads
from harness.variants.knobs import Knob, find_knobs
from harness.variants.literals import Language

# An identifier, so that text with placeholders still parses.
# Where a knob adds an argument or a slice, punctuation that belongs to the placeholder keeps it valid.
PLACEHOLDER = re.compile(r"(?:,\*\*__knob_a|\*\*__knob_b|\.__knob_c|__knob_)([0-9]+)(?:__|_b,)")
MAX_INCLUDES = 1_000
C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hip", ".inc", ".inl")
_INCLUDE = r'include[ \t]*+\\?"(?P<name>[^"\\\n]++)\\?"'
_MAY_INCLUDE = re.compile(_INCLUDE)
# Comments and strings match too, so that a directive inside one is passed over.
DIRECTIVE = re.compile(
    rf"(?:^|(?<=\\n))[ \t]*+#[ \t]*+(?:{_INCLUDE}|include[ \t]*+<(?P<system>[^>\\\n]++)>|(?P<opens>if)"
    rf"|(?P<closes>endif)|(?P<other>el)|(?P<once>pragma[ \t]++once))|{C_TOKEN.pattern}",
    re.MULTILINE,
)
GUARD = re.compile(r"\s*+#\s*+ifndef\s++(\w++)\s++#\s*+define\s++\1\b")
_Edits = Iterator[Edit | Inlining]
_parsed = lru_cache(16)(PythonText)  # a folder's variants share their `_modules`


class Sources:
    """The files of one variant. Placeholder number i stands for `knobs[i]`, and any other at its place.

    `unsaved` gives texts that stand in for files.
    """

    def __init__(self, unsaved: Mapping[Path, str] | None = None) -> None:
        self._unsaved = unsaved or {}
        self.knobs: list[Knob] = []
        self.reads: dict[Path, list[Path]] = {}  # the files that each module reads as text
        self.hashes: dict[str, str] = {}  # of every file that was read
        self.probes: dict[str, bool] = {}  # every file that was looked for, and whether it was there
        self.missing: dict[Path, UserError] = {}  # that it reads, and that only the problem may yet provide
        self._marked: dict[Path, str] = {}
        self._includes = self._inlined_size = 0

    def exists(self, path: Path) -> bool:
        return self.probes.setdefault(str(path), path in self._unsaved or os.path.isfile(path))

    def module(self, path: Path) -> PythonText:
        """A Python file with every file that it reads or includes written into it."""
        module = _parsed(self.marked(path, "python"), path)
        return module.edited([*self._embedded_includes(module), *self._file_reads(module)])

    def marked(self, path: Path, language: Language | None) -> str:
        """The file's text, with placeholders. Without a language it is data, and has no knobs."""
        if path not in self._marked:
            text = self._unsaved[path] if path in self._unsaved else read_text(path)
            edits: dict[object, Edit] = {}
            self.hashes[str(path)] = digest(text)
            if (clash := text.find("__knob_")) >= 0:
                raise UserError(
                    "names starting `__knob_` are reserved; rename it", path, line_at(text, clash)
                )
            for knob in find_knobs(text, path, language, self.knobs) if language else ():
                edit = Edit(knob.start, knob.start + len(knob.written), _placeholder(knob, len(self.knobs)))
                edits.setdefault(knob.place, edit)
                self.knobs.append(knob)
            self._marked[path] = apply_edits(text, edits.values())
        return self._marked[path]

    def _file_reads(self, module: PythonText) -> _Edits:
        for read in file_reads(module):
            path, is_c = read.path, read.path.suffix in C_SUFFIXES
            if not self.exists(path):
                if is_c or read.unconditional:
                    cause = (
                        f"it reads {path.name}, which is not in {path.parent}; fix the name or add the file"
                    )
                    self.missing.setdefault(path, module.error(cause, read.node))
                continue  # perhaps a file that it writes for itself
            file = SourceText(self.marked(path, "c" if is_c else None), path)
            file = file.edited([*self._includes_in(file.text, path, {path})] if is_c else [])
            self._count(file.text, module.path)
            self.reads.setdefault(module.path, []).append(path)
            yield Inlining(*module.replace(read.node, _string_literal(file.text)), file)
            yield from read.tidying

    def _embedded_includes(self, module: PythonText) -> _Edits:
        for string in embedded_c(module.text) if _MAY_INCLUDE.search(module.text) else ():
            offset = string.start("body")
            for edit in self._includes_in(string["body"], module.path, set()):
                text = edit.text and _escaped(edit.text, string, module.path)
                yield edit._replace(start=offset + edit.start, end=offset + edit.end, text=text)

    def _includes_in(self, text: str, path: Path, done: set[Path], guards: int = 0) -> _Edits:
        """`done` holds the headers that need no second copy: open ones, and once-only ones."""
        depth = 0
        for directive in DIRECTIVE.finditer(text) if _MAY_INCLUDE.search(text) else ():
            depth += bool(directive["opens"]) - bool(directive["closes"])
            if not directive["name"]:
                continue
            header = Path(os.path.normpath(path.parent / directive["name"]))
            if header in done:
                yield Edit(*directive.span(), "")
            elif self.exists(header):  # or else it is the compiler's to find
                # What is included under an `#if` may be skipped, and needed again later.
                body = self._header(header, done if depth <= guards else set(done), path)
                yield Inlining(*directive.span(), body.text, body)

    def _header(self, path: Path, done: set[Path], includer: Path) -> SourceText:
        header = SourceText(self.marked(path, "c").rstrip("\n"), path)
        self._includes += 1
        self._count(header.text, includer)
        if once := next((found for found in DIRECTIVE.finditer(header.text) if found["once"]), None):
            place = Path(os.path.relpath(path, next(iter(self._marked)).parent)).as_posix()
            guard = re.sub(r"\W", "_", f"INCLUDED_{path.name}_{digest(place)[:6]}", flags=re.ASCII).upper()
            header = header.edited([Edit(*once.span(), "")])
            end = len(header.text)
            opening = Edit(0, end - len(header.text.lstrip()), f"#ifndef {guard}\n#define {guard}\n")
            header = header.edited([opening, Edit(end, end, f"\n#endif  // {guard}")])
        guarded = _is_guarded(header.text)
        done.add(path)
        header = header.edited([*self._includes_in(header.text, path, done, guards=guarded)])
        if not guarded:
            done.remove(path)
        return header

    def _count(self, inlined: str, includer: Path) -> None:
        self._inlined_size += len(inlined)
        if self._includes > MAX_INCLUDES or self._inlined_size > MAX_TEXT_BYTES:
            limits = f"{MAX_INCLUDES:,} includes and {MAX_TEXT_BYTES // 2**20} MiB"
            raise UserError(
                f"inlines more than the limits of {limits}; use `#pragma once` in headers", includer
            )


def _placeholder(knob: Knob, number: int) -> str:
    if not knob.frame:
        return f"__knob_{number}__"
    if knob.frame == SLICE:
        return f".__knob_c{number}__"
    return f",**__knob_a{number}__" if knob.frame.startswith(",") else f"**__knob_b{number}_b,"


def _is_guarded(header: str) -> bool:
    """Whether one `#ifndef X`, `#define X` ... `#endif` holds all of its code."""
    code = without_c_comments(header).rstrip()
    depth = 0
    for directive in DIRECTIVE.finditer(code) if GUARD.match(code) else ():
        depth += bool(directive["opens"]) - bool(directive["closes"])
        if depth == 0 or (depth == 1 and directive["other"]):
            return directive.end() == len(code)
    return False


def _string_literal(text: str) -> str:
    """A raw string wherever one can hold the text, so that the kernel reads as it does in its file."""
    for quote in ('"""', "'''"):
        if quote not in text and not text.endswith(("\\", quote[0])):
            return f"r{quote}{text}{quote}"
    return '"""' + text.replace("\\", "\\\\").replace('"', '\\"') + '"""'


def _escaped(text: str, string: re.Match[str], path: Path) -> str:
    """A header's text, as it is written inside this Python string."""
    prefix, quote = string_prefix(string), string["quote"]
    if "r" not in prefix:
        text = text.replace("\\", "\\\\")
        if len(quote) == 1:
            text = text.replace("\n", "\\n")
        text = text.replace(quote, "".join("\\" + mark for mark in quote))
    elif len(quote) == 1 or quote in text:
        cause = "this string's quotes cannot hold the header it includes; move its source to a file"
        raise UserError(cause, path, line_at(string.string, string.start()))
    return text.replace("{", "{{").replace("}", "}}") if "f" in prefix else text
