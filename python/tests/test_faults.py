"""Each driver call fails in turn. That is an exception, and the step can be repeated."""

import ctypes
import itertools

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import driver_library
from test_processes import pair

pytestmark = pytest.mark.simulated


def sweep(step):
    """`step` sends a value on its way, and returns the array that arrives."""
    driver = driver_library()
    driver.testdriver_fail.argtypes = [ctypes.c_char_p, *[ctypes.c_int64] * 2, ctypes.c_int]
    driver.testdriver_failed_call.restype = ctypes.c_char_p

    def persist(value):
        # A failure may be reported once more, by way of a drop.
        for _ in range(2):
            try:
                return step(value)
            except cgl.Error as error:
                assert "999" in str(error) or "UNKNOWN" in str(error)
        return step(value)

    step(0)
    for skip in itertools.count():
        driver.testdriver_fail(b"", skip, 1, 999)
        try:
            arrived = persist(skip % 250 + 1)
        finally:
            failed = driver.testdriver_failed_call()
            driver.testdriver_fail(b"", 0, 0, 0)
        assert np.all(arrived == skip % 250 + 1), f"after {failed} failed"
        if failed is None:
            break
    assert skip > 5


def test_a_buffer(interop):
    buffer = interop.create_buffer(4)

    def step(value):
        buffer.write(np.full(4, value, "uint8"))
        with buffer.map() as tensor:
            return np.asarray(tensor)

    sweep(step)


def test_an_image(interop):
    image = interop.create_image(4, 2, "r8")

    def step(value):
        image.write(np.full((2, 4), value, "uint8"))
        return np.asarray(image.read())

    sweep(step)


def test_a_capture_and_a_render_target(gl, interop):
    scene, target = gl.simple_framebuffer((4, 2)), interop.create_render_target(4, 2)
    capture, drawn = interop.create_capture(scene), gl.detect_framebuffer(target.framebuffer())

    def step(value):
        target.framebuffer()
        for framebuffer in (scene, drawn):
            framebuffer.clear(*[value / 255] * 4)
        return np.array(interop.read(capture, target.color))

    sweep(step)


def test_frames_between_processes(place):
    export, frames = pair(place)
    numbers = itertools.count()

    def step(value):
        number = str(next(numbers)).encode()
        export.publish({name: np.full(4, value, "uint8") for name in "ab"}, number, timeout=10)
        while (frame := frames.recv(10)).metadata != number:
            pass
        return np.array(list(frame.values()))

    sweep(step)
