"""Waits that hear Ctrl-C."""

import math
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from ._errors import TimeoutError, UsageError

T = TypeVar("T")

# Python handles signals only between native calls, so none of those waits for longer than this.
STRETCH = 0.05


def wait(attempt: Callable[[timedelta], T | None], timeout: float | None) -> T:
    """Repeats `attempt` until it gives a result. A `timeout` of `None` waits for ever."""
    if timeout is not None and not (hasattr(timeout, "__float__") and timeout >= 0):
        raise UsageError(f"the timeout is {timeout!r}; give seconds, or None to wait for ever")
    end = math.inf if timeout is None else time.perf_counter() + float(timeout)
    while True:
        left = max(end - time.perf_counter(), 0)
        if (result := attempt(timedelta(seconds=min(left, STRETCH)))) is not None:
            return result
        if left <= STRETCH:
            raise TimeoutError(f"the wait timed out after {timeout} s")
