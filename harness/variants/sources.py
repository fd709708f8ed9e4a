"""Reading a variant's files, with each knob's literal swapped for a placeholder, and inlining
the text files that they read or `#include`."""

import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path

from harness.errors import UserError
from harness.files import MAX_TEXT_BYTES, line_at, read_text
from harness.records import digest
from harness.source_text import C_TOKEN, Edit, PythonText, apply_edits, embedded_c, string_prefix
from harness.variants.additions import SLICE
from harness.variants.file_reads import file_reads
from harness.variants.knobs import Knob, Language, find_knobs

# An identifier, so that text with placeholders still parses.
# Where a knob adds an argument or a slice, punctuation that belongs to the placeholder keeps it valid.
PLACEHOLDER = re.compile(r"(?:,\*\*__knob_a|\*\*__knob_b|\.__knob_c|__knob_)([0-9]+)(?:__|_b,)")
MAX_INCLUDES = 1_000
C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hip", ".inc", ".inl")
_INCLUDE = r'include[ \t]*+\\?"(?P<name>[^"\\\n]++)\\?"'
_MAY_INCLUDE = re.compile(_INCLUDE)
# Comments and strings match too, so that a directive inside one is passed over.
_DIRECTIVE = re.compile(
    rf"(?:^|(?<=\\n))[ \t]*+#[ \t]*+(?:{_INCLUDE}|(?P<opens>if)|(?P<closes>endif)|(?P<other>el)"
    rf"|(?P<once>pragma[ \t]++once))|{C_TOKEN.pattern}",
    re.MULTILINE,
)
_GUARD = re.compile(r"\s*+#\s*+ifndef\s++(\w++)\s++#\s*+define\s++\1\b")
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
        self._marked: dict[Path, str] = {}
        self._includes = self._inlined_size = 0

    def exists(self, path: Path) -> bool:
        return self.probes.setdefault(str(path), path in self._unsaved or os.path.isfile(path))

    def module(self, path: Path) -> PythonText:
        """A Python file with every file that it reads or includes written into it."""
        module = _parsed(self.marked(path, "python"), path)
        return module.edited(self._embedded_includes(module) + self._file_reads(module))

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

    def _file_reads(self, module: PythonText) -> list[Edit]:
        edits = []
        for read in file_reads(module):
            path, is_c = read.path, read.path.suffix in C_SUFFIXES
            if not self.exists(path):
                if is_c or read.unconditional:
                    cause = (
                        f"it reads {path.name}, which is not in {path.parent}; fix the name or add the file"
                    )
                    raise module.error(cause, read.node)
                continue  # perhaps a file that it writes for itself
            text = (
                self._with_includes(self.marked(path, "c"), path, {path}) if is_c else self.marked(path, None)
            )
            self._count(text, module.path)
            self.reads.setdefault(module.path, []).append(path)
            edits += [module.replace(read.node, _string_literal(text)), *read.tidying]
        return edits

    def _embedded_includes(self, module: PythonText) -> list[Edit]:
        edits = []
        for string in embedded_c(module.text) if _MAY_INCLUDE.search(module.text) else ():
            body = self._with_includes(string["body"], module.path, set(), _escaper(string, module.path))
            if body != string["body"]:
                edits.append(Edit(*string.span("body"), body))
        return edits

    def _with_includes(
        self, text: str, path: Path, done: set[Path], escape: Callable[[str], str] = str, guards: int = 0
    ) -> str:
        """`done` holds the headers that need no second copy: open ones, and once-only ones."""
        edits, depth = [], 0
        for directive in _DIRECTIVE.finditer(text) if _MAY_INCLUDE.search(text) else ():
            depth += bool(directive["opens"]) - bool(directive["closes"])
            if not directive["name"]:
                continue
            header = Path(os.path.normpath(path.parent / directive["name"]))
            if header in done:
                edits.append(Edit(*directive.span(), ""))
            elif self.exists(header):  # or else it is the compiler's to find
                # What is included under an `#if` may be skipped, and needed again later.
                body = self._header(header, done if depth <= guards else set(done), path)
                edits.append(Edit(*directive.span(), escape(body)))
        return apply_edits(text, edits)

    def _header(self, header: Path, done: set[Path], includer: Path) -> str:
        text = self.marked(header, "c").rstrip("\n")
        self._includes += 1
        self._count(text, includer)
        if once := next((found for found in _DIRECTIVE.finditer(text) if found["once"]), None):
            place = Path(os.path.relpath(header, next(iter(self._marked)).parent)).as_posix()
            guard = re.sub(r"\W", "_", f"INCLUDED_{header.name}_{digest(place)[:6]}", flags=re.ASCII).upper()
            rest = text[: once.start()] + text[once.end() :]
            text = f"#ifndef {guard}\n#define {guard}\n{rest.lstrip()}\n#endif  // {guard}"
        guarded = _is_guarded(text)
        done.add(header)
        text = self._with_includes(text, header, done, guards=guarded)
        if not guarded:
            done.remove(header)
        return text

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
    code = C_TOKEN.sub(lambda token: " " if token["comment"] else token[0], header).rstrip()
    depth = 0
    for directive in _DIRECTIVE.finditer(code) if _GUARD.match(code) else ():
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


def _escaper(string: re.Match[str], path: Path) -> Callable[[str], str]:
    """How to write a header's text inside this Python string."""
    prefix, quote = string_prefix(string), string["quote"]

    def escape(text: str) -> str:
        if "r" not in prefix:
            text = text.replace("\\", "\\\\")
            if len(quote) == 1:
                text = text.replace("\n", "\\n")
            text = text.replace(quote, "".join("\\" + mark for mark in quote))
        elif len(quote) == 1 or quote in text:
            cause = "this string's quotes cannot hold the header it includes; move its source to a file"
            raise UserError(cause, path, line_at(string.string, string.start()))
        return text.replace("{", "{{").replace("}", "}}") if "f" in prefix else text

    return escape
