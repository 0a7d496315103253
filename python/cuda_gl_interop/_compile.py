"""Keeps `torch.compile` out of the package, whose calls it cannot put into a graph."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def eager(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function break the graph, and run as plain Python. This never imports PyTorch."""
    uncompiled: Callable[P, R] | None = None

    def call(*arguments: P.args, **options: P.kwargs) -> R:
        nonlocal uncompiled
        if uncompiled is None:
            if "torch._dynamo.decorators" not in sys.modules:
                return function(*arguments, **options)
            uncompiled = sys.modules["torch"].compiler.disable(function)
        return uncompiled(*arguments, **options)

    # The compiler limits how often it compiles one code object, so each function gets its own.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return functools.wraps(function)(call)
