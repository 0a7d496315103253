"""The pair of a GL context and its GPU."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal

from . import _gl, _native, _objects, _wrappers
from ._channel import CudaReceiver, CudaSender, GlReceiver, GlSender, PlaneSpecs, plane_list
from ._errors import HostCopyWarning, UsageError
from ._frames import Policy
from ._native import Tensor
from ._objects import Buffer, Image, Picture, RenderTarget
from ._sources import Shape, dtype_name, shape_of

Route = Literal["shared", "mapped", "host-copy"]
Target = Literal["2d", "array", "cube", "3d", "rectangle", "renderbuffer"]

_fallbacks = itertools.count()


class Interop:
    """Pairs the GL context that is current on this thread with the GPU that drives it.

    It, and all that is made from it, can be called only on this thread, with that context current.
    Close those objects before you destroy the context. Where GL is not on the NVIDIA GPU,
    everything works through host memory, with one warning. `route` forces one way of sharing, and
    `device` a GPU.
    """

    def __init__(self, *, route: Route | None = None, device: int | None = None) -> None:
        self._start(_native.Interop(_gl.loader(), route, device), route)

    @classmethod
    def headless(cls, *, route: Route | None = None, device: int | None = None) -> Interop:
        """Makes a GL context with no window, and leaves it current."""
        interop = cls.__new__(cls)
        interop._start(_native.Interop.headless(route, device), route)
        return interop

    def _start(self, native: _native.Interop, route: Route | None) -> None:
        self._native = native
        if route is None and (reason := native.why_not("mapped")) and next(_fallbacks) == 0:
            message = f"copying through host memory, which is slow: {reason}"
            warnings.warn(message, HostCopyWarning, stacklevel=3)

    @property
    def device(self) -> int:
        """The number of its GPU, as tensor libraries count them."""
        return self._native.device

    def why_not(self, route: Route) -> str | None:
        """Why that way of sharing is not available, or `None` if it is."""
        return self._native.why_not(route)

    def create_buffer(self, shape: Shape, dtype: object = "uint8") -> Buffer:
        """A new, zeroed GL buffer."""
        shape = shape_of(shape)
        native = self._native.create_buffer(
            max(math.prod(shape), 0) * _native.item_size(dtype_name(dtype))
        )
        return Buffer(self._native, native, None, shape, dtype)

    def adopt_buffer(
        self, buffer: object, shape: Shape | None = None, dtype: object = None
    ) -> Buffer:
        """A buffer of yours: a moderngl, pyglet or Qt object, or a GL name. It may be bound.

        Adopt it once, and again only after you give it new storage. With no `dtype` it reads as
        bytes, and takes any tensor's. One size of `shape` can be -1, for as many as fit.
        """
        native = self._native.adopt_buffer(_wrappers.name_of(buffer, "buffer"))
        return Buffer(self._native, native, buffer, shape, dtype)

    def create_image(
        self,
        width: int,
        height: int,
        format: str = "rgba8",
        *,
        target: Target | None = None,
        layers: int = 1,
        levels: int = 1,
    ) -> Image:
        """A new, zeroed texture. `format` is GL's name in lower case, such as "r32f"."""
        target = target or ("array" if layers > 1 else "2d")
        native = self._native.create_image(format, target, (width, height, layers), levels)
        return Image(self._native, native)

    def adopt_image(self, texture: object, target: Target | None = None) -> Image:
        """A texture of yours: a moderngl, pyglet or Qt object, or a GL name. It may be bound.

        Adopt it once, and again only after you give it new storage or levels. A plain name needs
        `target` unless it is a 2D texture's.
        """
        name = _wrappers.name_of(texture, "texture")
        native = self._native.adopt_image(name, target or _wrappers.find(texture, "texture").target)
        return Image(self._native, native, texture)

    def create_capture(
        self,
        framebuffer: object,
        width: int | None = None,
        height: int | None = None,
        attachment: int | Literal["depth", "stencil"] = 0,
        format: str | None = None,
    ) -> Picture:
        """Each `read` of it takes the lower left of anyone's framebuffer; 0 is the window's.

        It serves depth, stencil and multisampling too. A number is a colour attachment's.
        The format is by default "rgba8", for depth "r32f", and for stencil "r8ui". The size is by
        default the framebuffer's own, if it has a `size` as moderngl's does.
        """
        if width is None or height is None:
            if not isinstance(size := getattr(framebuffer, "size", None), tuple):
                raise UsageError("this framebuffer does not say its size; give a width and height")
            width, height = (
                size[0] if width is None else width,
                size[1] if height is None else height,
            )
        format = format or {"depth": "r32f", "stencil": "r8ui"}.get(str(attachment), "rgba8")
        name = _wrappers.name_of(framebuffer, "framebuffer")
        native = self._native.create_capture(format, (width, height), name, attachment)
        return Picture(self._native, native, framebuffer)

    def create_render_target(
        self,
        width: int,
        height: int,
        format: str = "rgba8",
        *,
        layers: int = 1,
        depth: bool = True,
        ids: bool = False,
    ) -> RenderTarget:
        """Something to draw into that needs no capture, with a layer for each camera."""
        target, extent = "array" if layers > 1 else "2d", (width, height, layers)
        return RenderTarget(
            self._native, self._native.create_target(format, target, extent, depth, ids)
        )

    def read(self, *objects: Buffer | Picture, stream: object = None) -> tuple[Tensor, ...]:
        """A tensor for each, in one hand-over. Give a picture its options with `using`."""
        return _objects.read(objects, stream)

    def write(self, tensors: Mapping[Any, Any], *, stream: object = None) -> None:
        """Writes each buffer or image of `{object: tensor}`, in one hand-over."""
        _objects.write(tensors, stream)

    def map(
        self, *objects: Buffer | Image, copy: bool = True, stream: object = None
    ) -> AbstractContextManager[tuple[Tensor, ...]]:
        """Lends each as a tensor to change in place, in one hand-over, until the `with` block ends.

        Do not draw with them meanwhile. Each tensor is a copy on the GPU, which is written back at
        the end unless there is an exception. So it is safe to keep. What is written back is what
        the current stream, or `stream`, then sees, at the precision of the tensor's dtype.

        With `copy=False` a tensor is the buffer's own memory. **Use it, and every tensor made from
        it, only inside the block, and on the current stream or `stream`.**
        Afterwards it is freed memory.
        """
        return _objects.mapped(objects, copy, stream)

    def cuda_to_gl(
        self, planes: PlaneSpecs, *, policy: Policy = "newest", slots: int = 4
    ) -> tuple[CudaSender, GlReceiver]:
        """A channel from a worker thread to this one, of frames of `{name: (shape, dtype)}`."""
        sender, receiver = _native.GlReceiver.open(self._native, plane_list(planes), policy, slots)
        return CudaSender(sender, self.device), GlReceiver(receiver)

    def gl_to_cuda(
        self, planes: PlaneSpecs, *, policy: Policy = "newest", slots: int = 4
    ) -> tuple[GlSender, CudaReceiver]:
        """A channel from this thread to a worker, of frames of `{name: (shape, dtype)}`."""
        sender, receiver = _native.GlSender.open(self._native, plane_list(planes), policy, slots)
        return GlSender(sender, planes), CudaReceiver(receiver, self.device)
