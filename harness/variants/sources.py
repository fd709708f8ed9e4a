"""Reading a variant's files, with each knob's literal swapped for a placeholder, and inlining
the text files that they read or `#include`."""

import ast
import os
import re
from collections.abc import Callable
from pathlib import Path

from harness.errors import UserError
from harness.files import MAX_TEXT_BYTES, line_at, read_text
from harness.source_text import C_TOKEN, Edit, PythonText, apply_edits, embedded_c, string_prefix
from harness.variants.knobs import Knob, Language, find_knobs

# An identifier, so that text with placeholders still parses.
PLACEHOLDER = re.compile(r"__knob_(\d+)__")
_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hip", ".inc", ".inl")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"(?P<name>[^"\n]+)"[ \t]*(?://.*)?$', re.MULTILINE)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once.*$", re.MULTILINE)


class Sources:
    """The files of one variant. Placeholder number i stands for `knobs[i]`."""

    def __init__(self) -> None:
        self.knobs: list[Knob] = []
        self.reads: dict[Path, list[Path]] = {}  # the files that each module reads as text
        self._marked: dict[Path, str] = {}

    def module(self, path: Path) -> PythonText:
        """A Python file with every file that it reads or includes written into it."""
        module = PythonText(self._read(path, "python"), path)
        edits = self._embedded_includes(module)
        if "__file__" in module.text:
            edits += self._file_reads(module)
        return PythonText(apply_edits(module.text, edits), path) if edits else module

    def _read(self, path: Path, language: Language) -> str:
        if path not in self._marked:
            text, edits = read_text(path), []
            if clash := PLACEHOLDER.search(text):
                raise UserError(
                    f"the name {clash[0]} is reserved; rename it", path, line_at(text, clash.start())
                )
            for knob in find_knobs(text, path, language):
                edits.append(Edit(knob.start, knob.start + len(knob.written), f"__knob_{len(self.knobs)}__"))
                self.knobs.append(knob)
            self._marked[path] = apply_edits(text, edits)
        return self._marked[path]

    def _file_reads(self, module: PythonText) -> list[Edit]:
        folders: dict[str, Path] = {"__file__": module.path}
        for statement in module.tree.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if found := _path(value, folders):
                    folders[name] = found
        edits = []
        for node in ast.walk(module.tree):
            if isinstance(node, ast.Call) and (path := _file_read_by(node, folders)) and path != module.path:
                if not path.is_file():
                    raise UserError(
                        f"it reads {path.name}, which is not in {path.parent}", module.path, node.lineno
                    )
                if path.suffix in _C_SUFFIXES:
                    text = self._with_includes(self._read(path, "c"), path, {path})
                else:
                    text = read_text(path)
                self.reads.setdefault(module.path, []).append(path)
                edits.append(module.replace(node, _string_literal(text)))
        return edits

    def _embedded_includes(self, module: PythonText) -> list[Edit]:
        edits = []
        for string in embedded_c(module.text):
            body = self._with_includes(string["body"], module.path, set(), _escaper(string, module.path))
            if body != string["body"]:
                edits.append(Edit(*string.span("body"), body))
        return edits

    def _with_includes(
        self, text: str, path: Path, done: set[Path], escape: Callable[[str], str] = str
    ) -> str:
        """`done` holds the headers that need no second copy: open ones, and once-only ones."""
        if not _INCLUDE.search(text):
            return text
        comments = [token.span() for token in C_TOKEN.finditer(text) if token["comment"]]

        def expand(include: re.Match[str]) -> str:
            header = Path(os.path.normpath(path.parent / include["name"]))
            if not header.is_file() or any(start <= include.start() < end for start, end in comments):
                return include[0]  # the compiler's to find
            if header in done:
                return ""
            before = text[: include.start()]
            conditional = len(re.findall(r"#\s*if", before)) > len(re.findall(r"#\s*endif", before))
            known = {header, *done}
            body = self._with_includes(self._read(header, "c"), header, known).rstrip("\n")
            if _PRAGMA_ONCE.search(body):
                guard = re.sub(r"\W", "_", os.path.relpath(header, next(iter(self._marked)).parent))
                guard = f"INCLUDED_{guard.strip('_').upper()}"
                body = (
                    _PRAGMA_ONCE.sub(f"#ifndef {guard}\n#define {guard}", body, count=1)
                    + f"\n#endif  // {guard}"
                )
                if not conditional:
                    done.update(known)
            if len(body) > MAX_TEXT_BYTES:
                raise UserError("is too large once its includes are written into it", header)
            return escape(body)

        return _INCLUDE.sub(expand, text)


def _file_read_by(call: ast.Call, known: dict[str, Path]) -> Path | None:
    match call.func:
        case ast.Attribute(value=path, attr="read_text"):
            return _path(path, known)
        case ast.Attribute(value=ast.Call(func=ast.Name(id="open"), args=[path]), attr="read") if (
            not call.args
        ):
            return _path(path, known)
    return None


def _path(node: ast.expr, known: dict[str, Path]) -> Path | None:
    """The path that an expression built on `__file__` names, as far as syntax can tell."""

    def moved(base: ast.expr, *steps: object) -> Path | None:
        start = _path(base, known)
        return start and Path(os.path.normpath(start.joinpath(*map(str, steps))))

    match node:
        case ast.Name(id=name):
            return known.get(name)
        case ast.Attribute(value=base, attr="parent"):
            return moved(base, "..")
        case ast.BinOp(left=base, op=ast.Div(), right=ast.Constant(value=name)):
            return moved(base, name)
        case ast.Call(func=ast.Attribute(value=base, attr="with_name"), args=[ast.Constant(value=name)]):
            return moved(base, "..", name)
        case ast.Call(func=ast.Attribute(value=base, attr="with_suffix"), args=[ast.Constant(value=suffix)]):
            file = moved(base)
            return file and file.with_name(f"{file.stem}{suffix!s}")
        case ast.Call(func=ast.Attribute(value=base, attr="resolve" | "absolute"), args=[]):
            return moved(base)
        case ast.Call(func=ast.Attribute(attr="dirname"), args=[base]):
            return moved(base, "..")
        case ast.Call(func=ast.Attribute(attr="join"), args=[base, ast.Constant(value=name)]):
            return moved(base, name)
        case ast.Call(
            func=ast.Name(id="Path") | ast.Attribute(attr="Path" | "abspath" | "realpath"), args=[base]
        ):
            return moved(base)
    return None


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
        if len(quote) == 1 or ("r" in prefix and quote in text):
            cause = "this string's quotes cannot hold the header it includes; move its source to a file"
            raise UserError(cause, path, line_at(string.string, string.start()))
        if "r" not in prefix:
            text = text.replace("\\", "\\\\").replace(quote, "".join("\\" + mark for mark in quote))
        return text.replace("{", "{{").replace("}", "}}") if "f" in prefix else text

    return escape
