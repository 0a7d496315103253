"""The pair of a GL context and its GPU."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal, get_args

from . import _adoption, _gl, _native, _objects, _wrappers
from ._buffer import Buffer, fitted_shape
from ._channel import CudaReceiver, CudaSender, GlReceiver, GlSender, PlaneSpecs, plane_list
from ._compile import eager
from ._errors import HostCopyWarning, UsageError, WrongType
from ._frames import Policy
from ._native import Tensor
from ._pictures import Image, Picture, RenderTarget
from ._sources import Shape, dtype_name, shape_of, whole

Route = Literal["shared", "mapped", "host-copy"]
Target = Literal["2d", "array", "cube", "3d", "rectangle", "renderbuffer"]
Origin = Literal["bottom", "top"]

_fallbacks = itertools.count()


def _check_choice(value: object, name: str, choices: Any) -> None:
    if value is not None and value not in get_args(choices):
        raise UsageError(f"the {name} {value!r} is none of {get_args(choices)}")


def _device(device: int | None) -> int | None:
    return None if device is None else whole(device, "device")


def _extent(width: int, height: int, layers: int) -> tuple[int, int, int]:
    return whole(width, "width"), whole(height, "height"), whole(layers, "layers")


class Interop:
    """Pairs the GL context that is current on this thread with the GPU that drives it.

    It, and all that is made from it, can be called only on this thread, with that context current.
    Close those objects before you destroy the context. Where GL is not on the NVIDIA GPU,
    everything works through host memory, with one warning. `route` forces one way of sharing, and
    `device` a GPU.
    """

    def __init__(self, *, route: Route | None = None, device: int | None = None) -> None:
        _check_choice(route, "route", Route)
        self._start(_native.Interop(_gl.loader(), route, _device(device)), route)

    @classmethod
    def headless(cls, *, route: Route | None = None, device: int | None = None) -> Interop:
        """Makes a GL context with no window, and leaves it current."""
        _check_choice(route, "route", Route)
        interop = cls.__new__(cls)
        interop._start(_native.Interop.headless(route, _device(device)), route)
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
        return self._native.why_not(str(route))

    def create_buffer(self, shape: Shape, dtype: object = "uint8") -> Buffer:
        """A new, zeroed GL buffer."""
        shape = shape_of(shape)
        size = math.prod(shape) * _native.item_size(dtype_name(dtype))
        native = self._native.create_buffer(whole(size, "the size in bytes", below=1 << 62))
        return Buffer(self._native, native, shape, dtype)

    def adopt_buffer(
        self, buffer: object, shape: Shape | None = None, dtype: object = None
    ) -> Buffer:
        """A buffer of yours: a moderngl, pyglet, Qt or VisPy object, or a GL name. It may be bound.

        Adopt it again after you give it new storage; that closes the earlier `Buffer`. With no
        `dtype` it reads as bytes. One size of `shape` can be -1, for as many as fit.
        """
        found = _wrappers.find(buffer, "buffer")
        shape = None if shape is None else shape_of(shape, -1)
        scalar = "uint8" if dtype is None else dtype_name(dtype)
        _native.item_size(scalar)
        native = _adoption.adopt(
            ("buffer", found.name),
            buffer,
            lambda: self._native.adopt_buffer(found.name),
            # Nothing shows new storage of the same size, which `orphan` gives.
            is_stale=lambda _: True,
            check=lambda earlier: fitted_shape(shape, scalar, earlier.nbytes),
        )
        return Buffer(self._native, native, shape, dtype, buffer, found.again)

    def create_image(
        self,
        width: int,
        height: int,
        format: str = "rgba8",
        *,
        target: Target | None = None,
        layers: int = 1,
        levels: int = 1,
        origin: Origin | None = None,
    ) -> Image:
        """A new, zeroed texture. `format` is GL's name in lower case, such as "r32f".

        With `origin="top"` its row 0 is the picture's top, as imgui has it.
        """
        _check_choice(target, "target", Target)
        _check_choice(origin, "origin", Origin)
        extent, levels = _extent(width, height, layers), whole(levels, "levels")
        target = target or ("array" if layers > 1 else "2d")
        native = self._native.create_image(str(format), target, extent, levels, origin == "top")
        return Image(self._native, native)

    def adopt_image(
        self, texture: object, target: Target | None = None, *, origin: Origin | None = None
    ) -> Image:
        """A texture of yours: a moderngl, pyglet, Qt or VisPy object, or a GL name.

        It may be bound, and of any format that GL can read back. To give it new storage, close the
        `Image` first, since NVIDIA's GL refuses that until then, and adopt it again afterwards. A
        renderbuffer's plain name needs `target`.
        `origin` is the side of the picture that row 0 is at: "bottom", but for VisPy "top".
        """
        _check_choice(target, "target", Target)
        _check_choice(origin, "origin", Origin)
        found = _wrappers.find(texture, "texture")
        if target and found.target and target != found.target:
            raise UsageError(f'this texture\'s target is "{found.target}", not "{target}"')
        kind = target or found.target
        has_top_origin = found.has_top_origin if origin is None else origin == "top"
        native = _adoption.adopt(
            ("renderbuffer" if kind == "renderbuffer" else "texture", found.name),
            texture,
            lambda: self._native.adopt_image(found.name, kind, has_top_origin),
            # A plain name may have been given new storage of the same size.
            lambda earlier: found.target is None or self._native.is_stale(earlier),
        )
        image = Image(self._native, native, texture, found.again)
        size = (image.width, image.height)
        if not found.is_context_sure and found.size not in (None, size):
            image.close()
            raise UsageError(
                f"this {type(texture).__name__} is {found.size}, but its name is {size} in the "
                "current GL context; make its own context current"
            )
        return image

    def create_capture(
        self,
        framebuffer: object,
        width: int | None = None,
        height: int | None = None,
        attachment: int | Literal["depth", "stencil"] = 0,
        format: str | None = None,
    ) -> Picture:
        """Each `read` of it takes an attachment of any framebuffer, at its own size and format.

        It serves depth, stencil and multisampling too. A number is a colour attachment's. With a
        size it takes the lower left. The framebuffer 0 is the window's, whose size GL cannot tell.
        A capture of a `QOpenGLWidget` follows it through resizes.
        """
        found = _wrappers.find(framebuffer, "framebuffer")
        width = None if width is None else whole(width, "width")
        height = None if height is None else whole(height, "height")
        if not isinstance(attachment, str):
            attachment = whole(attachment, "attachment")

        def size_of(found: _wrappers.Found) -> tuple[int, int] | None:
            if width is None and height is None and found.name != 0:
                return None
            own_width, own_height = found.size or (None, None)
            size = (own_width if width is None else width, own_height if height is None else height)
            if size[0] is None or size[1] is None:
                raise UsageError("this framebuffer does not say its size; give a width and height")
            return size[0], size[1]

        format = None if format is None else str(format)
        native = self._native.create_capture(format, size_of(found), found.name, attachment)
        if (again := found.again) is None:
            return Picture(self._native, native, framebuffer)

        def refresh() -> None:
            now = again()
            native.aim(now.name, size_of(now))

        return Picture(self._native, native, framebuffer, refresh)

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
        extent = _extent(width, height, layers)
        target = "array" if layers > 1 else "2d"
        native = self._native.create_target(str(format), target, extent, bool(depth), bool(ids))
        return RenderTarget(self._native, native)

    @eager
    def read(self, *objects: Buffer | Picture, stream: object = None) -> tuple[Tensor, ...]:
        """A tensor for each, in one hand-over. Give a picture its options with `using`."""
        return _objects.read(objects, stream)

    @eager
    def write(self, tensors: Mapping[Any, Any], *, stream: object = None) -> None:
        """Writes each buffer or image of `{object: tensor}`, in one hand-over."""
        if not isinstance(tensors, Mapping):
            raise WrongType("give `{object: tensor}`")
        _objects.write(list(tensors.items()), stream)

    def map(
        self, *objects: Buffer | Image, copy: bool = True, stream: object = None
    ) -> AbstractContextManager[tuple[Tensor, ...]]:
        """Lends each as a tensor to change in place, in one hand-over, until the `with` block ends.

        Do not draw with them meanwhile. Each tensor is a copy on the GPU, which is written back at
        the end unless there is an exception. So it is safe to keep. That follows the work on the
        current stream, or `stream`, and on each stream that a library took a tensor for.

        With `copy=False` a tensor is the buffer's own memory. **Use it, and every tensor made from
        it, only inside the block.** Afterwards it is freed memory.
        """
        return _objects.mapped(objects, copy, stream)

    def cuda_to_gl(
        self, planes: PlaneSpecs, *, policy: Policy = "newest", slots: int = 4
    ) -> tuple[CudaSender, GlReceiver]:
        """A channel from a worker thread to this one, of frames of `{name: (shape, dtype)}`."""
        options = str(policy), whole(slots, "slots")
        sender, receiver = _native.GlReceiver.open(self._native, plane_list(planes), *options)
        return CudaSender(sender, self.device), GlReceiver(receiver)

    def gl_to_cuda(
        self, planes: PlaneSpecs, *, policy: Policy = "newest", slots: int = 4
    ) -> tuple[GlSender, CudaReceiver]:
        """A channel from this thread to a worker, of frames of `{name: (shape, dtype)}`."""
        options = str(policy), whole(slots, "slots")
        sender, receiver = _native.GlSender.open(self._native, plane_list(planes), *options)
        return GlSender(sender, planes), CudaReceiver(receiver, self.device)
