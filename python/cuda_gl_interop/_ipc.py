"""Frames of named tensors between processes."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from . import _lingering, _native, _streams
from ._compile import eager
from ._errors import Disconnected, UsageError, WrongThread, WrongType
from ._frames import End, Frame, Inbox, Policy, check_names, metadata_bytes, named
from ._sources import Sources, is_bottom_first, release_finished, whole
from ._waiting import wait

# How often `wait_for_readers` looks. In between, other threads can publish.
READER_POLL_SECONDS = 0.002


class Name(str):
    """Text that is an export's name even if it starts as a path does."""


def _place(address: str | os.PathLike[str]) -> tuple[str, bool]:
    """Its text, and whether that is a path."""
    if isinstance(address, os.PathLike):
        return os.fsdecode(address), True
    if not isinstance(address, str):
        raise WrongType(f"`name` must be text or a path, but is {address!r}")
    is_path = address.replace(os.sep, "/").startswith(("/", "./", "../")) or os.path.isabs(address)
    return address, is_path and not isinstance(address, Name)


def _descriptor(end: _native.Export | _native.Import) -> int:
    if sys.platform == "win32":
        raise UsageError("Windows has no descriptor to wait on; poll, or wait on a thread")
    return end.fileno()


@functools.cache
def _finish_exports_at_exit() -> None:
    # On Windows the native module's own handler would come too late.
    atexit.register(_native.finish_exports)
    # A child of `multiprocessing` can end with `os._exit`, which runs only that module's hooks.
    if hooks := sys.modules.get("multiprocessing.util"):

        def add_hook(_: object) -> None:
            hooks.Finalize(None, _native.finish_exports, exitpriority=0)

        add_hook(None)
        # A child forgets the hooks that were added while it imported its main module.
        hooks.register_after_fork(_finish_exports_at_exit, add_hook)


class Export(End):
    """Publishes frames to up to 32 other processes on the same GPU, in Python or Rust.

    `name` is any text. A `Path`, or text that starts with `/`, `./` or `../`, is a socket's path.
    Under the policy "newest" no reader holds it up, and under "every" the slowest sets the pace.
    Any thread can call it.

    Without its `serving_thread`, readers get in only during a call. With `wait=False`, `publish`
    does not even wait for the GPU: a frame that finds no free slot replaces the newest unfinished
    one. With `allow_host_memory`, a Windows driver that refuses to share GPU memory is no error:
    the frames are then in host memory, which is slower.

    One that is collected unclosed, with frames and no reader, waits up to 30 seconds for a reader.
    A new export of that name in this process ends it sooner.
    """

    _end: _native.Export
    _has_published = False
    _is_exiting = sys.is_finalizing  # By then this module's names may be gone.

    def __init__(
        self,
        name: str | os.PathLike[str],
        *,
        policy: Policy = "newest",
        slots: int = 3,
        serving_thread: bool = True,
        wait: bool = True,
        allow_host_memory: bool = False,
        device: int | None = None,
    ) -> None:
        self.device = _streams.current_device() if device is None else whole(device, "device")
        options = str(policy), whole(slots, "slots"), bool(serving_thread), bool(wait)
        self._place = _place(name)
        _lingering.end(self._place)
        self._end = _native.Export(self._place, self.device, *options, bool(allow_host_memory))
        _finish_exports_at_exit()

    def __del__(self) -> None:
        if self._has_published and not type(self)._is_exiting():
            _lingering.keep(self._place, self._end)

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
        tensors = named(tensors)
        check_names(tensors)
        metadata = metadata_bytes(metadata)
        orders = [bool(bottom_first) or is_bottom_first(it) for it in tensors.values()]
        sources = Sources(tensors.values(), self.device, stream, [True] * len(tensors))
        if not sources.is_ready:
            self._end.check(list(zip(tensors, sources.all, orders, strict=True)), metadata)
        with sources:
            planes = list(zip(tensors, sources.all, orders, strict=True))
            on = sources.stream.handle
            self._has_published = True
            return wait(lambda stretch: self._end.publish(planes, metadata, on, stretch), timeout)

    def wait_for_readers(self, count: int = 1, timeout: float | None = None) -> None:
        """Waits until there are that many. Under "every", each then gets every frame."""
        count = whole(count, "count")

        def attempt(stretch: timedelta) -> bool | None:
            end = time.perf_counter() + stretch.total_seconds()
            while self.readers < count:
                if time.perf_counter() >= end:
                    return None
                time.sleep(READER_POLL_SECONDS)
            return True

        wait(attempt, timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Waits until the GPU has made every published frame, and sends them."""
        wait(lambda stretch: self._end.flush(stretch) or None, timeout)

    @property
    def readers(self) -> int:
        """The number of readers now."""
        return self._end.readers()

    def fileno(self) -> int:
        """For `select` or asyncio: when it is readable, look at `readers`."""
        return _descriptor(self._end)


class Import(End):
    """Receives an export's frames. It may start before the exporter, and any thread can call it.

    It is the exporter's reader as soon as both are there, even before the first `recv`.
    When the exporter is gone, one call raises `Disconnected`; later ones wait for its successor.
    Iterating gives frames until then.
    """

    _end: _native.Import

    def __init__(self, name: str | os.PathLike[str], *, device: int | None = None) -> None:
        self.device = _streams.current_device() if device is None else whole(device, "device")
        self._end = _native.Import(_place(name), self.device)
        self._inbox = Inbox()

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
        copy = bool(copy)
        return self._inbox.take(
            lambda unread, stretch: self._end.recv(unread, copy, on.handle, on.owner, stretch),
            timeout,
            copy,
        )

    def close(self) -> None:
        """Ends it now, or with the last tensor from `copy=False`. This can be repeated."""
        super().close()
        self._inbox.clear()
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
        return _descriptor(self._end)
