"""What exports, imports and channels have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ._closing import Closing
from ._errors import UsageError, WrongType
from ._native import Tensor
from ._waiting import wait

if TYPE_CHECKING:
    from ._native import _Received

Policy = Literal["newest", "every"]

UNNAMED = "data"
# The test for a `dict` is far faster than that for any mapping.
MAPPINGS = (dict, Mapping)


def named(tensors: Any) -> Mapping[str, Any]:
    return tensors if isinstance(tensors, MAPPINGS) else {UNNAMED: tensors}


def check_names(planes: object) -> None:
    if not isinstance(planes, MAPPINGS):
        raise WrongType(f"the planes are a {type(planes).__name__}; give a dict by their names")
    for name in planes:
        if not isinstance(name, str):
            raise WrongType(f"a plane's name must be text, but is {name!r}")


def metadata_bytes(metadata: Any) -> bytes:
    try:
        return bytes(memoryview(metadata))
    except TypeError:
        kind = type(metadata).__name__
        raise WrongType(f"`metadata` must be bytes, but is a {kind}; encode it first") from None


class Frame(Mapping[str, Tensor]):
    """Named tensors that were published together. One that was published alone is `frame["data"]`.

    `sequence` counts from 1, and `metadata` is the bytes that came with it. Between processes,
    `time` is when it was published, as `time.monotonic` counts (on Windows, `time.perf_counter`).
    """

    def __init__(self, received: _Received) -> None:
        self.sequence = received["sequence"]
        self.metadata = received["metadata"]
        self.time = received["time"]
        self._planes = dict(received["planes"])

    def __getitem__(self, name: str) -> Tensor:
        return self._planes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._planes)

    def __len__(self) -> int:
        return len(self._planes)

    def __repr__(self) -> str:
        return f"Frame({self.sequence}, {self._planes})"


class Inbox:
    """Frames between the native call that receives them and the `recv` that returns them.

    Python raises `KeyboardInterrupt` only at a call or a loop. A frame stays here until there is
    neither left, so an interrupted `recv` leaves it for the next.
    """

    def __init__(self) -> None:
        self._unread: list[_Received] = []

    def take(
        self,
        receive: Callable[[list[_Received], timedelta], None],
        timeout: float | None,
        copy: bool = True,
    ) -> Frame:
        """`receive` adds a frame to the list that it is given, if one comes in time."""
        unread = self._unread

        def attempt(stretch: timedelta) -> Frame | None:
            if not unread:
                receive(unread, stretch)
            if not (first := unread[:1]):
                return None
            if copy and not first[0]["is_copy"]:
                raise UsageError("an interrupted call left a frame; take it with `copy=False`")
            frame = Frame(first[0])
            if not unread or unread[0] is not first[0]:
                return None  # Another thread has taken it.
            del unread[0]
            return frame

        return wait(attempt, timeout)

    def clear(self) -> None:
        self._unread.clear()


class _Closable(Protocol):
    def close(self) -> None: ...


class End(Closing):
    """One end of a channel or an export."""

    _end: _Closable

    def close(self) -> None:
        """Ends it now, which the other end learns as `Disconnected`. This can be repeated."""
        self._end.close()
