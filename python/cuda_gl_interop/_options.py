"""How a picture and a tensor correspond."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

from . import _native
from ._errors import Error, UsageError, WrongType
from ._sources import dtype_name

Layout = Literal["hw", "hwc", "chw", "nhw", "nhwc", "nchw"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)


def check_layout(layout: Layout | None) -> None:
    if layout not in (None, *LAYOUTS):
        raise UsageError(f"the layout {layout!r} is none of {LAYOUTS}")


@dataclass(frozen=True)
class Projection:
    """What a depth buffer is drawn with, so that a tensor can have distances along the view axis.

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
    video: _native.Video | None


def native_options(options: OptionNames) -> _native.Options:
    given: dict[str, Any] = dict(options)
    if given.get("dtype") is not None:
        given["dtype"] = dtype_name(given["dtype"])
    for name in ("scale", "offset"):
        if hasattr(given.get(name), "tolist"):  # A model's mean and deviation are often tensors.
            given[name] = given[name].tolist()
    if "bgr" in given:
        given["bgr"] = bool(given["bgr"])
    if given.get("bottom_first") is not None:
        given["bottom_first"] = bool(given["bottom_first"])
    try:
        return _native.Options(**given)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError, AttributeError) as error:
        raise WrongType(_problem(given, error)) from None


def _problem(given: dict[str, Any], error: Exception) -> str:
    """Names the first option that cannot be taken."""
    for name, value in given.items():
        if name not in OptionNames.__annotations__:
            return f"`{name}` is no option; there are {', '.join(OptionNames.__annotations__)}"
        try:
            _native.Options(**{name: value})
        except Exception:
            return f"`{name}` cannot be {value!r}: {error}"
    return str(error)
