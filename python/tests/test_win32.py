"""What only Windows has: `show`'s window there, and its way round a driver that refuses."""

import ctypes
import functools
import os
import subprocess
import uuid

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import program, run, wait_for

pytestmark = pytest.mark.windows

PATIENCE = 60
eventually = functools.partial(wait_for, patience=PATIENCE)
WM_CLOSE = 0x10
SHOW = """
    cgl.show({{"picture": np.eye(6, 7), "step": 41}}, "{name}")
"""
REFUSE = """
    import ctypes
    create = ctypes.create_string_buffer(b"cuMemCreate")
    fail = ctypes.CDLL("nvcuda.dll").testdriver_fail
    fail(create, ctypes.c_int64(0), ctypes.c_int64(1 << 60), 801)
"""


def find_window(*words):
    """The window whose title has all of these, or `None`."""
    user32 = ctypes.WinDLL("user32")
    title = ctypes.create_unicode_buffer(512)
    window = None
    while window := user32.FindWindowExW(None, window, None, None):
        user32.GetWindowTextW(window, title, len(title))
        if all(word in title.value for word in words):
            return window
    return None


@pytest.mark.parametrize(
    "start", ["", pytest.param(REFUSE, marks=pytest.mark.simulated)], ids=["shares", "refuses"]
)
def test_a_script_that_ends_at_once_leaves_its_picture_in_a_window(start, tmp_path):
    name = uuid.uuid4().hex
    # Under Wine the window would keep a pipe of the script's open, so the output goes to a file.
    with open(tmp_path / "said", "w") as said:
        command = program(start + SHOW.format(name=name))
        environment = {"DISPLAY": "any", **os.environ}
        subprocess.run(command, stdout=said, stderr=said, env=environment, timeout=120, check=True)
    assert (tmp_path / "said").read_text() == ""
    window = eventually(lambda: find_window(name, "step 41"))
    ctypes.WinDLL("user32").PostMessageW(window, WM_CLOSE, 0, 0)
    eventually(lambda: find_window(name) is None)


@pytest.mark.simulated
def test_an_export_says_that_the_driver_refuses():
    done = run(REFUSE + f'    cgl.Export("{uuid.uuid4().hex}").publish(np.ones(1))')
    assert "refuses to share GPU memory between processes" in done.stderr


def test_a_path_with_a_drive_is_no_name(place):
    with cgl.Export(str(place)) as export, cgl.Import(place) as frames:
        export.publish(np.arange(3))
        assert place.exists() and frames.recv(PATIENCE).sequence == 1


def test_an_event_loop_is_told_that_there_is_no_descriptor():
    name = uuid.uuid4().hex
    with cgl.Export(name) as export, cgl.Import(name) as frames:
        for end in (export, frames):
            with pytest.raises(cgl.UsageError, match="no descriptor"):
                end.fileno()
