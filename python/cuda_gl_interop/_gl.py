"""Finds the current GL context's functions, and the names of the wrappers' objects."""

import ctypes
import functools
import operator
import re
from collections.abc import Callable
from typing import Literal

from ._errors import UsageError

# The library, its call for the current context, and its call for a function's address.
PLATFORMS = (
    ("libEGL.so.1", "eglGetCurrentContext", "eglGetProcAddress"),
    ("libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB"),
)
# As moderngl, pyglet and Qt call them.
NAME_ATTRIBUTES = ("glo", "id", "textureId", "bufferId", "handle", "defaultFramebufferObject")
TEXTURE_TARGETS = {0x0DE1: "2d", 0x8C1A: "array", 0x8513: "cube", 0x806F: "3d", 0x84F5: "rectangle"}
CLASS_TARGETS = {
    "TextureArray": "array",
    "TextureCube": "cube",
    "Texture3D": "3d",
    "Renderbuffer": "renderbuffer",
}
KIND_WORDS = re.compile("framebuffer|renderbuffer|buffer|texture|vertexarray|program")

Kind = Literal["buffer", "texture", "framebuffer"]


@functools.cache
def _function(library: str, name: str) -> Callable[..., int | None]:
    try:
        function = getattr(ctypes.CDLL(library), name)
    except OSError:
        return lambda *_: None
    function.restype = ctypes.c_void_p
    return function  # type: ignore[no-any-return]


def loader() -> Callable[[bytes], int | None]:
    """With no current context it finds nothing, and the native module says why."""
    for library, get_context, get_address in PLATFORMS:
        if _function(library, get_context)():
            return _function(library, get_address)
    return lambda _: None


def _check_kind(thing: object, wanted: Kind) -> None:
    """GL counts each kind from 1, so a framebuffer's name is likely some texture's too."""
    classes = " ".join(it.__name__ for it in type(thing).__mro__).lower()
    kinds = {it.replace("renderbuffer", "texture") for it in KIND_WORDS.findall(classes)}
    if kinds and wanted not in kinds:
        raise UsageError(f"this {type(thing).__name__} is no {wanted}; if it is, give its GL name")


def name_of(thing: object, kind: Kind) -> int:
    """Of a plain name, as PyOpenGL gives it, or of a wrapper's object."""
    _check_kind(thing, kind)
    name = next((getattr(thing, it) for it in NAME_ATTRIBUTES if hasattr(thing, it)), thing)
    name = name() if callable(name) else name
    try:
        number = operator.index(getattr(name, "value", name))  # type: ignore[arg-type]
    except TypeError:
        number = -1
    if not 0 <= number < 1 << 32:
        raise UsageError(f"{thing!r} is neither a GL name nor an object that has one")
    return number


def target_of(texture: object) -> str:
    """What kind of image a wrapper's object is. A plain name is taken for a 2D texture."""
    target = getattr(texture, "target", None)
    target = target() if callable(target) else target
    by_class = CLASS_TARGETS.get(type(texture).__name__, "2d")
    return TEXTURE_TARGETS.get(getattr(target, "value", target), by_class)  # type: ignore[arg-type]
