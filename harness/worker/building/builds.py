"""Torch's own `load_inline`, made safe for many builds at once and backed by the compiler cache.

Torch still writes the sources and the commands. Each call gets a private folder, so no two
candidates share a lock file or a library however they name their extensions.
"""

import contextlib
import ctypes
import importlib.util
import inspect
import json
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.utils import cpp_extension

from harness.files import write_atomically
from harness.memory import chain
from harness.records import Job, digest
from harness.toolchains.errors import NotEmulated
from harness.toolchains.host_values import with_host_values_apart
from harness.toolchains.torch_api import bridge
from harness.toolchains.torch_api.sources import Language, lighter_build, with_fewer_headers, with_stand_in
from harness.worker.building.compiler_cache import CompileError, CompilerCache
from harness.worker.building.jit import JitWatch
from harness.worker.building.precompiling import choose_the_judges_architecture
from harness.worker.cardless.emulation import Emulation
from harness.worker.effects.dependencies import DependencyWatch
from harness.worker.process.messages import Setup, is_wrapped

# Where hipify has written a translation, that is what gets compiled.
_SOURCES: dict[str, Language] = {
    "main.cpp": "c++",
    "main_hip.cpp": "c++",
    "cuda.cu": "cuda",
    "hip.hip": "hip",
}
_NOTABLE_HEADER_S = 5.0
# A file may build several extensions at once, whose host values have the same names.
_LOADING = threading.Lock()


class Builds:
    def __init__(
        self,
        setup: Setup,
        job: Job,
        folder: Path,
        jit: JitWatch,
        watch: DependencyWatch,
        emulation: Emulation | None,
    ) -> None:
        self._folder, self._kept_sources = folder, setup.cache / "builds" if is_wrapped(job) else None
        self._may_skip_headers = job.stage == "screen" or is_wrapped(job)
        self._may_stand_in = not job.with_real_headers
        self._jit, self._watch, self._emulation = jit, watch, emulation
        self._loaded: dict[str, Any] = {}
        self.extra: dict[str, Any] = {}
        self._cache = CompilerCache(setup.cache / "builds", setup.device.environment)
        self.with_stand_in: set[str] = set()  # folders
        self._aliases: dict[str, str] = {}
        self._arch = setup.device.arch
        self._real_load_inline: Callable[..., Any] = cpp_extension.load_inline
        self._real_import: Callable[..., Any] = cpp_extension._import_module_from_library
        real_dlopen = ctypes._dlopen  # type: ignore[attr-defined]
        for owner, name, replacement in (
            (cpp_extension, "load_inline", self._load_inline),
            (cpp_extension, "_run_ninja_build", self._build),
            (cpp_extension, "_import_module_from_library", self._import),
            # It only warns, and would run the compiler twice for a library that is already cached.
            (cpp_extension, "get_compiler_abi_compatibility_and_version", _trust_the_compiler),
            (ctypes, "_dlopen", lambda path, *rest: real_dlopen(self._aliased(path), *rest)),
        ):
            setattr(owner, name, replacement)

    def _load_inline(self, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(self._real_load_inline).bind(*args, **kwargs).arguments
        choose_the_judges_architecture(self._arch, given)
        if (key := repr(given)) not in self._loaded:
            text = repr([given["cpp_sources"], given.get("cuda_sources")])
            # A file may try again with other flags, or with another source once it has seen the error.
            with self._jit.compiling("load_inline", given["name"], text, *chain(sys.exception())):
                # Torch adds its includes to the caller's own lists.
                self._loaded[key] = self._load(
                    {k: list(v) if type(v) is list else v for k, v in given.items()}, text
                )
        return self._loaded[key]

    def _load(self, given: dict[str, Any], text: str) -> Any:
        name, wanted_folder = given["name"], given.get("build_directory")
        folder = given["build_directory"] = tempfile.mkdtemp(dir=self._folder)
        if given.get("functions") or "PYBIND11_MODULE(TORCH_EXTENSION_NAME" in text.replace(" ", ""):
            given["name"] = "extension"  # a name made of knobs would recompile the binding
        if self._kept_sources and given.get("cuda_sources"):
            given["cuda_sources"] = _kept(given["cuda_sources"], self._kept_sources)
        cpp_extension.JIT_EXTENSION_VERSIONER.entries.clear()
        library = os.path.join(folder, f"{given['name']}.so")
        if self._emulation:
            self._watch.ran(_include_flags(given), text)
            loaded = self._emulation.load_inline(given, Path(library))
        else:
            try:
                loaded = self._real_load_inline(**given)
            except CompileError:
                self._watch.ran(_include_flags(given), text)
                raise
        if wanted_folder and os.path.isdir(wanted_folder):
            # The file may go on to open the library by its path, which parallel builds all write.
            wanted = os.path.abspath(os.path.join(wanted_folder, f"{name}.so"))
            self._aliases[wanted] = library
            os.replace(shutil.copy(library, f"{wanted}.{os.getpid()}"), wanted)
        return loaded

    def _aliased(self, path: Any) -> Any:
        return self._aliases.get(os.path.abspath(path), path) if path and self._aliases else path

    def _build(self, build_directory: str, *_: object, **__: object) -> None:
        if self._emulation:
            raise NotEmulated("only an extension that `load_inline` builds can be checked without the card")
        folder = Path(build_directory)
        try:
            if not self._may_skip_headers or not self._build_lightly(folder):
                self._cache.build(folder, quickly=self._may_skip_headers)
        finally:
            self._watch.built_from(self._cache.files_read)
        if self._cache.torch_header_s > _NOTABLE_HEADER_S:
            self.extra["torch_header_s"] = round(self._cache.torch_header_s, 1)

    def _build_lightly(self, folder: Path) -> bool:
        """Torch's headers cost most of a minute in each source. Returns whether it did without most."""
        paths = [folder / name for name in _SOURCES if folder.parent == self._folder]
        written = {path: path.read_text(encoding="utf-8") for path in paths if path.exists()}
        by_stand_in = {path: with_stand_in(text, _SOURCES[path.name]) for path, text in written.items()}
        if self._may_stand_in and by_stand_in != written and self._builds(folder, by_stand_in):
            self.with_stand_in.add(str(folder))
            return True
        with_fewer = {path: with_fewer_headers(text) for path, text in written.items()}
        if with_fewer != written:
            text, values = with_host_values_apart(with_fewer.get(path := folder / "cuda.cu", ""))
            with contextlib.suppress(CompileError):  # only the source with its own numbers can be blamed
                if values and self._builds(folder, {**with_fewer, path: text}, values):
                    return True
            if self._builds(folder, with_fewer):
                return True
        _write(written)
        return False

    def _builds(self, folder: Path, sources: dict[Path, str], values: dict[str, str] | None = None) -> bool:
        _write(sources)
        with lighter_build(CompileError, OSError):
            self._cache.build(folder, quickly=True)
            with _LOADING:
                for name, value in (values or {}).items():
                    os.putenv(name, value)
                bridge.open_library(str(next(folder.glob("*.so"))))
            self.extra["stand_in"] = True
            return True
        return False

    def _import(self, name: str, folder: str, is_python_module: bool) -> Any:
        if folder in self.with_stand_in:
            module = bridge.bind_library(os.path.join(folder, f"{name}.so"), name)
            if module and is_python_module:
                return module
        if not is_python_module:
            return self._real_import(name, folder, is_python_module)
        # pybind11 remembers modules by name, and would hand back an earlier extension's.
        spec = importlib.util.spec_from_file_location(
            f"{Path(folder).name}.{name}", Path(folder, f"{name}.so")
        )
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def _kept(sources: str | list[str], folder: Path) -> str:
    """The source, naming a lasting copy as its file: a cached object outlives the folder it was built in."""
    text = sources if isinstance(sources, str) else "\n".join(sources)
    path = folder / f"{digest(text)}.cu"
    text = f"#line 2 {json.dumps(str(path), ensure_ascii=False)}\n{text}"
    write_atomically(path, text.encode())
    return text


def _write(texts: dict[Path, str]) -> None:
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")


def _include_flags(given: dict[str, Any]) -> list[str]:
    flags = [*(given.get("extra_cflags") or ()), *(given.get("extra_cuda_cflags") or ())]
    return [*" ".join(flags).split(), *(f"-I{path}" for path in given.get("extra_include_paths") or ())]


def _trust_the_compiler(compiler: str) -> tuple[bool, None]:
    return True, None
