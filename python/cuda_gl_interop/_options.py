"""How a picture and a tensor correspond."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

from . import _native
from ._errors import UsageError
from ._sources import dtype_name

Layout = Literal["hw", "hwc", "chw", "nhw", "nhwc", "nchw"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)


def check_layout(layout: Layout | None) -> None:
    if layout not in (None, *LAYOUTS):
        raise UsageError(f"the layout {layout!r} is none of {LAYOUTS}")


@dataclass(frozen=True)
class Projection:
    """What a depth buffer was drawn with, so that it can be read as distances along the view axis.

    `far` may be infinite. `reversed` is for a buffer that holds 1 at the near plane, as MuJoCo's
    does. `range` is what `glDepthRange` was given.
    """

    near: float
    far: float
    reversed: bool = False
    orthographic: bool = False
    range: tuple[float, float] = (0.0, 1.0)


class OptionNames(TypedDict, total=False):
    layout: Layout | None
    dtype: object
    channels: int | None
    scale: float | Sequence[float]
    offset: float | Sequence[float]
    bgr: bool
    bottom_first: bool | None
    tiles: tuple[int, int]
    region: tuple[int, int, int, int] | None
    level: int
    projection: Projection | None


def _for_each_channel(values: float | Sequence[float], rest: float) -> list[float]:
    given = list(values) if isinstance(values, Iterable) else [values] * 4
    if len(given) > 4:
        raise UsageError(f"{values} has more values than there can be channels")
    return given + [rest] * (4 - len(given))


@dataclass(frozen=True)
class Options:
    layout: Layout | None = None
    dtype: object = None
    channels: int | None = None
    scale: float | Sequence[float] = 1.0
    offset: float | Sequence[float] = 0.0
    bgr: bool = False
    bottom_first: bool | None = None
    tiles: tuple[int, int] = (1, 1)
    region: tuple[int, int, int, int] | None = None
    level: int = 0
    projection: Projection | None = None

    def changed(self, changes: OptionNames) -> Options:
        options = dataclasses.replace(self, **changes)
        check_layout(options.layout)
        if min(options.tiles) < 1 or min(options.level, *(options.region or ()), 0) < 0:
            raise UsageError("`tiles` must be above 0, and `level` and `region` not below it")
        return options

    def _extent(self, picture: _native.GlObject) -> tuple[int, int, int]:
        width, height, depth = (max(side >> self.level, 1) for side in picture.extent)
        width, height = self.region[2:] if self.region else (width, height)
        return width, height, depth if picture.is_volume else picture.extent[2]

    def _sizes(self, picture: _native.GlObject) -> dict[str, int]:
        (width, height, depth), (columns, rows) = self._extent(picture), self.tiles
        return {"n": depth * columns * rows, "h": height // rows, "w": width // columns}

    def for_reading(self, picture: _native.GlObject) -> tuple[Layout, str, list[int]]:
        """The layout, dtype and shape of the tensor that `picture` is read as."""
        sizes = self._sizes(picture) | {"c": self.channels or picture.channels}
        usual: tuple[Layout, Layout] = ("hw", "nhw") if self.projection else ("hwc", "nhwc")
        layout = self.layout or usual[sizes["n"] > 1]
        usual_dtype = "float32" if self.projection else picture.dtype
        dtype = dtype_name(usual_dtype if self.dtype is None else self.dtype)
        return layout, dtype, [sizes[axis] for axis in layout]

    def for_mask(self, picture: _native.GlObject) -> Options:
        """A mask comes as bytes of 0 and 1, but a byte fills a normalised format only at 255."""
        if picture.format.endswith(("f", "i")):
            return self
        scale = [it / 255 for it in _for_each_channel(self.scale, 1.0)]
        offset = [it / 255 for it in _for_each_channel(self.offset, 0.0)]
        return dataclasses.replace(self, scale=scale, offset=offset)

    def for_writing(self, picture: _native.GlObject, shape: Sequence[int]) -> Layout:
        """The one layout in which a tensor of that shape fits `picture`."""
        sizes = self._sizes(picture)

        def fits(layout: Layout) -> bool:
            found = {"n": 1, "c": 1} | dict(zip(layout, shape, strict=False))
            return len(layout) == len(shape) and found.pop("c") <= 4 and found == sizes

        fitting = [it for it in ((self.layout,) if self.layout else LAYOUTS) if fits(it)]
        if not fitting:
            batch = f"{sizes['n']} pictures of " if sizes["n"] > 1 else ""
            raise UsageError(
                f"a tensor of {tuple(shape)} does not fit {batch}{sizes['h']} rows of {sizes['w']} "
                f"pixels of up to 4 channels, as {self.layout or 'any layout'}"
            )
        # Dimensions of size 1 can be called anything.
        meanings = {
            tuple(axis for axis, n in zip(it, shape, strict=True) if n > 1) for it in fitting
        }
        if len(meanings) > 1:
            choices = " or ".join(f'layout="{layout}"' for layout in fitting)
            raise UsageError(
                f"a tensor of {tuple(shape)} can be read in several ways; say {choices}"
            )
        return fitting[0]

    def conversion(
        self, picture: _native.GlObject, layout: Layout, bottom_first: bool = False
    ) -> _native.Conversion:
        return _native.Conversion(
            layout,
            _for_each_channel(self.scale, 1.0),
            _for_each_channel(self.offset, 0.0),
            self.bgr,
            bottom_first if self.bottom_first is None else self.bottom_first,
            self.tiles,
            self.region and (*self.region, self._extent(picture)[2]),
            self.level,
            self.projection,
        )
