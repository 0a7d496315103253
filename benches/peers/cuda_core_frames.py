"""CUDA fills a GL buffer through NVIDIA's cuda.core, and GL reads the frame's last word.

Usage: python3 cuda_core_frames.py [WIDTH HEIGHT]
"""

import ctypes as c
import sys
import time
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver
from cuda.core import Device, GraphicsResource

FRAMES = 200
EGL_PLATFORM_DEVICE, EGL_OPENGL_API, GL_DYNAMIC_COPY = 0x313F, 0x30A2, 0x88EA
PTR, SIZE, UINT = c.c_void_p, c.c_ssize_t, c.c_uint

egl = c.CDLL("libEGL.so.1")
egl.eglGetProcAddress.restype = PTR


def load(name: str, result: type[Any] | None, *arguments: type[Any]) -> Callable[..., Any]:
    return c.CFUNCTYPE(result, *arguments)(egl.eglGetProcAddress(name.encode()))


def make_headless_context_current() -> None:
    device, count = PTR(), c.c_int()
    load("eglQueryDevicesEXT", UINT, c.c_int, PTR, PTR)(1, c.byref(device), c.byref(count))
    display = load("eglGetPlatformDisplay", PTR, UINT, PTR, PTR)(EGL_PLATFORM_DEVICE, device, None)
    load("eglInitialize", UINT, PTR, PTR, PTR)(display, None, None)
    egl.eglBindAPI(EGL_OPENGL_API)
    context = load("eglCreateContext", PTR, PTR, PTR, PTR, PTR)(display, None, None, None)
    if not load("eglMakeCurrent", UINT, PTR, PTR, PTR, PTR)(display, None, None, context):
        sys.exit("no headless GL context")


def new_buffer(size: int) -> int:
    name = UINT()
    load("glCreateBuffers", None, c.c_int, PTR)(1, c.byref(name))
    load("glNamedBufferData", None, UINT, SIZE, PTR, UINT)(name, size, None, GL_DYNAMIC_COPY)
    return name.value


def main() -> None:
    width, height = map(int, sys.argv[1:3]) if len(sys.argv) > 2 else (3840, 2160)
    words = width * height
    make_headless_context_current()
    copy = load("glCopyNamedBufferSubData", None, UINT, UINT, SIZE, SIZE, SIZE)
    read = load("glGetNamedBufferSubData", None, UINT, SIZE, SIZE, PTR)
    finish = load("glFinish", None)
    device = Device()
    device.set_current()
    stream = device.create_stream()
    frame, log = new_buffer(4 * words), new_buffer(4 * FRAMES)
    seen, runs = (UINT * FRAMES)(), []
    with GraphicsResource.from_gl_buffer(frame, flags="write_discard") as resource:
        for first in range(1000, 5000, 1000):
            start = time.perf_counter()
            for i in range(FRAMES):
                with resource.map(stream=stream) as mapped:
                    driver.cuMemsetD32Async(
                        int(mapped.handle), first + i, words, int(stream.handle)
                    )
                copy(frame, log, 4 * words - 4, 4 * i, 4)
            queued = time.perf_counter()
            finish()
            runs.append((time.perf_counter() - start, queued - start))
            read(log, 0, 4 * FRAMES, seen)
            assert list(seen) == list(range(first, first + FRAMES)), "GL saw a wrong frame"
    wall, host = (1e6 * t / FRAMES for t in sorted(runs[1:])[1])
    print(f"cuda.core {width}x{height}: {wall:.0f} us/frame, host {host:.0f} us/frame")


if __name__ == "__main__":
    main()
