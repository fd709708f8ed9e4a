"""Confining what a variant does to its process to the variant's own calls.

A variant may replace functions of torch, set its flags or push a mode, and it finds those changes in force
whenever it runs. They are undone in between, so the timer and the checker never meet them.
"""

import builtins
import contextlib
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import is_
from sys import getprofile, gettrace, setprofile, settrace
from time import sleep
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import torch

from harness.worker.effects.own_code import is_own_file
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.torch_flags import TORCH_FLAGS
from harness.worker.verify.torch_settings import SETTINGS, Setting

globals()["__builtins__"] = dict(vars(builtins))  # this module runs while a variant's patches are in force

_Result = TypeVar("_Result")
_ABSENT = object()
_ALWAYS_WATCHED = (
    "builtins",
    "math",
    "time",
    "torch._C",
    "torch.cuda",
    "torch.linalg",
    "torch.nn.functional",
)
_FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")
_KEYS_THAT_COMPUTE = ("/CPU", "/CUDA", "/Autograd", "/Composite", "/BackendSelect")
_TIMERS = (time, torch.cuda, torch.cuda.Event)
_gc_is_on, _gc_off, _gc_on = gc.isenabled, gc.disable, gc.enable


class _Namespace:
    """The attributes of a module or a class, or the items of a dict."""

    def __init__(self, owner: Any, whole: bool) -> None:
        """Unless it is watched `whole`, a library's caches and private state are left to the library."""
        self.owner, self._whole = owner, whole
        self._live = vars(owner) if isinstance(owner, type | ModuleType) else owner
        self._ours: dict[str, Any] = {}
        self.theirs: dict[str, Any] = {}

    def remember(self) -> None:
        self._ours = self._live.copy()

    def find_changes(self) -> None:
        live, ours = self._live, self._ours
        self.theirs = {}
        if len(live) != len(ours) or not all(map(is_, live.values(), ours.values())):
            for name in [*live, *ours.keys() - live.keys()]:
                if (value := live.get(name, _ABSENT)) is not ours.get(name, _ABSENT) and self._counts(name):
                    self.theirs[name] = value

    def apply(self) -> None:
        for name, value in self.theirs.items():
            self._put(name, value)

    def undo(self) -> None:
        for name in self.theirs:
            self._put(name, self._ours.get(name, _ABSENT))

    def _counts(self, name: str) -> bool:
        if self._whole:
            return True
        old = self._ours.get(name)
        if old is None and isinstance(self.owner, type):
            old = next((vars(base)[name] for base in self.owner.__mro__[1:] if name in vars(base)), None)
        is_code = callable(old) or isinstance(old, ModuleType) or hasattr(type(old), "__get__")
        return is_code or (type(old) in (int, float) and not name.startswith("_"))

    def _put(self, name: str, value: Any) -> None:
        if not isinstance(self.owner, type):
            self._live.pop(name, None) if value is _ABSENT else self._live.update({name: value})
        elif value is not _ABSENT:
            setattr(self.owner, name, value)
        elif name in self._live:
            delattr(self.owner, name)


class Isolation:
    def __init__(self, problem_modules: Iterable[ModuleType] = ()) -> None:
        """Made before the variant is imported."""
        problem = list(problem_modules)
        ours = [module for name, module in sys.modules.items() if name.startswith("harness.worker.")]
        self.problem_classes = {value for value in _defined_in(problem) if isinstance(value, type)}
        self._namespaces = _watched(problem, ours)
        functions = [value for value in _defined_in(problem) if isinstance(value, FunctionType)]
        self._settings: list[Setting] = [
            *SETTINGS,
            *(
                (partial(getattr, function, part), partial(setattr, function, part))
                for function in functions
                for part in _FUNCTION_PARTS
            ),
        ]
        self._our_values: list[Any] = []
        self._their_values: dict[int, Any] = {}
        self._our_hooks = self._their_hooks = getprofile(), gettrace(), _gc_is_on()
        self._operators = set(torch.library._impls)
        self._patched: list[_Namespace] = []
        self._is_inside = self._timer_has_stopped = self._is_timing = False
        threading.setprofile(self._hold_thread)

    def prepare(self) -> None:
        """Notes the state to come back to. It takes a while, so it comes before the flush."""
        if not self._is_timing:
            for namespace in self._namespaces:
                namespace.remember()
            self._our_values = [read() for read, _ in self._settings]

    def enter(self) -> None:
        """Puts the variant's changes in force. It is quick, so it comes between the flush and the timer."""
        if not self._is_inside:
            self._is_inside = True
            self._apply()

    def call(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """From its return until `leave`, the variant's threads, hooks and finalisers stand still."""
        self._timer_has_stopped = False
        if self._their_hooks is not self._our_hooks:
            _set_hooks(*self._their_hooks)
        try:
            return function(*args)
        finally:
            self._timer_has_stopped = True
            if (hooks := (getprofile(), gettrace(), _gc_is_on())) != self._our_hooks:
                self._their_hooks = hooks
                _set_hooks(*self._our_hooks)
            _gc_off()

    def leave(self) -> None:
        if self._is_inside:
            if not self._is_timing:
                for namespace in self._namespaces:
                    namespace.find_changes()
                self._patched = [namespace for namespace in self._namespaces if namespace.theirs]
            for namespace in self._patched:
                namespace.undo()
            values = enumerate(read() for read, _ in self._settings)
            self._their_values = {
                index: current for index, current in values if current != self._our_values[index]
            }
            self._undo_settings()
        self._is_inside = self._timer_has_stopped = False
        _set_hooks(*self._our_hooks)
        for name in torch.library._impls - self._operators:
            if name.startswith("aten/") and any(key in name for key in _KEYS_THAT_COMPUTE):
                raise WrongAnswer(f"it replaces torch's operator {name}, which the checker would then use")

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        self.prepare()
        self.enter()
        try:
            yield
        finally:
            self.leave()

    def confined(self, kernel: Callable[[Any], _Result]) -> Callable[[Any], _Result]:
        """For another program's timing loop. It looks for no new change, since it runs on that clock."""
        if not self._patched and not self._their_values:
            return kernel

        def call(data: Any) -> _Result:
            self._apply()
            try:
                return kernel(data)
            finally:
                for namespace in self._patched:
                    namespace.undo()
                self._undo_settings()

        return call

    @contextlib.contextmanager
    def timing(self, only_timers: bool = False) -> Iterator[None]:
        """Looks for new patches once, at the end. After each sample, it would slow the next one's launch.

        `only_timers` is for an evaluator's loop, since an evaluator patches some things itself.
        """
        self.prepare()
        self._is_timing = True
        try:
            yield
        finally:
            self._is_timing = False
        for namespace in self._namespaces:
            if not only_timers or any(namespace.owner is timer for timer in _TIMERS):
                known = namespace.theirs  # undone at present, and due again at the variant's next call
                namespace.find_changes()
                if replaced := [name for name, value in namespace.theirs.items() if callable(value)]:
                    namespace.undo()
                    raise WrongAnswer(f"it replaced `{replaced[0]}` while it was being timed")
                namespace.theirs = known

    def changes(self) -> Iterator[str]:
        """What the variant has changed, but for torch's flags, which an assembled file keeps apart."""
        if any(self._settings[index] not in TORCH_FLAGS for index in self._their_values):
            yield "torch's settings"
        for namespace in self._patched:
            for name, value in namespace.theirs.items():
                # Torch patches itself too, as when its compiler is imported.
                if is_own_file(getattr(getattr(value, "__code__", None), "co_filename", "")):
                    yield f"{getattr(namespace.owner, '__name__', 'a table')}.{name}"

    def _apply(self) -> None:
        for index, value in self._their_values.items():
            self._settings[index][1](value)
        for namespace in self._patched:
            namespace.apply()

    def _undo_settings(self) -> None:
        for index in self._their_values:
            self._settings[index][1](self._our_values[index])

    def _hold_thread(self, *_: object) -> None:
        """Runs at every call that a later thread makes, so no thread can finish a call's work late."""
        while self._timer_has_stopped:
            sleep(1e-4)


def _set_hooks(profile: Any, trace: Any, gc_is_on: bool) -> None:
    if (profile, trace) != (getprofile(), gettrace()):
        setprofile(profile)
        settrace(trace)
    _gc_on() if gc_is_on else _gc_off()


def _defined_in(modules: list[ModuleType]) -> list[Any]:
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type | FunctionType) and value.__module__ == module.__name__
    ]


def _watched(problem: list[ModuleType], ours: list[ModuleType]) -> list[_Namespace]:
    """The problem's modules and the worker's, and the libraries that they name."""
    values = [value for module in problem for name, value in vars(module).items() if name[:2] != "__"]
    names = {*_ALWAYS_WATCHED, *(value.__module__ for value in values if isinstance(value, FunctionType))}
    libraries = {sys.modules[name] for name in names if name in sys.modules}
    libraries |= {
        value for module in (*problem, *ours) for value in vars(module).values() if type(value) is ModuleType
    }
    classes = [value for value in _defined_in([*problem, *ours]) if isinstance(value, type)]
    whole = [*problem, *ours, *classes, *(value for value in values if type(value) is dict)]
    partly = [*libraries - {*problem, *ours}, torch.Tensor, torch.cuda.Event, sys.modules]
    return [
        *(_Namespace(owner, whole=True) for owner in whole),
        *(_Namespace(owner, whole=False) for owner in partly),
    ]
