"""cuTile: each launch compiles its kernel for the types and constants that it is given."""

import importlib
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from harness.toolchains.errors import NotEmulated
from harness.worker.cardless.languages import base

_NO_ASSEMBLER = "only its front end ran, since tileiras is missing; it comes with CUDA 13.1 and later"


class Compiler(base.Compiler):
    def install(self) -> None:
        self._tile, self._compilation, self._compiler = (
            importlib.import_module(f"cuda.tile{name}") for name in ("", ".compilation", "._compile")
        )
        self._seen: set[tuple[Any, str]] = set()
        vars(self._tile)["launch"] = self._launch

    def _launch(self, stream: object, grid: object, kernel: Any, arguments: Sequence[Any]) -> None:
        function, compilation = kernel._annotated_function, self._compilation
        self.findings.skip(f"cuTile's {(name := function.pyfunc.__name__)}")
        if self.findings.only_watches:
            return
        with self.compiling(name):
            if len(arguments) != len(constants := function.constant_parameter_mask):
                raise TypeError(f"{name} takes {len(constants)} arguments, but is given {len(arguments)}")
            wide = map(max, function.int64_parameter_mask, function.int64_index_parameter_mask)
            parameters = list(map(self._parameter, arguments, constants, wide))
            if (key := (kernel, repr(parameters))) not in self._seen:
                convention = compilation.CallingConvention.cutile_python_v1()
                self._compile(kernel, compilation.KernelSignature(parameters, convention), name)
                self._seen.add(key)

    def _parameter(self, value: Any, is_constant: bool, is_wide: bool) -> Any:
        """cuTile's own reading of the arguments asks the driver."""
        tile, compilation = self._tile, self._compilation
        integer = tile.int64 if is_wide else tile.int32
        if isinstance(value, int | float):
            dtype = (
                tile.bool_ if isinstance(value, bool) else integer if isinstance(value, int) else tile.float32
            )
            return value if is_constant else compilation.ScalarConstraint(dtype)
        dtype = str(getattr(value, "dtype", "")).removeprefix("torch.").replace("bool", "bool_")
        if not (isinstance(value, Tensor) and hasattr(tile, dtype)):
            raise NotEmulated(f"an argument is a {dtype or type(value).__name__}")
        step = 16 // value.itemsize
        return compilation.ArrayConstraint(
            getattr(tile, dtype),
            value.ndim,
            index_dtype=integer,
            stride_lower_bound_incl=0,
            alias_groups=(),
            may_alias_internally=False,
            stride_constant=[1 if stride == 1 else None for stride in value.stride()],
            stride_divisible_by=[1 if stride % step else step for stride in value.stride()],
            base_addr_divisible_by=16,
        )

    def _compile(self, kernel: Any, signature: Any, name: str) -> None:
        given = kernel._annotated_function, [signature], self.device.arch, kernel._compiler_options
        try:
            self._compiler._find_compiler_bin()
        except FileNotFoundError:
            self.findings.not_compiled.append(f"cuTile's {name}: {_NO_ASSEMBLER}")
            version = max(self._compiler._all_bytecode_versions(False))
            steps = {"bytecode_version": version, "return_bytecode": True, "return_cubin": False}
        else:
            steps = {}
        if cubin := self._compiler.compile_tile(*given, **steps).cubin:
            self.report(cubin, lambda _: name)
