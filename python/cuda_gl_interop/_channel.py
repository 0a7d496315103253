"""Frames of named tensors between a worker thread and the GL thread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native, _streams, _wrappers
from ._compile import eager
from ._errors import UsageError, WrongType
from ._frames import End, Frame, Inbox, check_names, metadata_bytes, named
from ._sources import Shape, Sources, dtype_name, is_bottom_first, shape_of, whole
from ._waiting import wait

if TYPE_CHECKING:
    from ._native import _Shown

PlaneSpecs = Mapping[str, tuple[Shape, object]]


def plane_list(planes: PlaneSpecs) -> list[tuple[str, Sequence[int], str]]:
    check_names(planes)
    for name, plane in planes.items():
        if not isinstance(plane, tuple | list) or len(plane) != 2:
            raise WrongType(f"the plane `{name}` is {plane!r}; give its `(shape, dtype)`")
    return [(name, shape_of(shape), dtype_name(dtype)) for name, (shape, dtype) in planes.items()]


class CudaSender(End):
    """The worker's end of a channel to GL. Any thread can call it."""

    _end: _native.CudaSender

    def __init__(self, native: _native.CudaSender, device: int) -> None:
        self._end = native
        self.device = device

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

        Give `{name: tensor}`, or one tensor for a plane that is called "data". After a restart the
        frame still goes to GL, as the old job's last, and then this raises `Cancelled`.
        """
        tensors = named(tensors)
        check_names(tensors)
        metadata = metadata_bytes(metadata)
        if any(map(is_bottom_first, tensors.values())):
            raise UsageError("a channel's pictures are top row first; read without `bottom_first`")
        with Sources(tensors.values(), self.device, stream, [True] * len(tensors)) as sources:
            planes = list(zip(tensors, sources.all, strict=True))
            on = sources.stream.handle
            return wait(lambda stretch: self._end.publish(planes, metadata, on, stretch), timeout)

    def wait_for_restart(self, timeout: float | None = None) -> int:
        """Sleeps until there is a new job, and returns its number. For a converged picture."""
        return wait(self._end.wait_for_restart, timeout)


class GlFrame:
    """A frame for GL to draw, until the receiver's next `latest`.

    Its planes are in the GL buffer `gl_name` of `nbytes`, each at the bytes `ranges[name]`. The
    next frame is in another buffer. `sequence` counts from 1, `job` is the number of restarts
    before it, and `metadata` is the bytes that came with it. `is_new` is true the first time only.
    """

    def __init__(self, native: _native.GlReceiver, shown: _Shown) -> None:
        self._end = native
        self.sequence = shown["sequence"]
        self.job = shown["job"]
        self.metadata = shown["metadata"]
        self.is_new = shown["is_new"]
        self.gl_name = shown["gl_name"]
        self.ranges = {name: range(start, end) for name, start, end in shown["ranges"]}
        self.nbytes = max(it.stop for it in self.ranges.values())

    def read(self, name: str) -> bytes:
        """A copy of that plane on the host. GL may refuse to map the buffer itself."""
        return self._end.read(self.sequence, str(name))

    def texture(
        self, name: str, format: str | None = None, *, origin: Literal["bottom", "top"] = "bottom"
    ) -> int:
        """The GL name of a 2D texture with that plane of H×W, or H×W×C with 1, 2 or 4 channels.

        The rows are as `Image.write` stores them, and `origin` is as for `Interop.adopt_image`. The
        name never changes. `uint8` and `uint16` are normalised, unless `format` says otherwise.
        """
        if origin not in ("bottom", "top"):
            raise UsageError(f'the origin {origin!r} is neither "bottom" nor "top"')
        format = None if format is None else str(format)
        return self._end.texture(self.sequence, str(name), format, origin == "top")


class GlReceiver(End):
    """The GL thread's end of a channel from a worker."""

    _end: _native.GlReceiver

    def __init__(self, native: _native.GlReceiver) -> None:
        self._end = native
        self._unread: list[_Shown] = []  # As in an `Inbox`, a frame outlasts a Ctrl-C here.

    def latest(self) -> GlFrame | None:
        """The newest finished frame, or under "every" the next; or else the same again.

        It returns at once, with `None` until the first. A worker that has closed its end leaves its
        last frame here; if it left none, this raises `Disconnected`.
        """
        if not self._unread:
            self._end.latest(self._unread)
        if not self._unread:
            return None
        frame = GlFrame(self._end, self._unread[0])
        del self._unread[0]
        return frame

    @property
    def is_finished(self) -> bool:
        """Whether no new frame will come: the worker's end is closed, and its frames were taken."""
        return self._end.is_finished() and not self._unread

    @property
    def job(self) -> int:
        """The number of restarts and cancels so far."""
        return self._end.job()

    def set_planes(self, planes: PlaneSpecs) -> None:
        """Gives the frames from now on other planes. Frames in flight keep theirs."""
        self._end.set_planes(plane_list(planes))

    def restart(self) -> None:
        """Starts a new job: the worker's next `publish` raises `Cancelled`.

        Until the new job has a frame, the old job's newest is shown.
        """
        self._end.restart()

    def cancel(self) -> None:
        """Drops every frame. The worker gets `Cancelled`, and then waits for a `restart`."""
        self._end.cancel()
        self._unread.clear()


class GlSender(End):
    """The GL thread's end of a channel to a worker."""

    _end: _native.GlSender

    def __init__(self, native: _native.GlSender, planes: PlaneSpecs) -> None:
        self._end = native
        self._planes = plane_list(planes)

    def publish(
        self,
        framebuffer: object,
        planes: Mapping[str, Any],
        metadata: bytes = b"",
        *,
        timeout: float | None = None,
    ) -> int:
        """Captures a frame, top row first, and returns its number. It leaves by itself.

        Each plane is given a colour attachment's number, "depth", "stencil", or a NumPy array. This
        waits for a free slot: under "every" for the worker, and otherwise only for earlier frames.
        """
        source = _wrappers.name_of(framebuffer, "framebuffer")
        check_names(planes)
        fillings = [(name, self._filling(name, it)) for name, it in planes.items()]
        metadata = metadata_bytes(metadata)
        return wait(lambda stretch: self._end.publish(source, fillings, metadata, stretch), timeout)

    def _filling(self, name: str, source: Any) -> int | str | bytes:
        if isinstance(source, str):
            return source
        if isinstance(source, int):
            return whole(source, name)
        found = (tuple(getattr(source, "shape", ())), dtype_name(getattr(source, "dtype", None)))
        if (name, *found) not in self._planes:
            raise UsageError(
                f"`{name}` is {found[1]} {found[0]}, but the planes are {self._planes}"
            )
        return memoryview(source).tobytes()

    def flush(self, timeout: float | None = None) -> None:
        """Waits until GL has finished every published frame."""
        wait(lambda stretch: self._end.flush(stretch) or None, timeout)

    def set_planes(self, planes: PlaneSpecs) -> None:
        """Gives the frames from now on other planes. Frames in flight keep theirs."""
        self._end.set_planes(plane_list(planes))
        self._planes = plane_list(planes)


class CudaReceiver(End):
    """The worker's end of a channel from GL. Any thread can call it."""

    _end: _native.CudaReceiver

    def __init__(self, native: _native.CudaReceiver, device: int) -> None:
        self._end = native
        self.device = device
        self._inbox = Inbox()

    def recv(self, timeout: float | None = None, *, stream: object = None) -> Frame:
        """The next frame, or `TimeoutError`. Its tensors are copies, to change and to keep."""
        on = _streams.current(self.device, stream)
        return self._inbox.take(
            lambda unread, stretch: self._end.recv(unread, on.handle, on.owner, stretch), timeout
        )
