"""Starts the viewer for an export, or takes over the one that an earlier run has left open."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from ._errors import Error

# How long the interpreter's exit waits for a window that has not yet opened.
OPENING_SECONDS = 10
# The viewer imports only the standard library and this package, never a file of the user's.
START = (
    "import sys; sys.path.append(sys.argv.pop(1));"
    "from cuda_gl_interop.__main__ import view; sys.exit(view())"
)
ENDED_BY_USER = (0, -signal.SIGINT, -signal.SIGTERM, -getattr(signal, "SIGKILL", signal.SIGTERM))


def has_display() -> bool:
    return sys.platform == "win32" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


class Window:
    """A viewer in another process. Its standard input takes the name of each export to show.

    That input is a FIFO, which the next run finds by `identity`, and a lock beside it says whether
    a live process has the window.
    """

    def __init__(
        self,
        name: str,
        device: int,
        identity: str,
        has_viewer: Callable[[], bool],
        say: Callable[[str], None],
    ) -> None:
        self._say = say
        self._files = contextlib.ExitStack()
        self._reporter: threading.Thread | None = None
        try:
            viewers_end = self._connect(identity, device)
            if viewers_end is None:
                self._send(name)
            else:
                self._start(name, device, viewers_end)
        except BaseException:
            self._files.close()
            raise
        # Python's exit waits for this thread, so a script that ends at once still gets its picture.
        threading.Thread(target=self._wait_until_open, args=(has_viewer,), daemon=False).start()

    def _connect(self, identity: str, device: int) -> int | None:
        """Opens our end of the viewer's input. Gives the other end, unless a viewer has it."""
        viewers_end = None
        if sys.platform == "win32":
            viewers_end, self._input = os.pipe()
        else:
            fifo = self._claim(identity, device)
            try:
                self._input = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                # As a writer too, the viewer sees no end of file between two runs.
                viewers_end = os.open(fifo, os.O_RDWR)
                self._input = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        self._files.callback(os.close, self._input)
        return viewers_end

    if sys.platform != "win32":

        def _claim(self, identity: str, device: int) -> str:
            """Locks the first window of that identity that no live process has. Gives its FIFO."""
            import fcntl

            places = map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "CUDA_VISIBLE_DEVICES"))
            digest = hashlib.sha256(ascii((identity, device, *places)).encode()).hexdigest()
            # The export has made this directory, and checked that it is private.
            stem = f"/tmp/cuda-gl-interop-{os.geteuid()}/.window-{digest[:16]}"
            for number in itertools.count():
                lock = open(f"{stem}-{number}.lock", "wb", buffering=0)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    lock.close()
            self._files.enter_context(lock)
            with contextlib.suppress(FileExistsError):
                os.mkfifo(f"{stem}-{number}", 0o600)
            return f"{stem}-{number}"

    def _start(self, name: str, device: int, viewers_end: int) -> None:
        python = [sys.executable, "-I", "-S", "-c", START, str(Path(__file__).parent.parent)]
        flags = ("CREATE_NEW_PROCESS_GROUP", "CREATE_NO_WINDOW")
        try:
            # In a session of its own it outlives Ctrl-C, and it keeps none of our streams open.
            viewer = subprocess.Popen(
                [*python, f"--name={name}", f"--device={device}", "--names-from-input"],
                bufsize=0,
                stdin=viewers_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
                creationflags=sum(getattr(subprocess, flag, 0) for flag in flags),
            )
        finally:
            os.close(viewers_end)
        self._reporter = threading.Thread(target=self._report_end, args=(viewer,), daemon=True)
        self._reporter.start()

    def _report_end(self, viewer: subprocess.Popen[bytes]) -> None:
        said = viewer.communicate()[1].decode(errors="replace").strip()
        if viewer.returncode not in ENDED_BY_USER:
            reason = said.replace("cuda-gl-view: ", "") or f"its status is {viewer.returncode}"
            self._say(f"the viewer has failed: {reason}")

    def _wait_until_open(self, has_viewer: Callable[[], bool]) -> None:
        deadline = time.monotonic() + OPENING_SECONDS
        with contextlib.suppress(Error):  # The export was closed.
            while not has_viewer() and (self._reporter is None or self._reporter.is_alive()):
                if time.monotonic() > deadline:
                    self._say(f"the window has not opened in {OPENING_SECONDS} s")
                    return
                time.sleep(0.02)

    def _send(self, name: str) -> None:
        with contextlib.suppress(OSError):  # The user has closed the window.
            os.write(self._input, name.encode() + b"\0")

    def close(self) -> None:
        self._send("")
        self.leave_open()

    def leave_open(self) -> None:
        """Lets go of the window, which keeps its last picture."""
        self._files.close()
