"""Frames of named tensors between processes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from . import _native, _streams
from ._compile import eager
from ._errors import Disconnected, WrongThread
from ._frames import End, Frame, Policy, named
from ._sources import Sources, is_bottom_first, release_finished
from ._waiting import wait


class Name(str):
    """Text that is an export's name even if it starts as a path does."""


def _place(address: str | os.PathLike[str]) -> tuple[str, bool]:
    """Its text, and whether that is a path."""
    if not isinstance(address, str):
        return os.fspath(address), True
    return address, not isinstance(address, Name) and address.startswith(("/", "./", "../"))


class Export(End):
    """Publishes frames to up to 32 other processes on the same GPU, in Python or Rust.

    `name` has letters, digits, `-`, `_` and `.`; with a `/` it is a socket's path. Under the policy
    "newest" no reader holds it up, and under "every" the slowest sets the pace. Readers get in only
    during a call, unless there is a `serving_thread`. Any thread can call it.
    """

    _end: _native.Export

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        policy: Policy = "newest",
        slots: int = 3,
        serving_thread: bool = False,
        device: int | None = None,
    ) -> None:
        self.device = _streams.current_device() if device is None else device
        self._end = _native.Export(_place(name), self.device, policy, slots, serving_thread)

    @eager
    def publish(
        self,
        tensors: Any,
        metadata: bytes = b"",
        *,
        bottom_first: bool = False,
        timeout: float | None = None,
        stream: object = None,
    ) -> int:
        """Copies one tensor, or up to 16 as `{name: tensor}`, and returns the frame's number.

        Up to 4,096 bytes of metadata go with it. This waits only for a free slot; the frame leaves
        by itself once the GPU has made it. `bottom_first` tells readers the pictures' row order,
        which a `Tensor` of this package knows by itself.
        """
        tensors, metadata = named(tensors), bytes(memoryview(metadata))
        with Sources(tensors.values(), self.device, stream, [True] * len(tensors)) as sources:
            orders = [bottom_first or is_bottom_first(it) for it in tensors.values()]
            planes, on = list(zip(tensors, sources.all, orders, strict=True)), sources.stream.handle
            return wait(lambda stretch: self._end.publish(planes, metadata, on, stretch), timeout)

    def wait_for_readers(self, count: int = 1, timeout: float | None = None) -> None:
        """Under "every", a reader gets only the frames that are published after its first `recv`.

        Two processes that read each other must each call `recv` before they wait here.
        """
        wait(lambda stretch: self._end.wait_for_readers(count, stretch), timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Waits until the GPU has made every published frame, and sends them."""
        wait(self._end.flush, timeout)

    @property
    def readers(self) -> int:
        """The number of readers now. Asking lets new ones in."""
        return self._end.readers()

    def fileno(self) -> int:
        """For `select` or asyncio: when it is readable, look at `readers`."""
        return self._end.fileno()


class Import(End):
    """Receives an export's frames. It may start before the exporter, and any thread can call it.

    When the exporter is gone, one call raises `Disconnected`; later ones wait for its successor.
    Iterating gives frames until then.
    """

    _end: _native.Import

    def __init__(self, name: str | os.PathLike[str], *, device: int | None = None) -> None:
        self.device = _streams.current_device() if device is None else device
        self._end = _native.Import(_place(name), self.device)

    def recv(
        self, timeout: float | None = None, *, copy: bool = True, stream: object = None
    ) -> Frame:
        """The next frame, or `TimeoutError`. Its tensors are copies: write to them, and keep them.

        With `copy=False` they are the exporter's own memory, which stays as it is while any of them
        lives. **Never write to them: that breaks the CUDA context.** The streams that use them must
        outlive them. Holding more than 8 such frames, or under "every" all slots, is an error.
        """
        release_finished()  # Those tensors may be the last ones of earlier frames.
        on = _streams.current(self.device, stream)
        return Frame(*wait(lambda it: self._end.recv(copy, on.handle, on.owner, it), timeout))

    def close(self) -> None:
        """Ends it now, or with the last tensor from `copy=False`. This can be repeated."""
        super().close()
        with contextlib.suppress(WrongThread):  # A forked child has nothing to release.
            release_finished()

    def __iter__(self) -> Iterator[Frame]:
        while True:
            try:
                yield self.recv()
            except Disconnected:
                return

    def fileno(self) -> int:
        """For `select` or asyncio: when it is readable, call `recv(0)` until that times out."""
        return self._end.fileno()
