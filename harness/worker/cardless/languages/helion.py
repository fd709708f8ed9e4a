"""Helion: it writes Triton for the card that it is told of, and that is compiled as any other."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from torch._dynamo.utils import get_torch_function_mode_stack, set_torch_function_mode_stack
from torch._inductor.runtime import hints
from torch._subclasses import fake_tensor

from harness.worker.cardless.languages import base
from harness.worker.cardless.pretend_gpu import CARDS, GPU


class Compiler(base.Compiler):
    def install(self) -> None:
        card = CARDS[arch := self.device.arch]
        kind, version = ("hip", arch) if card.gcnArchName else ("cuda", card.major * 10 + card.minor)
        limits = 65_536, 2_048, 1_024  # registers and threads of a multiprocessor, and threads of a block
        facts: Any = kind, 0, card.multi_processor_count, version, card.major, *limits, card.warp_size
        base.replace(hints.DeviceProperties, "create", lambda *_: hints.DeviceProperties(*facts))
        # A build of torch for CUDA would start the driver for its first fake tensor.
        base.replace(fake_tensor, "init_gpu_context", lambda *_: None)
        fake_tensor.FakeTensorMode.avoid_device_init = True  # type: ignore[assignment]
        runtime = importlib.import_module("helion.runtime.kernel")
        base.replace(runtime, "_find_device", lambda *_: GPU)
        base.replace(runtime.CompileEnvironment, "_to_fake_tensor", _on_the_card)
        base.replace(runtime.Kernel, "bind", self._bind)
        base.replace(runtime.BoundKernel, "compile_config", self._generate)
        base.replace(runtime.BoundKernel, "autotune", _choose_without_timing)

    def _bind(self, bind: Callable[..., Any], kernel: Any, arguments: Any) -> Any:
        with self.compiling(kernel.name, is_last_step=False), _with_true_devices():
            return bind(kernel, arguments)

    def _generate(self, generate: Callable[..., Any], bound: Any, *args: Any, **options: Any) -> Any:
        with self.compiling(bound.kernel.name), _with_true_devices():
            return generate(bound, *args, **options)


def _on_the_card(make_fake: Callable[..., Any], *args: Any) -> Any:
    fake = make_fake(*args)
    fake.fake_device = GPU
    return fake


@contextlib.contextmanager
def _with_true_devices() -> Iterator[None]:
    """Its fake tensors keep their own device, which our redirection would change."""
    modes = get_torch_function_mode_stack()
    set_torch_function_mode_stack([])
    try:
        yield
    finally:
        set_torch_function_mode_stack(modes)


def _choose_without_timing(_: object, bound: Any, *args: object, **options: object) -> Any:
    """The first of its configurations that Helion accepts, or else its default."""
    *earlier, last = bound.kernel.configs or [bound.config_spec.default_config()]
    for config in earlier:
        with contextlib.suppress(Exception):
            bound.set_config(config)
            return config
    bound.set_config(last)
    return last
