"""What exports, imports and channels have in common."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Protocol

from ._closing import Closing
from ._native import Tensor

Policy = Literal["newest", "every"]

UNNAMED = "data"


def named(tensors: Any) -> Mapping[str, Any]:
    return tensors if isinstance(tensors, Mapping) else {UNNAMED: tensors}


class Frame(Mapping[str, Tensor]):
    """Named tensors that were published together. One that was published alone is `frame["data"]`.

    `sequence` counts from 1, and `metadata` is the bytes that came with it. Between processes,
    `time` is when it was published, as `time.monotonic` counts.
    """

    def __init__(
        self, received: tuple[int, bytes, list[tuple[str, Tensor]]], time: float | None = None
    ) -> None:
        self.sequence, self.metadata, planes = received
        self.time, self._planes = time, dict(planes)

    def __getitem__(self, name: str) -> Tensor:
        return self._planes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._planes)

    def __len__(self) -> int:
        return len(self._planes)

    def __repr__(self) -> str:
        return f"Frame({self.sequence}, {self._planes})"


class _Closable(Protocol):
    def close(self) -> None: ...


class End(Closing):
    """One end of a channel or an export."""

    _end: _Closable

    def close(self) -> None:
        """Ends it now, which the other end learns as `Disconnected`. This can be repeated."""
        self._end.close()
