"""Buffers, images, captures and render targets."""

from __future__ import annotations

import abc
import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import _native, _streams
from ._closing import Closing
from ._compile import eager
from ._errors import UsageError
from ._native import Tensor
from ._options import OptionNames, Options
from ._sources import Shape, Sources, dtype_name, is_bottom_first, shape_of
from ._streams import is_instance

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class GlObject(Closing):
    """What one hand-over gives to CUDA."""

    def __init__(
        self, interop: _native.Interop, native: _native.GlObject, owner: object = None
    ) -> None:
        self._interop, self._native = interop, native
        self._owner = owner  # A wrapper's object may delete the GL object when it is collected.

    @abc.abstractmethod
    def _read(self, mapping: _native.Mapping, index: int, stream: int, copy: bool) -> Tensor: ...

    def _write(
        self, mapping: _native.Mapping, index: int, stream: int, source: _native.Source, tensor: Any
    ) -> None:
        raise UsageError("captures and render targets can only be read")

    def close(self) -> None:
        """Frees it now, or ends its registration if it was adopted. This can be repeated."""
        self._native.close()


def _natives(objects: Sequence[GlObject]) -> tuple[list[_native.GlObject], list[int]]:
    """What to map, and each object's place in that. A render target's parts share one."""
    natives = list(dict.fromkeys(it._native for it in objects))
    return natives, [natives.index(it._native) for it in objects]


def _check(objects: Sequence[object]) -> None:
    if not objects or not all(isinstance(it, GlObject) for it in objects):
        raise UsageError("give buffers, images, captures or the parts of a render target")


@eager
def read(objects: Sequence[GlObject], stream: object) -> tuple[Tensor, ...]:
    _check(objects)
    on = _streams.current(objects[0]._interop.device, stream)
    natives, places = _natives(objects)
    with objects[0]._interop.map(natives) as mapping:
        pairs = zip(objects, places, strict=True)
        return tuple(it._read(mapping, place, on.handle, True) for it, place in pairs)


def _sources(objects: Sequence[GlObject], tensors: Sequence[Any], stream: object) -> Sources:
    is_buffer = [isinstance(it, Buffer) for it in objects]
    # NumPy's usual float is one that no picture takes.
    tensors = [
        tensor.astype("float32")
        if not as_bytes and is_instance(tensor, "numpy", "ndarray") and tensor.dtype == "float64"
        else tensor
        for tensor, as_bytes in zip(tensors, is_buffer, strict=True)
    ]
    return Sources(tensors, objects[0]._interop.device, stream, is_buffer)


@eager
def write(tensors: Mapping[Any, Any], stream: object) -> None:
    objects, given = list(tensors), list(tensors.values())
    _check(objects)
    natives, places = _natives(objects)
    with _sources(objects, given, stream) as sources, objects[0]._interop.map(natives) as mapping:
        for it, place, source, tensor in zip(objects, places, sources.all, given, strict=True):
            it._write(mapping, place, sources.stream.handle, source, tensor)


@contextmanager
def mapped(objects: Sequence[GlObject], copy: bool, stream: object) -> Iterator[tuple[Tensor, ...]]:
    _check(objects)
    if not all(isinstance(it, Buffer if not copy else (Buffer, Image)) for it in objects):
        raise UsageError("only buffers and images can be mapped, and only buffers with no copy")
    objects = [it._both_ways() if isinstance(it, Image) else it for it in objects]
    interop, (natives, places) = objects[0]._interop, _natives(objects)
    on = _streams.current(interop.device, stream)
    with interop.map(natives) as mapping:
        pairs = list(zip(objects, places, strict=True))
        tensors = tuple(it._read(mapping, place, on.handle, copy) for it, place in pairs)
        borrowers = _streams.Borrowers(interop.device)
        for tensor in tensors:
            tensor._watch(borrowers.note)
        try:
            yield tensors
        finally:
            for tensor in tensors:
                tensor._watch(None)
            on = _streams.current(interop.device, stream)
            borrowers.hold_up(on)
            if not copy:
                mapping.follow(on.handle)
        if copy:
            with _sources(objects, tensors, stream) as sources:
                for (it, place), source, tensor in zip(pairs, sources.all, tensors, strict=True):
                    it._write(mapping, place, sources.stream.handle, source, tensor)


class Buffer(GlObject):
    """A GL buffer that tensors are copied into and out of.

    `gl_name` is its name in GL, and `nbytes` its size. `shape` and `dtype` are those of `read`.
    """

    def __init__(
        self,
        interop: _native.Interop,
        native: _native.GlObject,
        owner: object,
        shape: Shape | None,
        dtype: object,
    ) -> None:
        super().__init__(interop, native, owner)
        self.gl_name, self.nbytes = native.gl_name, native.extent[0]
        self.dtype, self._has_dtype = dtype_name(dtype or "uint8"), dtype is not None
        size = _native.item_size(self.dtype)
        self.shape = (-1,) if shape is None else shape_of(shape, -1)
        if self.shape.count(-1) == 1:
            rest = self.nbytes // max(-size * math.prod(self.shape), 1)
            self.shape = tuple(rest if it == -1 else it for it in self.shape)
        self._offset = 0
        if min(self.shape, default=1) < 1 or math.prod(self.shape) * size > self.nbytes:
            self.close()
            raise UsageError(f"{self.dtype} {self.shape} does not fit {self.nbytes} bytes")

    def read(self, *, stream: object = None) -> Tensor:
        """A copy of it, which owns its memory."""
        return read([self], stream)[0]

    def write(self, tensor: Any, *, offset: int = 0, stream: object = None) -> None:
        """Copies a tensor's scalars into it, in order, from byte `offset` on.

        If the buffer was given a `dtype`, the tensor must have that.
        """
        if offset < 0:
            raise UsageError(f"the offset is {offset}")
        target = copy.copy(self)
        target._offset = offset
        write({target: tensor}, stream)

    @contextmanager
    def map(self, *, copy: bool = True, stream: object = None) -> Iterator[Tensor]:
        """Lends it as a tensor to change in place; see `Interop.map`."""
        with mapped([self], copy, stream) as tensors:
            yield tensors[0]

    def _read(self, mapping: _native.Mapping, index: int, stream: int, copy: bool) -> Tensor:
        return mapping.read_buffer(index, self.dtype, self.shape, copy, stream)

    def _write(
        self, mapping: _native.Mapping, index: int, stream: int, source: _native.Source, tensor: Any
    ) -> None:
        if self._has_dtype and source.dtype != self.dtype:
            raise UsageError(f"the tensor is {source.dtype}, but the buffer is {self.dtype}")
        mapping.write_buffer(index, source, self._offset, stream)


class Picture(GlObject):
    """Pixels that can be read as a tensor: an image, a capture, or a part of a render target.

    It has a `width`, a `height`, a number of `layers` and a `format`, such as "rgba8".
    """

    def __init__(
        self,
        interop: _native.Interop,
        native: _native.GlObject,
        owner: object = None,
        part: str = "color",
    ) -> None:
        super().__init__(interop, native, owner)
        self.width, self.height, self.layers = native.extent
        self.format = {"depth": "r32f", "ids": "r32ui"}.get(part, native.format)
        dtype = {"depth": "float32", "ids": "uint32"}.get(part)
        self._part = part
        self._set_options(Options(dtype=dtype, channels=1 if dtype else None))

    def _set_options(self, options: Options) -> None:
        # What follows from them is worked out once, since that takes as long as a launch.
        self._options = options
        self._reading: tuple[str, list[int], _native.Conversion] | None = None
        self._writing: dict[tuple[tuple[int, ...], bool, bool], _native.Conversion] = {}

    def using(self, **options: Unpack[OptionNames]) -> Self:
        """The same object, with options for its reads and writes. Nothing is copied.

        layout: "hw", "hwc", "chw", or for a batch "nhw", "nhwc" or "nchw".
        dtype, channels: of a tensor that is read. By default the picture's own; distances float32.
        scale, offset: a tensor's value is `channel * scale + offset`; one each, or one a channel.
        bgr: the tensor has blue first.
        bottom_first: the tensor has GL's row order, and not the top row first.
        tiles: the columns and rows of an atlas, whose tiles are the pictures of a batch.
        region: x, y, width and height, from the bottom left.
        level: the mip level.
        projection: read depth as distances.
        """
        changed = copy.copy(self)
        changed._set_options(self._options.changed(options))
        if changed._options.projection and self._part == "color" and self._native.channels > 1:
            raise UsageError(f"`projection` is for depth, but this picture is {self.format}")
        if changed._options.level and not isinstance(self, Image):
            raise UsageError("captures and render targets have no mip levels")
        return changed

    def read(self, *, stream: object = None, **options: Unpack[OptionNames]) -> Tensor:
        """A copy of it, which owns its memory: by default H×W×C in its own type, top row first.

        With several layers that is N×H×W×C. A normalised picture reads as floats from 0 to 1, if
        `dtype` is a float. `using` lists the options.
        """
        return read([self.using(**options) if options else self], stream)[0]

    def _read(self, mapping: _native.Mapping, index: int, stream: int, copy: bool) -> Tensor:
        if self._reading is None:
            layout, dtype, shape = self._options.for_reading(self._native)
            self._reading = dtype, shape, self._options.conversion(self._native, layout)
        return mapping.read_picture((index, self._part), *self._reading, stream)


class Image(Picture):
    """A texture or renderbuffer that tensors are converted into and out of."""

    @property
    def gl_name(self) -> int:
        """Its name in GL."""
        return self._native.gl_name

    def write(self, tensor: Any, *, stream: object = None, **options: Unpack[OptionNames]) -> None:
        """Fills it from a tensor of H×W, H×W×C or C×H×W, with any strides, top row first.

        Floats from 0 to 1 fill a normalised format. A missing alpha is opaque, and one channel is
        grey. With several layers the tensor is a batch. `using` lists the options.
        """
        write({self.using(**options) if options else self: tensor}, stream)

    @contextmanager
    def map(self, *, stream: object = None) -> Iterator[Tensor]:
        """Lends it as a tensor to change in place; see `Interop.map`."""
        with mapped([self], True, stream) as tensors:
            yield tensors[0]

    def _both_ways(self) -> Self:
        """With options under which a tensor goes back as it came, whatever else its shape fits."""
        layout, _, shape = self._options.for_reading(self._native)
        if dict(zip(layout, shape, strict=True)).get("c", 1) < self._native.channels:
            raise UsageError(
                f"`map` writes all {self._native.channels} channels back, so it must lend them all;"
                " slice the tensor instead"
            )
        return self.using(layout=layout)

    def _write(
        self, mapping: _native.Mapping, index: int, stream: int, source: _native.Source, tensor: Any
    ) -> None:
        if source.dtype.endswith("64"):
            raise UsageError(f"the tensor is {source.dtype}, but a picture takes up to 32 bits")
        shape, bottom_first = tuple(source.shape), is_bottom_first(tensor)
        is_mask = source.dtype == "bool"
        if (kind := (shape, bottom_first, is_mask)) not in self._writing:
            options = self._options.for_mask(self._native) if is_mask else self._options
            layout = options.for_writing(self._native, shape)
            self._writing[kind] = options.conversion(self._native, layout, bottom_first)
        mapping.write_picture(index, source, self._writing[kind], stream)


class RenderTarget(Closing):
    """Colour, depth and ids, with a layer for each camera, that CUDA reads where GL drew them.

    `color`, `depth` and `ids` are pictures. Read them together with `Interop.read`. That may wait
    for the stream, so that GL can draw the next frame as soon as it returns.
    """

    def __init__(self, interop: _native.Interop, native: _native.GlObject) -> None:
        self._native = native
        self.color, self.depth, self.ids = (
            Picture(interop, native, part=part) for part in ("color", "depth", "ids")
        )

    def framebuffer(self, layer: int | None = 0) -> int:
        """The GL name of a layer's framebuffer, which never changes; `None` is all layers.

        Colour is output 0, and ids are output 1.
        """
        return self._native.framebuffer(layer)

    def texture(self) -> int:
        """The GL name of the colour texture, to show it."""
        return self._native.texture()

    def close(self) -> None:
        """Frees it now. This can be repeated."""
        self._native.close()
