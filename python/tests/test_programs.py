"""The doctor and the fallback."""

import json
import subprocess
import sys

import pytest
from libraries import run


def test_the_doctor_reports_each_route():
    command = [sys.executable, "-m", "cuda_gl_interop", "doctor", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["problem"] is None and len(report["contexts"][0]["routes"]) == 3


def test_an_error_keeps_its_cause_and_advice():
    done = run("""
        try:
            cgl.Interop()
        except cgl.Error as error:
            print(error.cause, error.advice in str(error))
    """)
    assert done.stdout == "NoGlContext True\n", done.stderr


@pytest.mark.linux
@pytest.mark.simulated
def test_gl_on_another_gpu_works_through_the_host_with_one_warning():
    done = run("""
        import ctypes, moderngl
        driver = ctypes.CDLL("libcuda.so")
        for setting, value in ((b"devices", 2), (b"gl_device", 1)):
            driver.testdriver_set(setting, ctypes.c_long(value))
        libraries = {"libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
        gl = moderngl.create_context(standalone=True, backend="egl", **libraries)
        for value in (1, 2):
            interop, buffer = cgl.Interop(device=0), gl.buffer(reserve=1)
            interop.adopt_buffer(buffer).write(np.uint8([value]))
            print(*buffer.read())
    """)
    assert done.stdout == "1\n2\n", done.stderr
    assert done.stderr.count("HostCopyWarning") == 1
