"""A window in one line."""

from __future__ import annotations

import atexit
import contextlib
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from typing import Any

from ._compile import eager
from ._errors import Error, TimeoutError
from ._frames import named
from ._ipc import Export
from ._options import Layout, check_layout
from ._sources import device_of

# How long the interpreter's exit waits for a window that has not yet opened.
LAST_FRAME_SECONDS = 5
# The viewer imports only the standard library and this package, never a file of the user's.
START = (
    "import sys; sys.path.append(sys.argv.pop(1));"
    "from cuda_gl_interop.__main__ import view; sys.exit(view())"
)


class Window:
    def __init__(self, name: str, device: int | None) -> None:
        # The GPU may be a few calls behind, and a frame that finds no free slot is left out.
        self.export = Export(name, slots=6, serving_thread=True, device=device)
        self.name, self.viewer, self.process = name, None, os.getpid()
        if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            self.say_how_to_attach("there is no display")
            return
        arguments = [name, "--device", str(self.export.device)]
        # In a session of its own it outlives Ctrl-C, and it keeps none of our pipes open.
        self.viewer = subprocess.Popen(
            [
                sys.executable,
                "-I",
                "-S",
                "-c",
                START,
                str(Path(__file__).parent.parent),
                *arguments,
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        atexit.register(self.send_last_frame)

    def say_how_to_attach(self, problem: str) -> None:
        advice = f"To see the tensor, run `cuda-gl-view {self.name}` in a desktop on this machine."
        warnings.warn(f"{problem}. {advice}", RuntimeWarning, stacklevel=5)

    def check_viewer(self) -> None:
        if self.viewer and (status := self.viewer.poll()) is not None:
            self.viewer = None
            if status > 0:
                self.say_how_to_attach("the window could not be opened")

    def send_last_frame(self) -> None:
        """A script that ends at once would otherwise leave an empty window."""
        if self.viewer and self.process == os.getpid() and self.viewer.poll() is None:
            with contextlib.suppress(Error):
                self.export.wait_for_readers(1, LAST_FRAME_SECONDS)
                self.export.flush(LAST_FRAME_SECONDS)


_windows: dict[str | None, Window] = {}
_opening = threading.Lock()


@eager
def show(
    tensors: Any, name: str | None = None, *, layout: Layout | None = None, stream: object = None
) -> None:
    """Shows a tensor, or `{name: tensor}`, in a window of another process, and returns at once.

    Call it again to update the window. A picture, a batch or a feature map of any type will do;
    `layout` says how to read a shape that could be several. Each `name` has a window, and is the
    export that `cuda-gl-view NAME` attaches to. By default it is `show-` and the process id.

    It never waits. If the GPU is more than a few calls behind, the frame is left out. A window that
    is closed or stopped changes nothing here, and stays closed.
    """
    check_layout(layout)
    if (window := _windows.get(name)) is None:
        devices = [it for it in map(device_of, named(tensors).values()) if it is not None]
        with _opening:
            if name not in _windows:
                _windows[name] = Window(name or f"show-{os.getpid()}", next(iter(devices), None))
        window = _windows[name]
    window.check_viewer()
    try:
        metadata = f"axes={layout}".encode() if layout else b""
        window.export.publish(tensors, metadata, timeout=0, stream=stream)
    except TimeoutError:
        pass
