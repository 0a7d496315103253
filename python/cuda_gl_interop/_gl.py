"""Finds the current GL context and its functions."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator

EGL = "libEGL.so.1"
WGL = "opengl32.dll"
# The library, its call for the current context, and its call for a function's address.
PLATFORMS = (
    (EGL, "eglGetCurrentContext", "eglGetProcAddress"),
    ("libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB"),
    (WGL, "wglGetCurrentContext", "wglGetProcAddress"),
)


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


def current_context() -> int | None:
    """Its handle."""
    handles = (_function(library, get_context)() for library, get_context, _ in PLATFORMS)
    return next(filter(None, handles), None)


def is_egl_current() -> bool:
    return bool(_function(EGL, "eglGetCurrentContext")())


@contextlib.contextmanager
def keeping_wgl_context() -> Iterator[None]:
    """Makes the WGL context that is current now current again at the end."""
    state = (_function(WGL, "wglGetCurrentDC")(), _function(WGL, "wglGetCurrentContext")())
    try:
        yield
    finally:
        _function(WGL, "wglMakeCurrent")(*map(ctypes.c_void_p, state))


@contextlib.contextmanager
def keeping_egl_context() -> Iterator[None]:
    """Makes the EGL context that is current now current again at the end."""
    draw, read = 0x3059, 0x305A
    state = (
        _function(EGL, "eglGetCurrentDisplay")(),
        _function(EGL, "eglGetCurrentSurface")(draw),
        _function(EGL, "eglGetCurrentSurface")(read),
        _function(EGL, "eglGetCurrentContext")(),
    )
    try:
        yield
    finally:
        _function(EGL, "eglMakeCurrent")(*map(ctypes.c_void_p, state))
