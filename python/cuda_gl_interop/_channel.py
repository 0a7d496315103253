"""Frames of named tensors between a worker thread and the GL thread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from . import _native, _streams, _wrappers
from ._compile import eager
from ._errors import UsageError
from ._frames import End, Frame, named
from ._sources import Shape, Sources, dtype_name, shape_of
from ._waiting import wait

PlaneSpecs = Mapping[str, tuple[Shape, object]]


def plane_list(planes: PlaneSpecs) -> list[tuple[str, Sequence[int], str]]:
    return [(name, shape_of(shape), dtype_name(dtype)) for name, (shape, dtype) in planes.items()]


class CudaSender(End):
    """The worker's end of a channel to GL. Any thread can call it."""

    _end: _native.CudaSender

    def __init__(self, native: _native.CudaSender, device: int) -> None:
        self._end, self.device = native, device

    @eager
    def publish(
        self,
        tensors: Any,
        metadata: bytes = b"",
        *,
        timeout: float | None = None,
        stream: object = None,
    ) -> int:
        """Waits for a slot, copies a tensor into each plane, and returns the frame's number.

        Give `{name: tensor}`, or one tensor for a plane that is called "data".
        """
        tensors, metadata = named(tensors), bytes(memoryview(metadata))
        with Sources(tensors.values(), self.device, stream, [True] * len(tensors)) as sources:
            planes, on = list(zip(tensors, sources.all, strict=True)), sources.stream.handle
            return wait(lambda stretch: self._end.publish(planes, metadata, on, stretch), timeout)


class GlFrame:
    """A frame for GL to draw, until the receiver's next `latest`.

    Its planes are in the GL buffer `gl_name` of `nbytes`, each at the bytes `ranges[name]`. The
    next frame is in another buffer. `sequence` counts from 1, and `metadata` is the bytes that came
    with it. `is_new` is true the first time only.
    """

    def __init__(
        self,
        native: _native.GlReceiver,
        shown: tuple[int, bytes, bool, int, list[tuple[str, int, int]]],
    ) -> None:
        self._end = native
        self.sequence, self.metadata, self.is_new, self.gl_name, ranges = shown
        self.ranges = {name: range(start, end) for name, start, end in ranges}
        self.nbytes = ranges[-1][2]

    def read(self, name: str) -> bytes:
        """A copy of that plane on the host. GL may refuse to map the buffer itself."""
        return self._end.read(self.sequence, name)

    def texture(self, name: str, format: str | None = None) -> int:
        """The GL name of a 2D texture with that plane of H×W, or H×W×C with 1, 2 or 4 channels.

        The plane's first row is at GL's bottom, where `Image.write` puts it at the top. The name
        never changes. Bytes are normalised, unless `format` says otherwise.
        """
        return self._end.texture(self.sequence, name, format)


class GlReceiver(End):
    """The GL thread's end of a channel from a worker."""

    _end: _native.GlReceiver

    def __init__(self, native: _native.GlReceiver) -> None:
        self._end = native

    def latest(self) -> GlFrame | None:
        """The newest finished frame, or under "every" the next; or else the same again.

        It returns at once, with `None` until the first.
        """
        shown = self._end.latest()
        return GlFrame(self._end, shown) if shown else None

    def set_planes(self, planes: PlaneSpecs) -> None:
        """Gives the frames from now on other planes. Frames in flight keep theirs."""
        self._end.set_planes(plane_list(planes))

    def restart(self) -> None:
        """Drops every frame so far. The worker's next `publish` raises `Cancelled`."""
        self._end.restart()


class GlSender(End):
    """The GL thread's end of a channel to a worker."""

    _end: _native.GlSender

    def __init__(self, native: _native.GlSender, planes: PlaneSpecs) -> None:
        self._end, self._planes = native, plane_list(planes)

    def publish(
        self, framebuffer: object, planes: Mapping[str, Any], metadata: bytes = b""
    ) -> int | None:
        """Captures a frame, top row first, and returns its number; or `None` if no slot is free.

        Each plane is given a colour attachment's number, "depth", "stencil", or a NumPy array. The
        frame reaches the worker during a later call, such as `flush`.
        """
        source = _wrappers.name_of(framebuffer, "framebuffer")
        fillings = [(name, self._filling(name, it)) for name, it in planes.items()]
        return self._end.publish(source, fillings, bytes(memoryview(metadata)))

    def _filling(self, name: str, source: Any) -> int | str | bytes:
        if isinstance(source, int | str):
            return source
        found = (tuple(getattr(source, "shape", ())), dtype_name(getattr(source, "dtype", None)))
        if (name, *found) not in self._planes:
            raise UsageError(
                f"`{name}` is {found[1]} {found[0]}, but the planes are {self._planes}"
            )
        return memoryview(source).tobytes()

    def flush(self, timeout: float | None = None) -> None:
        """Waits for GL to finish every published frame, and hands them to the worker."""
        wait(self._end.flush, timeout)

    def set_planes(self, planes: PlaneSpecs) -> None:
        """Gives the frames from now on other planes. Frames in flight keep theirs."""
        self._end.set_planes(plane_list(planes))
        self._planes = plane_list(planes)


class CudaReceiver(End):
    """The worker's end of a channel from GL. Any thread can call it."""

    _end: _native.CudaReceiver

    def __init__(self, native: _native.CudaReceiver, device: int) -> None:
        self._end, self.device = native, device

    def recv(self, timeout: float | None = None, *, stream: object = None) -> Frame:
        """The next frame, or `TimeoutError`. Its tensors are copies, to change and to keep."""
        on = _streams.current(self.device, stream)
        return Frame(wait(lambda stretch: self._end.recv(on.handle, stretch), timeout))
