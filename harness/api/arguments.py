"""Checking a script's arguments against the annotations, as argparse does for the command line."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

from harness.errors import UserError

P = ParamSpec("P")
R = TypeVar("R")

_MAY_BE_ZERO = ("benchmark_index", "trials", "seed", "max_submissions")


def checked(public: type[R]) -> type[R]:
    """Without this, `yes="no"` would make a ranked submission, and `timeout=-1` would fail the kernel."""
    for name, method in inspect.getmembers(public, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            setattr(public, name, _checking(method))
    return public


def _checking(method: Callable[P, R]) -> Callable[P, R]:
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        for name, given in signature.bind(*args, **kwargs).arguments.items():
            parameter = signature.parameters[name]
            if parameter.annotation is not parameter.empty:
                for value in given if parameter.kind is parameter.VAR_POSITIONAL else [given]:
                    _check(name, value, parameter.annotation)
        return method(*args, **kwargs)

    return call


def _check(name: str, value: object, annotation: object) -> None:
    try:
        check_type(value, annotation, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)
    except TypeCheckError:
        wanted = inspect.formatannotation(annotation).replace("collections.abc.", "")
        raise UserError(f"`{name}` must be {wanted}, not {value!r:.80}") from None
    if isinstance(value, int | float) and not isinstance(value, bool):
        if name in _MAY_BE_ZERO and value < 0:
            raise UserError(f"`{name}` must be at least 0, not {value}")
        if name not in _MAY_BE_ZERO and not value > 0:
            raise UserError(f"`{name}` must be above 0, not {value}")
