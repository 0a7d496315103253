"""Asks each GL wrapper, in its own terms, which GL object one of its objects is."""

import ctypes
import enum
import operator
import re
import sys
import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from . import _gl
from ._errors import UsageError, WrongType

Kind = Literal["buffer", "texture", "framebuffer"]

TEXTURE_TARGETS = {0x0DE1: "2d", 0x8C1A: "array", 0x8513: "cube", 0x806F: "3d", 0x84F5: "rectangle"}
MODERNGL_TARGETS = {
    "TextureArray": "array",
    "TextureCube": "cube",
    "Texture3D": "3d",
    "Renderbuffer": "renderbuffer",
}
VISPY_TARGETS = {
    "Texture2D": "2d",
    "Texture3D": "3d",
    "TextureCube": "cube",
    "RenderBuffer": "renderbuffer",
}
KIND_WORDS = re.compile("framebuffer|renderbuffer|buffer|texture|vertexarray|program|shader|query")
# What Qt's objects of each kind are asked for their name.
QT_METHODS = {
    "buffer": "bufferId",
    "texture": "textureId",
    "framebuffer": "defaultFramebufferObject",
}


class Found(NamedTuple):
    name: int
    # The kind of texture, where the wrapper knows it.
    target: str | None = None
    has_top_origin: bool = False
    # The width and height, where the wrapper knows them.
    size: tuple[int, int] | None = None
    # Whether it is known to be of the current context. Otherwise only its size can tell.
    is_context_sure: bool = False
    # Before each use, this brings GL up to date with the wrapper, and finds the object again.
    again: "Callable[[], Found] | None" = None


def find(thing: Any, kind: Kind) -> Found:
    """Of a plain name, as PyOpenGL gives it, or of a wrapper's object."""
    check_not_released(thing)
    libraries = {it.__module__.partition(".")[0] for it in type(thing).__mro__}
    if "vispy" in libraries:
        return _vispy(thing, kind)
    if _has_class(thing, "QOpenGLWidget", "QOpenGLWindow", "QOpenGLFramebufferObject"):
        return _qt_framebuffer(thing, kind)
    if "pyglet" in libraries and _has_class(thing, "BaseWindow") and kind == "framebuffer":
        return _pyglet_window(thing)
    _check_kind(thing, kind)
    if hasattr(thing, "glo"):
        return _moderngl(thing)
    if hasattr(thing, QT_METHODS[kind]):
        name = _number(getattr(thing, QT_METHODS[kind])())
        return Found(name, _target(thing.target()) if hasattr(thing, "target") else None)
    is_like_pyglet = kind == "texture" and getattr(thing, "target", None) in TEXTURE_TARGETS
    if hasattr(thing, "id") and ("pyglet" in libraries or is_like_pyglet):
        return _pyglet(thing)
    return Found(_number(thing))


def name_of(thing: object, kind: Kind) -> int:
    return find(thing, kind).name


def check_not_released(thing: object) -> None:
    """Only the wrapper can tell, since GL may have given its name to a new object like it."""
    is_released_by_moderngl = type(getattr(thing, "mglo", None)).__name__ == "InvalidObject"
    is_deleted_by_pyglet = getattr(thing, "id", 0) is None
    if is_released_by_moderngl or is_deleted_by_pyglet:
        raise UsageError(f"this {type(thing).__name__} has been released or deleted")


def _has_class(thing: object, *names: str) -> bool:
    return any(it.__name__ in names for it in type(thing).__mro__)


def _is_no(thing: object, kind: Kind) -> UsageError:
    return UsageError(f"this {type(thing).__name__} is no {kind}; if it is, give its GL name")


def _is_foreign(thing: object) -> UsageError:
    return UsageError(
        f"this {type(thing).__name__} belongs to another GL context than the current one. "
        "Make its own current; or if the two share their objects, give its GL name"
    )


def _check_kind(thing: object, wanted: Kind) -> None:
    """GL counts each kind from 1, so a framebuffer's name is likely some texture's too."""
    classes = " ".join(it.__name__ for it in type(thing).__mro__).lower()
    kinds = {it.replace("renderbuffer", "texture") for it in KIND_WORDS.findall(classes)}
    if kinds and wanted not in kinds:
        raise _is_no(thing, wanted)


def _number(name: Any) -> int:
    is_ctypes = isinstance(name, ctypes._SimpleCData)
    try:
        number = operator.index(name.value if is_ctypes else name)
    except TypeError:
        number = -1
    if isinstance(name, bool | enum.Enum) or not 0 <= number < 1 << 32:
        raise WrongType(
            f"{name!r} is neither a GL name nor an object of moderngl, pyglet, Qt or VisPy; "
            "give the number that GL knows it by"
        )
    return number


def _target(target: Any) -> str:
    code = getattr(target, "value", target)
    if code not in TEXTURE_TARGETS:
        raise UsageError(f"a texture of the target {target} cannot be adopted; capture it instead")
    return TEXTURE_TARGETS[code]


# The EGL or WGL handle of each of moderngl's contexts.
_moderngl_handles: weakref.WeakKeyDictionary[Any, int | None] = weakref.WeakKeyDictionary()


def _moderngl(thing: Any) -> Found:
    context = getattr(thing, "ctx", None)
    backend = getattr(getattr(context, "mglo", None), "_context", None)
    # moderngl cannot say whether its context is current, and GLX's cannot be tried unharmed.
    is_wgl = type(backend).__module__ == "wgl"
    can_try = is_wgl or (type(backend).__module__ == "egl" and _gl.is_egl_current())
    if backend is not None and can_try:
        if context not in _moderngl_handles:
            with _gl.keeping_wgl_context() if is_wgl else _gl.keeping_egl_context():
                backend.__enter__()
                _moderngl_handles[context] = _gl.current_context()
        if _moderngl_handles[context] != _gl.current_context():
            raise _is_foreign(thing)
    target = MODERNGL_TARGETS.get(type(thing).__name__, "2d")
    size = getattr(thing, "size", None)
    size = (size[0], size[1]) if isinstance(size, tuple) else None
    return Found(_number(thing.glo), target, size=size, is_context_sure=can_try)


def _pyglet(thing: Any) -> Found:
    whole = getattr(thing, "owner", None) or thing
    if whole is not thing:
        is_layer = _target(whole.target) in ("3d", "array")
        region = (thing.x, thing.y, thing.width, thing.height)
        if is_layer or region != (0, 0, whole.width, whole.height):
            raise UsageError(
                f"this {type(thing).__name__} is a part of a larger texture. Adopt its `owner`, "
                f"and reach the part with `using(region={region})`"
            )
    context = getattr(whole, "_context", None)
    current = getattr(sys.modules.get("pyglet.gl"), "current_context", None)
    if context and (not current or context.object_space is not current.object_space):
        raise _is_foreign(thing)
    if _has_class(thing, "Framebuffer") and context is not current:  # Contexts never share these.
        raise _is_foreign(thing)
    if _has_class(thing, "BackedBufferObject"):
        raise UsageError(
            "pyglet overwrites this buffer from a copy of its own; use a `BufferObject`"
        )
    if _has_class(thing, "Renderbuffer"):
        return Found(_number(thing.id), "renderbuffer")
    if hasattr(thing, "target") and not _has_class(thing, "AbstractBuffer", "Framebuffer"):
        return Found(_number(thing.id), _target(thing.target))
    return Found(_number(thing.id))


def _pyglet_window(window: Any) -> Found:
    if window.context is None or window.context is not sys.modules["pyglet.gl"].current_context:
        raise UsageError("this window's GL context is not current; call its `switch_to` first")
    return Found(0, size=window.get_framebuffer_size(), again=lambda: _pyglet_window(window))


def _qt_framebuffer(thing: Any, kind: Kind) -> Found:
    if kind != "framebuffer":
        raise _is_no(thing, kind)
    if _has_class(thing, "QOpenGLFramebufferObject"):
        return Found(_number(thing.handle()))
    try:
        context, scale = thing.context(), thing.devicePixelRatio()
    except RuntimeError as error:
        raise UsageError(f"this {type(thing).__name__} has been deleted") from error
    if context is None or context != context.currentContext():
        raise UsageError(
            f"the GL context of this {type(thing).__name__} is not current; "
            "show it, and call its `makeCurrent` first"
        )
    size = (round(thing.width() * scale), round(thing.height() * scale))
    # A widget gets a new framebuffer at each resize.
    name = _number(thing.defaultFramebufferObject())
    return Found(name, size=size, again=lambda: _qt_framebuffer(thing, kind))


def _vispy(thing: Any, kind: Kind) -> Found:
    """VisPy queues its GL commands, and its `id` is a number of its own."""
    gloo = thing
    if _has_class(thing, "ImageVisual", "VolumeVisual"):
        # An image uploads its data at its next draw, which would undo a write.
        if getattr(thing, "_need_texture_upload", False) and thing._data is not None:
            thing._build_texture()
        gloo = thing._texture
    if _has_class(gloo, "DataBufferView", "TextureEmulated3D"):
        raise UsageError(
            f"this {type(gloo).__name__} is not laid out as its GL object is; "
            "give a whole buffer, or a `Texture3D`"
        )
    glir_type = getattr(gloo, "_GLIR_TYPE", "")
    kinds = {"VertexBuffer": "buffer", "IndexBuffer": "buffer", "FrameBuffer": "framebuffer"}
    if kinds.get(glir_type, "texture" if glir_type in VISPY_TARGETS else None) != kind:
        raise _is_no(thing, kind)
    if not hasattr(gloo, "_glir"):
        raise UsageError(f"this {type(thing).__name__} has been deleted")
    context = _vispy_context(gloo)
    context.flush_commands()
    name = getattr(context.shared.parser.get_object(gloo.id), "handle", None)
    if name is None:
        raise _is_foreign(thing)
    target = VISPY_TARGETS.get(glir_type, "2d")
    # What is drawn into has GL's row order, and what is uploaded has NumPy's.
    has_top_origin = glir_type == "Texture2D"
    return Found(_number(name), target, has_top_origin, again=lambda: _vispy(thing, kind))


def _vispy_context(gloo: Any) -> Any:
    """The context whose queue has the object's commands, or else the current canvas's."""
    contexts = sys.modules["vispy.gloo.context"]
    if (current := contexts.get_current_canvas()) is None:
        raise UsageError("VisPy has no canvas yet; make one, and call its `set_current`")
    for canvas in (reference() for reference in contexts.canvasses):
        if canvas is not None and canvas.context.glir._shared is gloo.glir._shared:
            if canvas.context.shared is not current.context.shared:
                raise _is_foreign(gloo)
            return canvas.context
    current.context.glir.associate(gloo.glir)
    return current.context
