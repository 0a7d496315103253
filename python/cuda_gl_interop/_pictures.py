"""Images, captures and render targets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _native, _objects
from ._closing import Closing
from ._compile import eager
from ._native import Port, Tensor
from ._objects import GlObject
from ._options import OptionNames, native_options
from ._sources import whole

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")


class Picture(GlObject):
    """Pixels that can be read as a tensor: an image, a capture, or a part of a render target.

    It has a `width`, a `height`, a number of `layers` and a `format`, such as "rgba8".
    """

    def __init__(
        self,
        interop: _native.Interop,
        native: _native.GlObject,
        owner: object = None,
        refresh: Callable[[], object] | None = None,
        part: str = "color",
    ) -> None:
        super().__init__(interop, native, owner, refresh)
        self._part = part
        self._set_options({})

    def _set_options(self, options: OptionNames) -> None:
        self._port = Port.of_picture(self._native, self._part, native_options(options))
        self._options = options

    def _layout(self) -> tuple[int, int, int, str]:
        self._ready_port()
        return self._native.picture(self._part)

    @property
    def width(self) -> int:
        return self._layout()[0]

    @property
    def height(self) -> int:
        return self._layout()[1]

    @property
    def layers(self) -> int:
        return self._layout()[2]

    @property
    def format(self) -> str:
        return self._layout()[3]

    def using(self, **options: Unpack[OptionNames]) -> Self:
        """The same object, with options for its reads and writes. Nothing is copied.

        layout: "hw", "hwc", "chw", or for a batch "nhw", "nhwc" or "nchw".
        dtype, channels: of a tensor that is read. By default the picture's own; with a scale, an
            offset or a projection, floats.
        scale, offset: a tensor's value is `channel * scale + offset`; one each, or one a channel.
        bgr: the tensor has blue first.
        bottom_first: the tensor has the picture's bottom row first.
        tiles: the columns and rows of an atlas, whose tiles are the pictures of a batch.
        region: x, y, width and height, as `glTexSubImage` counts them.
        level: the mip level.
        projection: the tensor has distances, and the picture is their depth buffer.
        video: the tensor is a video frame.
        """
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__)
        changed._set_options(self._options | options)
        return changed

    @overload
    def read(
        self, *, out: None = None, stream: object = None, **options: Unpack[OptionNames]
    ) -> Tensor: ...
    @overload
    def read(self, *, out: T, stream: object = None, **options: Unpack[OptionNames]) -> T: ...
    @eager
    def read(
        self, *, out: Any = None, stream: object = None, **options: Unpack[OptionNames]
    ) -> Any:
        """A copy of it, which owns its memory: by default H×W×C in its own type, top row first.

        With several layers that is N×H×W×C. With `out`, this fills and returns that tensor, whose
        shape and type say what is wanted. `using` lists the options.
        """
        picture = self.using(**options) if options else self
        if out is None:
            return _objects.read([picture], stream)[0]
        _objects.read_into(picture, out, stream)
        return out


class FixedPicture(Picture):
    """One whose size and format never change, so that any thread can ask for them at any time."""

    @functools.cached_property
    def _fixed_layout(self) -> tuple[int, int, int, str]:
        return self._native.picture(self._part)

    def _layout(self) -> tuple[int, int, int, str]:
        return self._fixed_layout


class Image(FixedPicture):
    """A texture or renderbuffer that tensors are converted into and out of."""

    @property
    def gl_name(self) -> int:
        """Its name in GL."""
        return self._native.gl_name

    @eager
    def write(self, tensor: Any, *, stream: object = None, **options: Unpack[OptionNames]) -> None:
        """Fills it from a tensor of H×W, H×W×C or C×H×W, with any strides, top row first.

        Floats from 0 to 1 fill a normalised format. A missing alpha is opaque, and one channel is
        grey. With several layers the tensor is a batch. A video frame is one tensor, or a list of
        its planes. `using` lists the options.
        """
        image = self.using(**options) if options else self
        is_strict = "dtype" in options or "channels" in options
        if stream is not None or is_strict or not _objects.write_plain(image, tensor):
            _objects.write([(image, tensor)], stream, is_strict)

    def _inputs(self, tensor: Any) -> tuple[Port, list[Any]]:
        has_planes = isinstance(tensor, list | tuple) and self._options.get("video") is not None
        return self._ready_port(), list(tensor) if has_planes else [tensor]

    @contextmanager
    def map(self, *, stream: object = None) -> Iterator[Tensor]:
        """Lends it as a tensor to change in place; see `Interop.map`."""
        with _objects.mapped([self], True, stream) as tensors:
            yield tensors[0]


class RenderTarget(Closing):
    """Colour, depth and ids, with a layer for each camera, that CUDA reads where GL drew them.

    `color`, `depth` and `ids` are pictures. Read them together with `Interop.read`. That may wait
    for the stream, so that GL can draw the next frame as soon as it returns. One layer reads as
    H×W×C, unless `layout` has an "n".

    moderngl's `detect_framebuffer` cannot take a layer. There, draw the cameras side by side into
    one layer, and read it with `tiles`.
    """

    def __init__(self, interop: _native.Interop, native: _native.GlObject) -> None:
        self._native = native
        self.color: Picture = FixedPicture(interop, native, part="color")
        self.depth: Picture = FixedPicture(interop, native, part="depth")
        self.ids: Picture = FixedPicture(interop, native, part="ids")

    def framebuffer(self, layer: int | None = 0) -> int:
        """The GL name of a layer's framebuffer, which never changes; `None` is all layers.

        Colour is output 0, and ids are output 1.
        """
        return self._native.framebuffer(None if layer is None else whole(layer, "layer"))

    def texture(self) -> int:
        """The GL name of the colour texture, to show it."""
        return self._native.texture()

    def close(self) -> None:
        """Frees it now. This can be repeated."""
        self._native.close()
